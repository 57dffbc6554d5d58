/* Chooses the next jobs and their devices. It looks only at the first few jobs of each user, so its cost does
 * not grow with the queue. */
#include "base/common.h"
#include "base/json.h"
#include "daemon/scheduling.h"

#include <math.h>
#include <string.h>

enum { ENDING_MOST = 64 }; /* attempts that wait for the disk; past this, no job starts */

/* One job's try at starting. */
struct bid {
    struct scheduler *scheduler;
    struct account *account;
    struct job_record job;
    double since; /* that of its own claim, or now; it heeds earlier claims */
    struct delay delay;
    struct device_claim claim; /* what it would claim */
    int64_t claim_room;        /* on that claim's device */
    int64_t ranks_room;        /* for its attempt */
};

static int claim_index(const struct scheduler *scheduler, int64_t number) {
    int index = 0;
    while (index < scheduler->claim_count && scheduler->claims[index].job != number)
        index++;
    return index;
}

static void drop_claim(struct scheduler *scheduler, int64_t number) {
    int index = claim_index(scheduler, number);
    scheduler->claim_count -= index < scheduler->claim_count;
    for (; index < scheduler->claim_count; index++)
        scheduler->claims[index] = scheduler->claims[index + 1];
}

static void stake_claim(const struct bid *bid) {
    struct scheduler *scheduler = bid->scheduler;
    for (int i = 0; i < scheduler->claim_count; i++)
        if (scheduler->claims[i].track == bid->claim.track)
            return;
    scheduler->claims[scheduler->claim_count] = bid->claim;
    scheduler->claims[scheduler->claim_count++].since = clock_seconds();
}

/* These two take the job out of its line, unless the daemon has no memory. */
static void fail(const struct bid *bid, const struct error *cause) {
    struct attempt *attempt = scheduler_new_attempt(bid->scheduler, bid->account, &bid->job);
    if (attempt)
        attempt_fail(attempt, cause);
}

static void start(const struct bid *bid, struct worker *worker) {
    struct attempt *attempt = scheduler_new_attempt(bid->scheduler, bid->account, &bid->job);
    if (!attempt) {
        if (worker->has_ranks)
            worker_retire(worker);
        return;
    }
    attempt->since = bid->since;
    attempt->ranks_room = bid->ranks_room;
    if (!worker->has_ranks)
        admission_needs(bid->scheduler, &bid->job, worker->device, attempt->granted);
    if (bid->job.need_device && worker->device->is_gpu)
        worker->device->free_bytes -= attempt->granted[MEMORY_DEVICE];
    supervision_begin(bid->scheduler, attempt, worker);
}

/* A job that was to take any device still runs when the server has restarted without its GPUs. */
static const char *kind_for(const struct scheduler *scheduler, const struct job_record *job) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    if (strcmp(job->device, "cuda") != 0 || !scheduler_cuda_problem(scheduler))
        return job->device;
    const json_t *request =
        queue_json(scheduler->pool.storage->queue, &scope, job->number, DOCUMENT_REQUEST, &ignored);
    return strcmp(json_member_text(request, "device"), "auto") == 0 ? "cpu" : job->device;
}

static enum obstacle obstacle_to_slot(const struct bid *bid, const struct device *device) {
    const struct pool *pool = &bid->scheduler->pool;
    const struct worker *ranks = pool_ranks(pool), *own = pool_find(pool, device, bid->job.owner);
    uint64_t held = ranks ? ranks->held : 0;
    for (int i = 0; i < bid->scheduler->claim_count && bid->scheduler->claims[i].since < bid->since; i++)
        held |= bid->scheduler->claims[i].held;
    if (pool_is_held(pool, device, held))
        return OBSTACLE_RANKS;
    if (pool_load(pool, device) >= device->slots)
        return OBSTACLE_SLOTS;
    return own && own->load && (own->exclusive || bid->job.alone) ? OBSTACLE_ALONE : OBSTACLE_NONE;
}

