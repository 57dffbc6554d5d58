/* Admission by memory. Nobody can tell a job's needs without reading its files, so a job starts with a small
 * grant and its worker asks for more before each allocation that would pass it. A job that cannot have more
 * soon goes back to the queue with that figure, and starts again only when the whole of it is free. */
#include "base/common.h"
#include "base/json.h"
#include "base/size_text.h"
#include "daemon/scheduling.h"

#include <math.h>

/* Of a grant: enough that a small job never has to ask. */
static const int64_t STEP_BYTES = 64 << 20;

static const struct device *source_of(const struct scheduler *scheduler, enum memory memory,
                                      const struct device *device) {
    return memory == MEMORY_HOST ? scheduler->pool.host : device;
}

static int64_t step_of(const struct device *source) {
    return LESSER(STEP_BYTES, source->limit / 4 / source->slots);
}

int64_t admission_most(const struct scheduler *scheduler, enum memory memory) {
    int64_t most = 0;
    EACH_DEVICE (device, &scheduler->pool)
        if (device->is_gpu == (memory == MEMORY_DEVICE))
            most = GREATER(most, device->limit);
    return most;
}

/* The limits may have shrunk since the needs were learnt. */
void admission_needs(const struct scheduler *scheduler, const struct job_record *job,
                     const struct device *device, int64_t needs[MEMORY_COUNT]) {
    const struct device *host = scheduler->pool.host;
    needs[MEMORY_HOST] = CLAMP(job->need_host, step_of(host), host->limit);
    needs[MEMORY_DEVICE] =
        device->is_gpu ? CLAMP(job->need_device, step_of(device), admission_most(scheduler, MEMORY_DEVICE))
                       : 0;
}

static int64_t granted_from(const struct attempt *attempt, const struct device *source) {
    if (!attempt->worker || (source->is_gpu && attempt->worker->device != source))
        return 0;
    return attempt->granted[source->is_gpu ? MEMORY_DEVICE : MEMORY_HOST];
}

int64_t admission_reserved(const struct scheduler *scheduler, const struct device *device) {
    int64_t reserved = 0;
    EACH_ATTEMPT (attempt, scheduler)
        reserved += granted_from(attempt, device);
    return reserved;
}

/* What busy workers hold besides their jobs. The job's own worker is left out, so that any need within the
 * limit can be met; idle ones are, because they can be sent away. */
static int64_t kept_by_others(const struct scheduler *scheduler, const struct device *device, int64_t owner) {
    int64_t kept = 0;
    EACH_WORKER (worker, &scheduler->pool)
        if (worker->load && (worker->device != device || worker->owner != owner))
            kept += worker->kept;
    return kept;
}

static int64_t room_beside(const struct scheduler *scheduler, enum memory memory, const struct device *source,
                           const struct device_claim *claim) {
    if (!claim->need[memory] || source_of(scheduler, memory, claim->device) != source)
        return INT64_MAX;
    int64_t room = source->limit - claim->need[memory];
    EACH_ATTEMPT (attempt, scheduler)
        room -= attempt->passed ? granted_from(attempt, source) : 0;
    return memory == MEMORY_HOST ? room - kept_by_others(scheduler, NULL, 0) : room;
}

int64_t admission_room(const struct scheduler *scheduler, enum memory memory, const struct device *device,
                       int64_t owner, int claims) {
    const struct device *source = source_of(scheduler, memory, device);
    int64_t room = source->limit - admission_reserved(scheduler, source);
    if (memory == MEMORY_HOST)
        room -= kept_by_others(scheduler, device, owner);
    for (int i = 0; i < claims; i++) {
        int64_t beside = room_beside(scheduler, memory, source, &scheduler->claims[i]);
        room = LESSER(room, beside);
    }
    return GREATER(room, 0);
}

void admission_shed(const struct scheduler *scheduler) {
    const struct pool *pool = &scheduler->pool;
    int64_t excess = admission_reserved(scheduler, pool->host) - pool->host->limit;
    EACH_WORKER (worker, pool)
        excess += worker->state == WORKER_READY ? worker->kept : 0;
    EACH_WORKER (worker, pool)
        if (excess > 0 && worker->state == WORKER_READY && !worker->load) {
            excess -= worker->kept;
            worker_retire(worker);
        }
}

