/* Keeps the lines in step with the database, turns the clock, and drains. */
#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "daemon/scheduling.h"

#include <math.h>

enum { RELOAD_SECONDS = 1 };

struct attempt *scheduler_find(const struct scheduler *scheduler, int64_t number) {
    EACH_ATTEMPT (attempt, scheduler)
        if (attempt->job.number == number)
            return attempt;
    return NULL;
}

void scheduler_note_trouble(struct scheduler *scheduler, const char *cause) {
    if (isinf(scheduler->reload_at))
        log_error("%s", cause);
    scheduler->reload_at = fmin(scheduler->reload_at, clock_seconds() + RELOAD_SECONDS);
}

static void enqueue(void *context, const struct job_record *job) {
    struct scheduler *scheduler = context;
    if (job->status != JOB_ACCEPTED || track_of(job) == TRACK_COUNT || scheduler_find(scheduler, job->number))
        return;
    struct account *account = account_open(&scheduler->accounts, job->owner);
    if (!account || !account_add(account, job))
        scheduler_note_trouble(scheduler, "there is no memory for the queue");
    scheduler->dispatch_at = 0;
}

static void reload(struct scheduler *scheduler) {
    struct error err;
    scheduler->reload_at = INFINITY;
    for (struct account *account = scheduler->accounts; account; account = account->next)
        account_clear(account);
    if (!queue_each_accepted(scheduler->pool.storage->queue, enqueue, scheduler, &err))
        scheduler_note_trouble(scheduler, err.detail);
}

static void on_attempt_started(void *context, struct attempt *attempt) {
    struct scheduler *scheduler = context;
    scheduler->counters.jobs_started++;
    scheduler->counters.wait_seconds +=
        1e-6 * (double)GREATER(attempt->start.job.started - attempt->job.created, 0);
    scheduler->changed(scheduler->changed_context, &attempt->start.job);
}

static void on_attempt_over(void *context, struct attempt *attempt) {
    struct scheduler *scheduler = context;
    struct attempt **link = &scheduler->attempts;
    while (*link != attempt)
        link = &(*link)->next;
    *link = attempt->next;
    if (attempt->settle.applied && !attempt->cancelled) {
        if (job_is_live(&attempt->job))
            scheduler->counters.jobs_requeued += attempt->sent;
        else
            scheduler->counters.jobs_ended[attempt->job.status]++;
        enqueue(scheduler, &attempt->job);
        scheduler->changed(scheduler->changed_context, &attempt->job);
    }
    attempt_free(attempt);
    scheduler->dispatch_at = 0;
}

struct attempt *scheduler_new_attempt(struct scheduler *scheduler, struct account *account,
                                      const struct job_record *job) {
    struct attempt *attempt =
        attempt_new(scheduler->pool.storage, job,
                    (struct attempt_listener){on_attempt_started, on_attempt_over, scheduler});
    if (!attempt) {
        scheduler_note_trouble(scheduler, "there is no memory to start a job");
        return NULL;
    }
    (void)account_remove(account, job);
    attempt->account = account;
    attempt->track = track_of(job);
    attempt->next = scheduler->attempts;
    return scheduler->attempts = attempt;
}

void scheduler_note_changed(struct scheduler *scheduler, int64_t number) {
    struct job_record job;
    struct error err;
    if (!queue_get(scheduler->pool.storage->queue, number, &job, &err)) {
        scheduler_note_trouble(scheduler, err.detail);
        return;
    }
    struct attempt *attempt = scheduler_find(scheduler, number);
    bool ended = !job.number || !job_is_live(&job), was_ours = attempt && !attempt->cancelled;
    if (ended && was_ours)
        supervision_cancel(scheduler, attempt);
    scheduler->dispatch_at = 0;
    if (!job.number) {
        scheduler->reload_at = 0; /* its record is what would have led to its place in a line */
        return;
    }
    struct account *account = account_find(scheduler->accounts, job.owner);
    was_ours |= account && account_remove(account, &job);
    scheduler->counters.jobs_ended[job.status] += ended && was_ours;
    enqueue(scheduler, &job);
    scheduler->changed(scheduler->changed_context, &job);
}

bool scheduler_admit(struct scheduler *scheduler, int64_t owner, int count, struct error *err) {
    struct account *account = account_open(&scheduler->accounts, owner);
    int quota = scheduler->pool.settings->quota_queued;
    if (!account)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    int64_t waiting = account_waiting(account) + account->admitted;
    if (quota && waiting + count > quota)
        return FAIL(
            err, ERROR_QUOTA, NULL,
            "A user may have %d jobs waiting; you have %lld, and this request adds %d. Send it again when "
            "some have started, or cancel some.",
            quota, (long long)waiting, count);
    account->admitted += count;
    return true;
}

void scheduler_note_admitted(struct scheduler *scheduler, int64_t owner, int count) {
    account_find(scheduler->accounts, owner)->admitted -= count;
}

static double keep_attempts_time(struct scheduler *scheduler, double now) {
    for (struct attempt *attempt = scheduler->attempts, *following; attempt; attempt = following) {
        following = attempt->next;
        if (attempt->deadline > now)
            continue;
        if (attempt->worker)
            supervision_pass_deadline(attempt);
        else if (scheduler->stopping)
            on_attempt_over(scheduler, attempt);
        else
            attempt_commit(attempt);
    }
    double next = INFINITY;
    EACH_ATTEMPT (attempt, scheduler)
        next = LESSER(next, attempt->deadline);
    return next;
}