static struct delay delay_on(const struct bid *bid, struct device *device,
                             const int64_t needs[MEMORY_COUNT]) {
    struct pool *pool = &bid->scheduler->pool;
    struct delay delay = {obstacle_to_slot(bid, device), bid->job.number,
                          .device = (int)(device - pool->devices)};
    for (enum memory memory = 0; memory < MEMORY_COUNT && !delay.obstacle && needs[memory]; memory++) {
        delay.need = needs[memory];
        delay.room = admission_room(bid->scheduler, memory, device, bid->job.owner, bid->since);
        if (delay.need > delay.room)
            delay.obstacle = memory == MEMORY_HOST ? OBSTACLE_HOST_MEMORY : OBSTACLE_DEVICE_MEMORY;
    }
    if (!delay.obstacle && device->is_gpu &&
        !health_has_free(pool, device, bid->job.owner, bid->job.need_device ? needs[MEMORY_DEVICE] : 0)) {
        delay.obstacle = OBSTACLE_FOREIGN;
        delay.room = device->crowded ? -1 : device->free_bytes;
    }
    return delay;
}

/* Lower is better: a GPU that no other program fills, then the load, then a warm worker before a cold one. */
static int cost_of(const struct bid *bid, const struct device *device) {
    const struct pool *pool = &bid->scheduler->pool;
    const struct worker *worker = pool_find(pool, device, bid->job.owner);
    int load = pool_load(pool, device) + (clock_seconds() < device->full_until ? device->slots : 0);
    return 2 * load + !(worker && worker->state == WORKER_READY);
}

/* Only memory that our own jobs hold is worth a claim. One lasts while its GPU is being measured, but not
 * once another program proves to fill it. */
static void note_delay(struct bid *bid, struct delay delay, const int64_t needs[MEMORY_COUNT]) {
    struct scheduler *scheduler = bid->scheduler;
    const struct device *device = &scheduler->pool.devices[delay.device];
    if (delay.obstacle > bid->delay.obstacle ||
        (delay.obstacle == bid->delay.obstacle && delay.room > bid->delay.room))
        bid->delay = delay;
    if (delay.obstacle == OBSTACLE_FOREIGN) {
        int own = claim_index(scheduler, bid->job.number);
        if (own < scheduler->claim_count && scheduler->claims[own].device == device && health_is_full(device))
            drop_claim(scheduler, bid->job.number);
    } else if (delay.obstacle >= OBSTACLE_HOST_MEMORY &&
               (!bid->claim.device || delay.room > bid->claim_room)) {
        bid->claim.device = device;
        bid->claim_room = delay.room;
        memcpy(bid->claim.need, needs, sizeof bid->claim.need);
    }
}

/* NULL with a delay when the job must wait; and with none, but an error, when no device can run it. */
static struct device *choose_device(struct bid *bid, struct error *err) {
    const struct pool *pool = &bid->scheduler->pool;
    const char *kind = kind_for(bid->scheduler, &bid->job);
    struct device *chosen = NULL;
    err->kind = ERROR_NONE;
    EACH_DEVICE (device, pool) {
        int64_t needs[MEMORY_COUNT];
        admission_needs(bid->scheduler, &bid->job, device, needs);
        if (strcmp(device->kind, kind) != 0 || needs[MEMORY_DEVICE] > device->limit)
            continue;
        const struct worker *own = pool_find(pool, device, bid->job.owner);
        if (health_is_broken(device) && !(own && own->state == WORKER_READY)) {
            if (health_is_past_hope(pool, device->broken_at))
                *err = device->problem;
            else
                note_delay(
                    bid,
                    (struct delay){OBSTACLE_BROKEN, bid->job.number, .device = (int)(device - pool->devices)},
                    needs);
            continue;
        }
        if (bid->job.need_device && device->is_gpu &&
            health_is_too_small(pool, device, needs[MEMORY_DEVICE])) {
            (void)admission_refuse(MEMORY_DEVICE, needs[MEMORY_DEVICE], device->most_free, err);
            continue;
        }
        struct delay delay = delay_on(bid, device, needs);
        if (delay.obstacle)
            note_delay(bid, delay, needs);
        else if (!chosen || cost_of(bid, device) < cost_of(bid, chosen))
            chosen = device;
    }
    if (chosen)
        bid->delay.obstacle = OBSTACLE_NONE;
    else if (!bid->delay.obstacle && !err->kind)
        error_set(err, ERROR_UNAVAILABLE, "run.device", "This server no longer has a %s device.", kind);
    return chosen;
}