static void answer(struct attempt *attempt, int64_t bytes) {
    enum memory memory = attempt->ask.memory;
    JSON_SCOPED json_t *message = json_pack("{ss ss ss sI}", "type", "grant", "job", attempt->job.id,
                                            "memory", memory_name(memory), "bytes", (json_int_t)bytes);
    attempt->granted[memory] = GREATER(attempt->granted[memory], bytes);
    attempt->ask.bytes = 0;
    (void)worker_send(attempt->worker, message);
}

static bool is_asking(const struct attempt *attempt) {
    return attempt->worker && attempt->ask.bytes;
}

static void try_to_grant(const struct scheduler *scheduler, struct attempt *attempt) {
    const struct device *device = attempt->worker->device;
    enum memory memory = attempt->ask.memory;
    int64_t most = attempt->granted[memory] + admission_room(scheduler, memory, device, attempt->job.owner,
                                                             attempt->passed ? scheduler->claim_count : 0);
    int64_t asked = attempt->ask.bytes;
    if (asked > most)
        return;
    /* A margin saves asking again, but most of what is free stays for other jobs. */
    int64_t margin = asked / 16 + step_of(source_of(scheduler, memory, device));
    answer(attempt, asked + LESSER(margin, (most - asked) / 4));
    admission_shed(scheduler);
}

/* Whether it could not be granted even if every job that is not waiting too came to its end. */
static bool is_hopeless(const struct scheduler *scheduler, const struct attempt *attempt) {
    const struct device *source = source_of(scheduler, attempt->ask.memory, attempt->worker->device);
    int64_t room = source->limit;
    EACH_ATTEMPT (other, scheduler)
        room -= other != attempt && is_asking(other) ? granted_from(other, source) : 0;
    return attempt->ask.bytes > room;
}

/* The list has the newest first, so where jobs wait for one another, the one with least to lose gives way. */
double admission_answer(struct scheduler *scheduler) {
    double now = clock_seconds(), next = INFINITY;
    EACH_ATTEMPT (attempt, scheduler) {
        if (is_asking(attempt))
            try_to_grant(scheduler, attempt);
        if (!is_asking(attempt))
            continue;
        if (attempt->ask.until <= now || is_hopeless(scheduler, attempt))
            answer(attempt, 0);
        else
            next = LESSER(next, attempt->ask.until);
    }
    return next;
}

static bool refuse(enum memory memory, int64_t lacked, int64_t most, struct error *err) {
    bool host = memory == MEMORY_HOST;
    return FAIL(err, ERROR_TOO_LARGE, NULL,
                "The job needs %s %s of %s memory, but this server can give a job at most %s. Use a smaller "
                "input or lower settings%s.",
                lacked > most ? "at least" : "more than", size_text(GREATER(lacked, most)).text,
                host ? "host" : "GPU", size_text(most).text,
                host ? "" : ", or set \"run\": {\"device\": \"cpu\"}");
}

/* What a job lacked is only a lower bound, and a library's needs are not in it. Each new figure is therefore
 * well above the last, which bounds the number of attempts. */
bool admission_learn(const struct scheduler *scheduler, struct attempt *attempt,
                     const int64_t lacked[MEMORY_COUNT], struct error *err) {
    int64_t *needs[MEMORY_COUNT] = {&attempt->job.need_host, &attempt->job.need_device};
    for (enum memory memory = 0; memory < MEMORY_COUNT; memory++) {
        if (lacked[memory] <= 0)
            continue;
        int64_t most = admission_most(scheduler, memory), last = *needs[memory];
        if (lacked[memory] > most || last >= most)
            return refuse(memory, lacked[memory], most, err);
        int64_t least = last ? last + last / 8 + 4 * STEP_BYTES : 0;
        *needs[memory] = CLAMP(lacked[memory], least, most);
        attempt_log(attempt, "The job needs %s of %s memory, and will run again when that is free.",
                    size_text(*needs[memory]).text, memory == MEMORY_HOST ? "host" : "GPU");
    }
    return true;
}
