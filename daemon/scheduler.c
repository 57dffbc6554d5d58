#include "daemon/scheduler.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "daemon/attempt.h"
#include "daemon/cluster.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    CANCEL_SECONDS = 3,      /* after which the worker is killed */
    CRASHES_ALLOWED = 1,     /* the next one fails the job */
    ENDING_MOST = 64,        /* attempts that wait for the disk; past this, no job starts */
    LOG_MOST_BYTES = 1 << 20 /* from the worker, in one attempt */
};

struct scheduler {
    const json_t *catalog;
    struct pool pool;
    struct attempt *attempts;
    bool may_dispatch, stopping;
    void (*ended)(void *context, const struct job_record *job);
    void *ended_context;
};

static struct attempt *find_attempt(const struct scheduler *scheduler, int64_t number) {
    struct attempt *attempt = scheduler->attempts;
    while (attempt && attempt->job.number != number)
        attempt = attempt->next;
    return attempt;
}

static void leave_worker(struct scheduler *scheduler, struct attempt *attempt) {
    if (attempt->worker)
        pool_free_slot(&scheduler->pool, attempt->worker);
    attempt->worker = NULL;
    scheduler->may_dispatch = true;
}

static void on_attempt_over(void *context, struct attempt *attempt) {
    struct scheduler *scheduler = context;
    struct attempt **link = &scheduler->attempts;
    while (*link != attempt)
        link = &(*link)->next;
    *link = attempt->next;
    if (attempt->settle.applied && !job_is_live(&attempt->job))
        scheduler->ended(scheduler->ended_context, &attempt->job);
    attempt_free(attempt);
    scheduler->may_dispatch = true;
}

static void hear_progress(struct attempt *attempt, const json_t *message) {
    double fraction = json_number_value(json_object_get(message, "fraction"));
    attempt->progress = (int)CLAMP(100 * fraction, 0, 99);
    (void)snprintf(attempt->message, sizeof attempt->message, "%s", json_member_text(message, "message"));
}

static void hear_log(struct attempt *attempt, const json_t *message) {
    if (attempt->log_size >= LOG_MOST_BYTES)
        return;
    attempt_log(attempt, "%s", json_member_text(message, "text"));
    if (attempt->log_size >= LOG_MOST_BYTES)
        attempt_log(attempt, "The log is full; the job's further lines are left out.");
}

static void hear_failure(struct scheduler *scheduler, struct attempt *attempt, const json_t *message) {
    struct worker *worker = attempt->worker;
    struct error cause;
    json_to_error(json_object_get(message, "error"), &cause);
    /* A fault reaches every job on the device, and the first to report it need not have caused it. */
    if (cause.kind == ERROR_DEVICE) {
        worker->problem = cause;
        worker_retire(worker);
    } else if (cause.kind != ERROR_CANCELLED || worker->state != WORKER_LEAVING) {
        leave_worker(scheduler, attempt);
        attempt_fail(attempt, &cause);
    }
}

static bool hear_about_job(struct scheduler *scheduler, struct worker *worker, const char *type,
                           const json_t *message) {
    const char *id = json_member_text(message, "job");
    struct attempt *attempt = scheduler->attempts;
    while (attempt && !(attempt->worker == worker && attempt->sent && strcmp(attempt->job.id, id) == 0))
        attempt = attempt->next;
    if (!attempt)
        return false;
    if (strcmp(type, "progress") == 0) {
        hear_progress(attempt, message);
    } else if (strcmp(type, "log") == 0) {
        hear_log(attempt, message);
    } else if (strcmp(type, "failed") == 0) {
        hear_failure(scheduler, attempt, message);
    } else if (strcmp(type, "done") == 0) {
        leave_worker(scheduler, attempt);
        attempt_succeed(attempt, json_find(scheduler_processes(scheduler), "id", attempt->job.process),
                        message);
    } else {
        return false;
    }
    return true;
}

static void on_worker_heard(void *context, struct worker *worker, json_t *message) {
    struct scheduler *scheduler = context;
    const char *type = json_member_text(message, "type");
    if (worker->state == WORKER_STARTING && strcmp(type, "ready") == 0) {
        pool_note_ready(&scheduler->pool, worker);
        for (struct attempt *attempt = scheduler->attempts; attempt; attempt = attempt->next)
            if (attempt->worker == worker)
                attempt_send(attempt);
    } else if (worker->state == WORKER_STARTING && strcmp(type, "broken") == 0) {
        json_to_error(json_object_get(message, "error"), &worker->problem);
        worker_retire(worker);
    } else if (!hear_about_job(scheduler, worker, type, message) && worker->state != WORKER_LEAVING) {
        log_line("worker %d sent \"%.40s\" out of turn", (int)worker->process, type);
        worker_kill(worker);
    }
}