/* A launch that fails counts against its device, so the loop ends. */
static void place(struct bid *bid) {
    struct pool *pool = &bid->scheduler->pool;
    struct error err;
    for (struct device *device; (device = choose_device(bid, &err));) {
        struct worker *worker = pool_find(pool, device, bid->job.owner);
        if (worker || (worker = pool_start(pool, device, bid->job.owner))) {
            start(bid, worker);
            return;
        }
    }
    if (!bid->delay.obstacle)
        fail(bid, &err);
    else if (bid->claim.device && (bid->job.need_host || bid->job.need_device))
        stake_claim(bid);
}

/* Emptying devices takes them from everyone, so it waits until no lighter user has a job in line for them. */
static bool may_empty_devices(const struct bid *bid, uint64_t held) {
    const struct pool *pool = &bid->scheduler->pool;
    double now = clock_seconds();
    for (const struct account *other = bid->scheduler->accounts; other; other = other->next)
        EACH_DEVICE (device, pool)
            if (pool_is_held(pool, device, held) &&
                other->tracks[device->is_gpu ? TRACK_CUDA : TRACK_CPU].line.count &&
                account_recent(other, now) < account_recent(bid->account, now))
                return false;
    return true;
}

/* Sets the delay if another program keeps the ranks from a GPU, and otherwise the room that they have. */
static void check_ranks_gpus(struct bid *bid, uint64_t held) {
    struct pool *pool = &bid->scheduler->pool;
    bid->ranks_room = INT64_MAX;
    EACH_DEVICE (device, pool) {
        if (!device->is_gpu || !pool_is_held(pool, device, held) || health_is_broken(device))
            continue;
        int64_t empty = health_empty_bytes(device), need = LESSER(bid->job.need_device, empty);
        if (!health_has_free(pool, device, bid->job.owner, need)) {
            bid->delay = (struct delay){OBSTACLE_FOREIGN, bid->job.number, need, device->free_bytes,
                                        (int)(device - pool->devices)};
            if (health_is_full(device))
                drop_claim(bid->scheduler, bid->job.number);
        } else if (!need || device->free_bytes < empty) {
            bid->ranks_room = LESSER(bid->ranks_room, need ? device->free_bytes : 0);
        }
    }
}

static void place_ranks(struct bid *bid) {
    SCOPED struct scope scope = {0};
    struct pool *pool = &bid->scheduler->pool;
    struct cluster_plan plan;
    struct error err;
    if (pool_ranks(pool)) {
        bid->delay.obstacle = OBSTACLE_RANKS;
        return;
    }
    if (clock_seconds() < pool->ranks_retry_at && !health_is_past_hope(pool, pool->ranks_failed_at)) {
        bid->delay.obstacle = OBSTACLE_BROKEN;
        return;
    }
    const json_t *request = queue_json(pool->storage->queue, &scope, bid->job.number, DOCUMENT_REQUEST, &err);
    if (!request || !cluster_plan(&scope, pool->settings, json_object_get(bid->scheduler->catalog, "devices"),
                                  request, &plan, &err)) {
        fail(bid, &err);
        return;
    }
    EACH_DEVICE (device, pool)
        if (pool_is_held(pool, device, plan.held) && pool_load(pool, device))
            bid->delay.obstacle = OBSTACLE_BUSY;
    if (bid->delay.obstacle) {
        bid->claim.held = plan.held;
        if (may_empty_devices(bid, plan.held))
            stake_claim(bid);
        return;
    }
    check_ranks_gpus(bid, plan.held);
    if (bid->delay.obstacle)
        return;
    /* Idle workers keep part of their GPU, which the ranks count on. */
    EACH_DEVICE (device, pool)
        if (device->is_gpu && pool_is_held(pool, device, plan.held) &&
            clock_seconds() >= device->measured_until)
            health_measure(pool, device);
    struct worker *worker = pool_start_ranks(pool, &plan, bid->job.owner, &err);
    if (worker)
        start(bid, worker);
    else if (health_is_past_hope(pool, pool->ranks_failed_at))
        fail(bid, &err);
    else
        bid->delay.obstacle = OBSTACLE_BROKEN;
}

