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

static bool is_asking(const struct attempt *attempt) {
    return attempt->worker && attempt->ask.bytes;
}

static const struct device *source_asked(const struct scheduler *scheduler, const struct attempt *attempt) {
    return source_of(scheduler, attempt->ask.memory, attempt->worker->device);
}

/* What is left for the jobs that pass one which has waited for so many bytes since then. */
static int64_t room_beside(const struct scheduler *scheduler, const struct device *source, int64_t bytes,
                           double since) {
    int64_t room = source->limit - bytes;
    EACH_ATTEMPT (attempt, scheduler)
        room -= attempt->since > since ? granted_from(attempt, source) : 0;
    return source->is_gpu ? room : room - kept_by_others(scheduler, NULL, 0);
}

int64_t admission_room(const struct scheduler *scheduler, enum memory memory, const struct device *device,
                       int64_t owner, double since) {
    const struct device *source = source_of(scheduler, memory, device);
    int64_t room = source->limit - admission_reserved(scheduler, source);
    if (memory == MEMORY_HOST)
        room -= kept_by_others(scheduler, device, owner);
    for (int i = 0; i < scheduler->claim_count; i++) {
        const struct device_claim *claim = &scheduler->claims[i];
        if (claim->since < since && claim->need[memory] &&
            source_of(scheduler, memory, claim->device) == source) {
            int64_t beside = room_beside(scheduler, source, claim->need[memory], claim->since);
            room = LESSER(room, beside);
        }
    }
    EACH_ATTEMPT (paused, scheduler)
        if (is_asking(paused) && paused->ask.since < since && source_asked(scheduler, paused) == source) {
            int64_t beside = room_beside(scheduler, source, paused->ask.bytes, paused->ask.since);
            room = LESSER(room, beside);
        }
    return GREATER(room, 0);
}

int64_t admission_spare(const struct scheduler *scheduler, const struct attempt *attempt) {
    const struct device *device = attempt->worker->device;
    return device->is_gpu && !attempt->job.need_device
               ? admission_room(scheduler, MEMORY_DEVICE, device, attempt->job.owner, attempt->since) / 4
               : 0;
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

static void try_to_grant(const struct scheduler *scheduler, struct attempt *attempt) {
    const struct device *device = attempt->worker->device;
    enum memory memory = attempt->ask.memory;
    int64_t most = attempt->granted[memory] +
                   admission_room(scheduler, memory, device, attempt->job.owner, attempt->since);
    int64_t asked = attempt->ask.bytes;
    if (asked > most)
        return;
    /* A margin saves asking again, but most of what is free stays for other jobs. */
    int64_t margin = asked / 16 + step_of(source_of(scheduler, memory, device));
    answer(attempt, asked + LESSER(margin, (most - asked) / 4));
    admission_shed(scheduler);
}

static bool is_stuck(const struct attempt *attempt) {
    return is_asking(attempt) && attempt->ask.stuck;
}

static bool fits_beside_the_stuck(const struct scheduler *scheduler, const struct attempt *attempt) {
    const struct device *source = source_asked(scheduler, attempt);
    int64_t room = source->limit;
    EACH_ATTEMPT (other, scheduler)
        room -= other != attempt && is_stuck(other) ? granted_from(other, source) : 0;
    return attempt->ask.bytes <= room;
}

/* Of the jobs that wait for one another, the newest, which has least to lose; or NULL. A job that can be
 * granted once others have ended will end too, so it holds up nobody for good. */
static struct attempt *find_deadlocked(const struct scheduler *scheduler) {
    EACH_ATTEMPT (attempt, scheduler)
        attempt->ask.stuck = true;
    for (bool freed = true; freed;) {
        freed = false;
        EACH_ATTEMPT (attempt, scheduler)
            if (is_stuck(attempt) && fits_beside_the_stuck(scheduler, attempt)) {
                attempt->ask.stuck = false;
                freed = true;
            }
    }
    EACH_ATTEMPT (attempt, scheduler)
        if (is_stuck(attempt))
            return attempt;
    return NULL;
}

double admission_answer(struct scheduler *scheduler) {
    double now = clock_seconds(), next = INFINITY;
    EACH_ATTEMPT (attempt, scheduler) {
        if (is_asking(attempt))
            try_to_grant(scheduler, attempt);
        if (is_asking(attempt) &&
            (attempt->ask.until <= now || attempt->ask.bytes > source_asked(scheduler, attempt)->limit))
            answer(attempt, 0);
    }
    for (struct attempt *attempt; (attempt = find_deadlocked(scheduler));)
        answer(attempt, 0);
    EACH_ATTEMPT (attempt, scheduler)
        if (is_asking(attempt))
            next = LESSER(next, attempt->ask.until);
    return next;
}

bool admission_refuse(enum memory memory, int64_t need, int64_t most, struct error *err) {
    bool host = memory == MEMORY_HOST;
    return FAIL(err, ERROR_TOO_LARGE, NULL,
                "The job needs %s %s of %s memory, but this server can give a job at most %s. Use a smaller "
                "input or lower settings%s.",
                need > most + 1 ? "at least" : "more than", size_text(need).text, host ? "host" : "GPU",
                size_text(most).text, host ? "" : ", or set \"run\": {\"device\": \"cpu\"}");
}

/* A need is what the job has shown that it must have. But a library's needs are on no meter, so a job may
 * fail within its figure though that much is free. Only then does the figure rise by guesswork, in steps
 * that bound the attempts, and no further than just past what proved too little. */
static int64_t next_need(int64_t last, int64_t lacked, int64_t free_bytes) {
    if (lacked > last)
        return lacked;
    if (free_bytes < last)
        return last;
    return LESSER(last + last / 8 + 4 * STEP_BYTES, free_bytes) + 1;
}

bool admission_learn(const struct scheduler *scheduler, struct attempt *attempt,
                     const int64_t lacked[MEMORY_COUNT], int64_t device_free, struct error *err) {
    int64_t *needs[MEMORY_COUNT] = {&attempt->job.need_host, &attempt->job.need_device};
    for (enum memory memory = 0; memory < MEMORY_COUNT; memory++) {
        if (lacked[memory] <= 0)
            continue;
        int64_t most = admission_most(scheduler, memory), last = LESSER(*needs[memory], most);
        int64_t need = next_need(last, lacked[memory], memory == MEMORY_HOST ? most : device_free);
        if (lacked[memory] > most || (need > most && last == most))
            return admission_refuse(memory, GREATER(lacked[memory], most), most, err);
        *needs[memory] = LESSER(need, most);
        attempt_log(attempt, "The job needs %s of %s memory, and will run again when that is free.",
                    size_text(*needs[memory]).text, memory == MEMORY_HOST ? "host" : "GPU");
    }
    return true;
}

/* Ranks are on no meter, so all that is known is that they need more than they had. Their first start is not
 * measured; any need at all has the next one be. */
bool admission_learn_of_ranks(struct attempt *attempt) {
    if (attempt->ranks_room == INT64_MAX)
        return false;
    attempt->job.need_device = attempt->ranks_room + STEP_BYTES;
    attempt_log(attempt,
                "The ranks ran out of memory. Another program may hold their GPU's, so they will run again.");
    return true;
}