static double keep_dispatching(struct scheduler *scheduler, double now) {
    if (scheduler->reload_at <= now)
        reload(scheduler);
    if (scheduler->dispatch_at <= now) {
        scheduler->dispatch_at = admission_answer(scheduler);
        if (!scheduler->draining)
            dispatch(scheduler);
        pool_share_cores(&scheduler->pool);
    }
    double probe_at = fmin(health_probe(&scheduler->pool, now), scratch_turn(scheduler, now));
    return fmin(fmin(scheduler->dispatch_at, scheduler->reload_at), fmin(probe_at, scheduler->stop_at));
}

double scheduler_turn(struct scheduler *scheduler) {
    double now = clock_seconds();
    if (!scheduler->stopping && isfinite(scheduler->stop_at) &&
        (scheduler->stop_at <= now || !scheduler->attempts))
        scheduler_stop(scheduler);
    double next = scheduler->stopping ? INFINITY : keep_dispatching(scheduler, now);
    next = fmin(next, keep_attempts_time(scheduler, now));
    return fmin(next, pool_keep_time(&scheduler->pool, now));
}

bool scheduler_set_draining(struct scheduler *scheduler, bool draining, struct error *err) {
    if (!draining && isfinite(scheduler->stop_at))
        return FAIL(err, ERROR_CONFLICT, NULL, "The server has been told to stop, and cannot resume.");
    if (draining != scheduler->draining)
        log_line(draining ? "draining: no job starts" : "resuming");
    scheduler->draining = draining;
    scheduler->dispatch_at = 0;
    return true;
}

bool scheduler_is_draining(const struct scheduler *scheduler) {
    return scheduler->draining;
}

void scheduler_wind_down(struct scheduler *scheduler) {
    scheduler->draining = true;
    scheduler->stop_at = clock_seconds() + scheduler->pool.settings->drain_seconds;
}

static void dismiss_workers(const struct scheduler *scheduler, int64_t owner) {
    EACH_WORKER (worker, &scheduler->pool)
        if (owner == OWNER_ANY || worker->owner == owner) {
            worker->excused = true;
            worker_retire(worker);
        }
}

void scheduler_release_user(struct scheduler *scheduler, int64_t owner) {
    dismiss_workers(scheduler, owner);
}

void scheduler_stop(struct scheduler *scheduler) {
    scheduler->draining = scheduler->stopping = true;
    scheduler->stop_at = 0;
    dismiss_workers(scheduler, OWNER_ANY);
}

bool scheduler_has_stopped(const struct scheduler *scheduler) {
    return scheduler->stopping && !scheduler->pool.workers && !scheduler->attempts &&
           !scheduler->scratch_watch.folders;
}

bool scheduler_is_warm(const struct scheduler *scheduler) {
    EACH_WORKER (worker, &scheduler->pool)
        if (!worker->was_ready && !worker->has_ranks)
            return false;
    return true;
}

const json_t *scheduler_processes(const struct scheduler *scheduler) {
    return json_object_get(scheduler->catalog, "processes");
}

const char *scheduler_cuda_problem(const struct scheduler *scheduler) {
    return json_string_value(json_object_get(scheduler->catalog, "cuda_problem"));
}

bool scheduler_place_ranks(const struct scheduler *scheduler, const json_t *request, struct job_record *job,
                           struct error *err) {
    return cluster_accept(scheduler->pool.settings, scheduler->catalog, request, job, err);
}

json_t *scheduler_devices(const struct scheduler *scheduler) {
    json_t *devices = json_array();
    EACH_DEVICE (device, &scheduler->pool)
        (void)json_array_append_new(
            devices, health_describe(&scheduler->pool, device, admission_reserved(scheduler, device)));
    return devices;
}

const char *scheduler_health(const struct scheduler *scheduler) {
    EACH_DEVICE (device, &scheduler->pool)
        if (health_is_broken(device))
            return "broken";
    return scheduler->draining ? "draining" : "ok";
}

struct user_load scheduler_usage(const struct scheduler *scheduler, int64_t owner) {
    const struct account *account = account_find(scheduler->accounts, owner);
    if (!account)
        return (struct user_load){0};
    return (struct user_load){account_waiting(account), account_running(account),
                              account_recent(account, clock_seconds())};
}

struct scheduler_counters scheduler_counters(const struct scheduler *scheduler) {
    struct scheduler_counters counters = scheduler->counters;
    counters.workers_started = scheduler->pool.workers_started;
    counters.workers_lost = scheduler->pool.workers_lost;
    for (const struct account *account = scheduler->accounts; account; account = account->next)
        counters.waiting += account_waiting(account);
    EACH_ATTEMPT (attempt, scheduler)
        counters.running++;
    return counters;
}

void scheduler_listen(struct scheduler *scheduler,
                      void (*changed)(void *context, const struct job_record *job), void *context) {
    scheduler->changed = changed;
    scheduler->changed_context = context;
}

static void close_scheduler(void *scheduler) {
    account_free_all(((struct scheduler *)scheduler)->accounts);
}

struct scheduler *scheduler_open(struct scope *scope, const struct settings *settings,
                                 const struct storage *storage, const json_t *catalog, struct error *err) {
    struct scheduler *scheduler = SCOPE_NEW(scope, struct scheduler, 1, err);
    if (!scheduler)
        return NULL;
    *scheduler = (struct scheduler){
        .catalog = catalog,
        .pool = {.settings = settings, .storage = storage, .listener = supervision_listener(scheduler)},
        .stop_at = INFINITY};
    if (!scope_defer(scope, close_scheduler, scheduler, err) ||
        !pool_open(scope, &scheduler->pool, json_object_get(catalog, "devices"), err))
        return NULL;
    EACH_DEVICE (device, &scheduler->pool)
        (void)pool_start(&scheduler->pool, device, USER_ADMIN);
    return scheduler;
}