static bool read_job(struct scheduler *scheduler, int64_t number, struct job_record *job) {
    struct error err;
    if (!queue_get(scheduler->pool.storage->queue, number, job, &err)) {
        scheduler_note_trouble(scheduler, err.detail);
        return false;
    }
    return job->number && job->status == JOB_ACCEPTED;
}

/* A delay with no obstacle means that the job has left its line, or should. */
static struct delay try_job(struct scheduler *scheduler, int64_t number) {
    int own = claim_index(scheduler, number);
    struct bid bid = {scheduler,
                      .since = own < scheduler->claim_count ? scheduler->claims[own].since : clock_seconds(),
                      .delay.job = number};
    int quota = scheduler->pool.settings->quota_running;
    if (!scheduler_find(scheduler, number) && read_job(scheduler, number, &bid.job)) {
        bid.account = account_find(scheduler->accounts, bid.job.owner);
        bid.claim = (struct device_claim){number, .track = track_of(&bid.job)};
        if (quota && account_running(bid.account) >= quota)
            bid.delay.obstacle = OBSTACLE_QUOTA;
        else if (bid.job.ranks)
            place_ranks(&bid);
        else
            place(&bid);
    }
    if (!bid.delay.obstacle || bid.delay.obstacle == OBSTACLE_QUOTA || bid.delay.obstacle == OBSTACLE_BROKEN)
        drop_claim(scheduler, number);
    if (bid.delay.obstacle == OBSTACLE_FOREIGN || bid.delay.obstacle == OBSTACLE_BROKEN)
        scheduler->dispatch_at = fmin(scheduler->dispatch_at, clock_seconds() + HEALTH_MEASURE_SECONDS);
    return bid.delay;
}

static bool has_more_to_try(const struct standing *standing) {
    int tried = standing->delay_count;
    return tried < standing->line.count && tried < DELAYS_MOST &&
           (tried == 0 || standing->delays[tried - 1].obstacle >= OBSTACLE_HOST_MEMORY);
}

static struct standing *next_in_turn(const struct scheduler *scheduler, enum track track) {
    struct account *next = NULL;
    double now = clock_seconds();
    for (struct account *account = scheduler->accounts; account; account = account->next)
        if (has_more_to_try(&account->tracks[track]) &&
            (!next || account_precedes(account, next, track, now)))
            next = account;
    return next ? &next->tracks[track] : NULL;
}

static int count_ending(const struct scheduler *scheduler) {
    int count = 0;
    EACH_ATTEMPT (attempt, scheduler)
        count += !attempt->worker;
    return count;
}

static void dispatch_track(struct scheduler *scheduler, enum track track) {
    for (struct account *account = scheduler->accounts; account; account = account->next)
        account->tracks[track].delay_count = 0;
    for (struct standing *standing;
         count_ending(scheduler) < ENDING_MOST && (standing = next_in_turn(scheduler, track));) {
        int64_t count = standing->line.count;
        struct delay delay = try_job(scheduler, line_number_at(&standing->line, standing->delay_count));
        if (delay.obstacle)
            standing->delays[standing->delay_count++] = delay;
        else if (standing->line.count == count)
            line_remove_at(&standing->line, standing->delay_count);
    }
}

void dispatch(struct scheduler *scheduler) {
    int64_t claimants[TRACK_COUNT];
    int count = scheduler->claim_count;
    for (int i = 0; i < count; i++)
        claimants[i] = scheduler->claims[i].job;
    for (int i = 0; i < count; i++)
        (void)try_job(scheduler, claimants[i]);
    for (enum track track = 0; track < TRACK_COUNT; track++)
        dispatch_track(scheduler, track);
}