/* Jobs that shared the dead worker are all suspects, and each next runs alone, where it can be told apart. */
static void recover(struct attempt *attempt, const struct worker *worker, bool was_alone) {
    struct job_record *job = &attempt->job;
    bool suspect = attempt->sent && !worker->excused;
    job->alone |= suspect;
    job->crashes += suspect && was_alone;
    if (job->crashes > CRASHES_ALLOWED) {
        struct error cause;
        error_set(&cause, worker->problem.kind, NULL,
                  "The job stopped its worker twice while running alone, so it is not tried again. %s",
                  worker->problem.detail);
        attempt_fail(attempt, &cause);
        return;
    }
    if (attempt->sent && !attempt->cancelled)
        attempt_log(attempt, "%s The job will run again.",
                    suspect ? worker->problem.detail : "The worker was stopped.");
    attempt_requeue(attempt);
}

static void on_worker_ended(void *context, struct worker *worker, struct ending ending) {
    struct scheduler *scheduler = context;
    pool_note_ended(&scheduler->pool, worker, ending);
    int running = 0;
    for (const struct attempt *attempt = scheduler->attempts; attempt; attempt = attempt->next)
        running += attempt->worker == worker && attempt->sent;
    for (struct attempt *attempt = scheduler->attempts; attempt; attempt = attempt->next)
        if (attempt->worker == worker) {
            leave_worker(scheduler, attempt);
            recover(attempt, worker, running == 1);
        }
    scheduler->may_dispatch = true;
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

/* False when the job must wait, and so must those behind it. */
static bool dispatch_job(struct scheduler *scheduler, const struct job_record *job) {
    struct error err;
    struct worker *worker = NULL;
    bool possible = pool_take_slot(&scheduler->pool, kind_for(scheduler, job), job, &worker, &err);
    if (possible && !worker)
        return false;
    struct attempt *attempt = attempt_new(scheduler->pool.storage, job, on_attempt_over, scheduler);
    if (!attempt) {
        if (worker)
            pool_free_slot(&scheduler->pool, worker);
        return false;
    }
    attempt->worker = worker;
    attempt->next = scheduler->attempts;
    scheduler->attempts = attempt;
    if (!possible || !attempt_prepare(attempt, &err)) {
        leave_worker(scheduler, attempt);
        attempt_fail(attempt, &err);
    } else if (worker->state == WORKER_READY) {
        attempt_send(attempt);
    }
    return true;
}

static int count_ending(const struct scheduler *scheduler) {
    int count = 0;
    for (const struct attempt *attempt = scheduler->attempts; attempt; attempt = attempt->next)
        count += !attempt->worker;
    return count;
}

static void dispatch(struct scheduler *scheduler, const char *kind) {
    struct job_record job = {0};
    while (count_ending(scheduler) < ENDING_MOST) {
        struct error err;
        if (!queue_next(scheduler->pool.storage->queue, kind, job.number, &job, &err)) {
            log_line("%s", err.detail);
            return;
        }
        if (!job.number || (!find_attempt(scheduler, job.number) && !dispatch_job(scheduler, &job)))
            return;
    }
}

static void pass_deadline(struct scheduler *scheduler, struct attempt *attempt) {
    attempt->deadline = INFINITY;
    if (attempt->worker) {
        log_line("job %s ignored its cancel, so worker %d is replaced", attempt->job.id,
                 (int)attempt->worker->process);
        attempt->worker->excused = true;
        worker_kill(attempt->worker);
    } else if (scheduler->stopping) {
        on_attempt_over(scheduler, attempt);
    } else {
        attempt_commit(attempt);
    }
}

double scheduler_turn(struct scheduler *scheduler) {
    if (scheduler->may_dispatch && !scheduler->stopping) {
        scheduler->may_dispatch = false;
        dispatch(scheduler, "cuda");
        dispatch(scheduler, "cpu");
    }
    double now = clock_seconds(), next = INFINITY;
    for (struct attempt *attempt = scheduler->attempts, *following; attempt; attempt = following) {
        following = attempt->next;
        if (attempt->deadline <= now)
            pass_deadline(scheduler, attempt);
        else
            next = LESSER(next, attempt->deadline);
    }
    double workers_next = pool_keep_time(&scheduler->pool, now);
    return LESSER(next, workers_next);
}

const char *scheduler_health(const struct scheduler *scheduler) {
    return scheduler->stopping ? "draining" : "ok";
}

struct scheduler_counters scheduler_counters(const struct scheduler *scheduler) {
    return (struct scheduler_counters){.running = scheduler_usage(scheduler, 0).running};
}

bool scheduler_admit(struct scheduler *scheduler, int64_t owner, int count, struct error *err) {
    (void)scheduler, (void)owner, (void)count, (void)err;
    return true;
}

void scheduler_note_admitted(struct scheduler *scheduler, int64_t owner, int count) {
    (void)scheduler, (void)owner, (void)count;
}

struct user_load scheduler_usage(const struct scheduler *scheduler, int64_t owner) {
    struct user_load load = {0};
    for (const struct attempt *attempt = scheduler->attempts; attempt; attempt = attempt->next)
        load.running += attempt->worker && (!owner || attempt->job.owner == owner);
    return load;
}

void scheduler_release_user(struct scheduler *scheduler, int64_t owner) {
    for (struct worker *worker = scheduler->pool.workers; worker; worker = worker->next)
        if (worker->owner == owner) {
            worker->excused = true;
            worker_retire(worker);
        }
}

void scheduler_note_changed(struct scheduler *scheduler, int64_t number) {
    struct attempt *attempt = find_attempt(scheduler, number);
    scheduler->may_dispatch = true;
    struct job_record job;
    if (!queue_get(scheduler->pool.storage->queue, number, &job, &(struct error){0}) || !job.number)
        return;
    scheduler->ended(scheduler->ended_context, &job);
    if (job_is_live(&job) || !attempt || !attempt->worker || attempt->cancelled)
        return;
    attempt->cancelled = true;
    if (attempt->sent) {
        JSON_SCOPED json_t *message = json_pack("{ss ss}", "type", "cancel", "job", attempt->job.id);
        (void)worker_send(attempt->worker, message);
        attempt->deadline = clock_seconds() + CANCEL_SECONDS;
    } else {
        leave_worker(scheduler, attempt);
        attempt_requeue(attempt);
    }
}

struct job_activity scheduler_activity(struct scheduler *scheduler, const struct job_record *job) {
    const struct attempt *attempt = find_attempt(scheduler, job->number);
    if (!attempt)
        return (struct job_activity){0, "", "", 0};
    return (struct job_activity){attempt->progress, attempt->message, attempt->log ? attempt->log : "", 0};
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
    return pool_describe(&scheduler->pool);
}

void scheduler_listen(struct scheduler *scheduler, void (*ended)(void *context, const struct job_record *job),
                      void *context) {
    scheduler->ended = ended;
    scheduler->ended_context = context;
}

bool scheduler_is_warm(const struct scheduler *scheduler) {
    for (const struct worker *worker = scheduler->pool.workers; worker; worker = worker->next)
        if (!worker->was_ready)
            return false;
    return true;
}

void scheduler_stop(struct scheduler *scheduler) {
    scheduler->stopping = true;
    for (struct worker *worker = scheduler->pool.workers; worker; worker = worker->next) {
        worker->excused = true;
        worker_retire(worker);
    }
}

bool scheduler_has_stopped(const struct scheduler *scheduler) {
    return scheduler->stopping && !scheduler->pool.workers && !scheduler->attempts;
}

struct scheduler *scheduler_open(struct scope *scope, const struct settings *settings,
                                 const struct storage *storage, const json_t *catalog, struct error *err) {
    struct scheduler *scheduler = SCOPE_NEW(scope, struct scheduler, 1, err);
    if (!scheduler)
        return NULL;
    *scheduler = (struct scheduler){.catalog = catalog,
                                    .pool = {.settings = settings,
                                             .storage = storage,
                                             .listener = {on_worker_heard, on_worker_ended, scheduler}},
                                    .may_dispatch = true};
    if (!pool_open(scope, &scheduler->pool, json_object_get(catalog, "devices"), err))
        return NULL;
    pool_warm(&scheduler->pool, USER_ADMIN);
    return scheduler;
}
