#include "workers/ranks/roster.h"

#include "workers/cores.h"
#include "workers/methods/random.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool exchange(const struct team *team, const struct parcel *sent, const struct parcel *received,
                     struct error *err) {
    struct roster *roster = team->context;
    double start = clock_seconds();
    bool done = roster->transport->exchange(sent, received, err);
    roster->ledger.waiting += clock_seconds() - start;
    roster->ledger.exchanges++;
    for (int rank = 0; rank < team->size; rank++)
        roster->ledger.bytes_sent += rank == team->rank ? 0 : sent[rank].bytes;
    return done;
}

static bool introduce(const struct device_info *device, int threads, struct member *own, struct error *err) {
    struct device_info host;
    cpu_set_t cores;
    if (!device_backend("cpu", err)->list(&host, 1, err))
        return false;
    *own = (struct member){SWATHD_VERSION, .device = *device, host.processors, .threads = threads};
    (void)gethostname(own->host, sizeof own->host - 1);
    bool is_known = sched_getaffinity(0, sizeof cores, &cores) == 0;
    for (int core = 0; is_known && core < CPU_SETSIZE; core++)
        own->affinity += CPU_ISSET(core, &cores) ? random_hash(core + 1) : 0;
    return true;
}

/* Slurm may have given each rank cores of its own; ranks that have the same ones divide them. */
static int threads_of(const struct roster *roster, const struct member *own) {
    int spare = own->cores, sharers = 0;
    for (const struct member *other = roster->members; other < roster->members + roster->team.size; other++)
        if (strcmp(other->host, own->host) == 0 && other->affinity == own->affinity) {
            spare -= other->threads;
            sharers += other->threads == 0;
        }
    return own->threads ? own->threads : GREATER(spare / GREATER(sharers, 1), 1);
}

bool roster_open(struct roster *roster, const struct transport *transport, const struct device_info *device,
                 int threads, struct error *err) {
    struct team *team = &roster->team;
    struct member own;
    *roster = (struct roster){{.exchange = exchange, roster, .bytes_read = &roster->bytes_read},
                              .transport = transport};
    if (!introduce(device, threads, &own, err) || !transport->join(&team->rank, &team->size, err) ||
        !(roster->members = SCOPE_NEW(&roster->scope, struct member, team->size, err)) ||
        !team_collect(team, &own, roster->members, sizeof own, err))
        return false;
    for (int rank = 0; rank < team->size; rank++) {
        const struct member *other = &roster->members[rank];
        bool is_here = strcmp(other->host, own.host) == 0;
        team->spans_hosts |= !is_here;
        team->device_mates += rank != team->rank && is_here && strcmp(other->device.id, device->id) == 0;
        if (strcmp(other->version, own.version) != 0)
            return FAIL(err, ERROR_UNAVAILABLE, NULL,
                        "swathd is version %s here, but %s on %s. Install one on all.", own.version,
                        other->version, other->host);
    }
    own.threads = threads_of(roster, &own);
    cores_start(own.threads);
    return team_collect(team, &own, roster->members, sizeof own, err);
}

/* A GPU's ranks take turns on it, while a CPU's have threads of their own. */
static bool weigh(const struct roster *roster, struct stream *stream, enum workload workload, double *weight,
                  struct error *err) {
    const struct team *team = &roster->team;
    const char *name = json_is_string(roster->balance) ? json_string_value(roster->balance) : "";
    *weight = 1;
    if (json_is_array(roster->balance))
        *weight = json_number_value(json_array_get(roster->balance, team->rank));
    if (strcmp(name, "device") == 0)
        *weight =
            pace_rate(&stream->device, workload) * (stream->device.capability ? team_device_part(team) : 1);
    return strcmp(name, "measured") != 0 || team->size == 1 ||
           pace_measure(stream, team, workload, weight, err);
}

bool roster_balance(const struct team *team, struct stream *stream, enum workload workload,
                    struct error *err) {
    struct roster *roster = team->context;
    double start = clock_seconds(), weight = 0, *weights = SCOPE_NEW(&roster->scope, double, team->size, err);
    if (!weights || !weigh(roster, stream, workload, &weight, err) ||
        !team_collect(team, &weight, weights, sizeof weight, err))
        return false;
    roster->team.weights = weights;
    roster->start = clock_seconds();
    roster->balancing_seconds += roster->start - start;
    roster->ledger = (struct ledger){0};
    return true;
}

static json_t *describe_rank(const struct roster *roster, int rank, const struct ledger *ledger) {
    const struct member *member = &roster->members[rank];
    double total = 0;
    for (int other = 0; other < roster->team.size; other++)
        total += roster->team.weights[other];
    return json_pack("{si so ss so so si sf sf sf sI sI sI sI}", "rank", rank, "host",
                     json_text(member->host), "device", member->device.capability ? "cuda" : "cpu",
                     "device_id", json_text(member->device.id), "device_name", json_text(member->device.name),
                     "threads", member->threads, "share", roster->team.weights[rank] / total, "busy",
                     ledger->busy, "waiting", ledger->waiting, "bytes_read", (json_int_t)ledger->bytes_read,
                     "bytes_sent", (json_int_t)ledger->bytes_sent, "exchanges", (json_int_t)ledger->exchanges,
                     "peak_memory", (json_int_t)ledger->peak_memory);
}

/* The wait for the last rank to finish counts too. */
bool roster_conclude(const struct team *team, json_t *report, struct error *err) {
    struct roster *roster = team->context;
    struct ledger *ledgers = SCOPE_NEW(&roster->scope, struct ledger, team->size, err);
    if (!ledgers || !team_meet(team, err))
        return false;
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_SELF, &usage);
    struct ledger own = roster->ledger;
    own.busy = clock_seconds() - roster->start - own.waiting;
    own.bytes_read = roster->bytes_read;
    own.peak_memory = (int64_t)usage.ru_maxrss << 10;
    if (!team_collect(team, &own, ledgers, sizeof own, err))
        return false;
    json_put(report, "balance", json_deep_copy(roster->balance));
    json_put(report, "balancing_seconds", json_figure(roster->balancing_seconds));
    for (int rank = 0; rank < team->size; rank++)
        json_push(report, "ranks", describe_rank(roster, rank, &ledgers[rank]));
    return true;
}
