/* An attempt's time on its worker: what the worker says of it, its deadlines, and who is to blame when the
 * worker dies. */
#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "base/size_text.h"
#include "daemon/scheduling.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    CRASHES_MOST = 2,
    /* A kill from outside is no fault of the job's, but a watchdog that kills it each time must not win it a
     * place in the queue for ever. */
    KILLS_MOST = 10,
    LOG_MOST_BYTES = 1 << 20 /* from the worker, in one attempt */
};
/* Then the worker is killed, which leaves the driver time to free the device within 2 s of the cancel. */
static const double CANCEL_SECONDS = 1.25;
static const int64_t ASK_MOST_BYTES = (int64_t)1 << 60;

static int weight_of(const struct worker *worker) {
    return GREATER(__builtin_popcountll(worker->held), 1);
}

/* The lesser of the job's own limit and the server's; 0 for none. */
static double timeout_of(const struct scheduler *scheduler, const struct job_record *job) {
    double servers = scheduler->pool.settings->timeout_seconds;
    return servers > 0 && job->timeout > 0 ? fmin(servers, job->timeout) : fmax(servers, job->timeout);
}

static void send_order(struct scheduler *scheduler, struct attempt *attempt) {
    double timeout = timeout_of(scheduler, &attempt->job);
    pool_share_cores(&scheduler->pool);
    json_put(attempt->order, "host_limit", json_integer(scheduler->pool.host->limit));
    json_put(attempt->order, "spare", json_integer(admission_spare(scheduler, attempt)));
    attempt_send(attempt);
    if (attempt->sent && timeout > 0)
        attempt->deadline = attempt->sent_at + timeout;
}

static void leave_worker(struct scheduler *scheduler, struct attempt *attempt) {
    double seconds = attempt->sent ? (clock_seconds() - attempt->sent_at) * weight_of(attempt->worker) : 0;
    attempt->job.device_seconds += seconds;
    scheduler->counters.device_seconds += seconds;
    account_use(attempt->account, attempt->track, -weight_of(attempt->worker));
    EACH_DEVICE (device, &scheduler->pool)
        if (attempt->sent && (device == attempt->worker->device ||
                              pool_is_held(&scheduler->pool, device, attempt->worker->held)))
            health_note_changed(device);
    pool_free_slot(&scheduler->pool, attempt->worker);
    attempt->worker = NULL;
    scheduler->dispatch_at = 0;
}

void supervision_begin(struct scheduler *scheduler, struct attempt *attempt, struct worker *worker) {
    struct error err;
    attempt->worker = worker;
    pool_take_slot(worker, attempt->job.alone);
    account_use(attempt->account, attempt->track, weight_of(worker));
    admission_shed(scheduler);
    if (!attempt_prepare(attempt, &err)) {
        leave_worker(scheduler, attempt);
        attempt_fail(attempt, &err);
    } else if (worker->state == WORKER_READY) {
        send_order(scheduler, attempt);
    }
}

static void interrupt(struct attempt *attempt) {
    JSON_SCOPED json_t *message = json_pack("{ss ss}", "type", "cancel", "job", attempt->job.id);
    (void)worker_send(attempt->worker, message);
    attempt->ask.bytes = 0;
    attempt->deadline = clock_seconds() + CANCEL_SECONDS;
}

void supervision_cancel(struct scheduler *scheduler, struct attempt *attempt) {
    attempt->cancelled = true;
    if (attempt->worker && !attempt->sent) {
        leave_worker(scheduler, attempt);
        attempt_requeue(attempt);
    } else if (attempt->worker && !attempt->halt) {
        interrupt(attempt);
    }
}

void supervision_halt(struct attempt *attempt, enum halt halt) {
    if (attempt->cancelled || attempt->halt)
        return;
    attempt->halt = halt;
    interrupt(attempt);
}

void supervision_pass_deadline(struct attempt *attempt) {
    if (!attempt->cancelled && !attempt->halt) {
        supervision_halt(attempt, HALT_TIME);
        return;
    }
    log_warning("job %s did not stop in time, so worker %d is replaced", attempt->job.id,
                (int)attempt->worker->process);
    attempt->deadline = INFINITY;
    attempt->worker->excused = true;
    worker_kill(attempt->worker);
}

static void fail_for_time(struct scheduler *scheduler, struct attempt *attempt) {
    double timeout = timeout_of(scheduler, &attempt->job);
    bool own = timeout == attempt->job.timeout;
    struct error cause;
    error_set(&cause, ERROR_TIMEOUT, own ? "run.timeout" : NULL, "The job was stopped after %g s, %s",
              timeout,
              own ? "its \"run.timeout\". Raise that, or give the job less to do."
                  : "the longest that this server lets a job run. Give it less to do.");
    scheduler->counters.jobs_timed_out += !attempt->cancelled;
    attempt_fail(attempt, &cause);
}

static void fail_for_scratch(struct attempt *attempt) {
    struct error cause;
    error_set(
        &cause, ERROR_DISK_QUOTA, NULL,
        "The job was stopped when its outputs and temporary files passed your disk quota of %s. Give it "
        "less to do, or give an archive's files unpacked.",
        size_text(attempt->storage->limits.disk_bytes).text);
    attempt_fail(attempt, &cause);
}

static void fail_halted(struct scheduler *scheduler, struct attempt *attempt) {
    if (attempt->halt == HALT_TIME)
        fail_for_time(scheduler, attempt);
    else
        fail_for_scratch(attempt);
}

static void hear_progress(struct scheduler *scheduler, struct attempt *attempt, const json_t *message) {
    double fraction = json_number_value(json_object_get(message, "fraction"));
    const char *text = json_member_text(message, "message");
    int progress = (int)CLAMP(100 * fraction, 0, 99);
    if (progress == attempt->progress && strncmp(text, attempt->message, sizeof attempt->message - 1) == 0)
        return;
    attempt->progress = progress;
    (void)snprintf(attempt->message, sizeof attempt->message, "%s", text);
    if (attempt->shows_running && !attempt->cancelled)
        scheduler->changed(scheduler->changed_context, &attempt->start.job);
}

static void hear_log(struct attempt *attempt, const json_t *message) {
    if (attempt->log_size >= LOG_MOST_BYTES)
        return;
    attempt_log(attempt, "%s", json_member_text(message, "text"));
    if (attempt->log_size >= LOG_MOST_BYTES)
        attempt_log(attempt, "The log is full; the job's further lines are left out.");
}

/* A job waits where it stands for as long as it has run: starting again would cost it as much. */
static bool hear_reserve(struct scheduler *scheduler, struct attempt *attempt, const json_t *message) {
    enum memory memory = memory_from_name(json_member_text(message, "memory"));
    int64_t bytes = json_integer_value(json_object_get(message, "bytes"));
    if (memory == MEMORY_COUNT || (memory == MEMORY_DEVICE && !attempt->worker->device->is_gpu))
        return false;
    double now = clock_seconds();
    attempt->ask =
        (struct ask){memory, CLAMP(bytes, 1, ASK_MOST_BYTES), now, .until = 2 * now - attempt->sent_at};
    scheduler->dispatch_at = 0;
    return true;
}

/* Whether a failed job is to wait for memory and run again. If not, the cause may have been reworded. */
static bool waits_for_memory(const struct scheduler *scheduler, struct attempt *attempt,
                             const json_t *message, struct error *cause) {
    if (attempt->job.ranks)
        return cause->kind == ERROR_MEMORY && admission_learn_of_ranks(attempt);
    const json_t *figures = json_object_get(message, "lacked"),
                 *free_bytes = json_object_get(message, "free");
    int64_t lacked[MEMORY_COUNT];
    for (enum memory memory = 0; memory < MEMORY_COUNT; memory++)
        lacked[memory] = json_integer_value(json_object_get(figures, memory_name(memory)));
    return (lacked[MEMORY_HOST] > 0 || lacked[MEMORY_DEVICE] > 0) &&
           admission_learn(scheduler, attempt, lacked,
                           free_bytes ? json_integer_value(free_bytes) : INT64_MAX, cause);
}

static void hear_failure(struct scheduler *scheduler, struct attempt *attempt, const json_t *message) {
    struct worker *worker = attempt->worker;
    struct error cause;
    json_to_error(json_object_get(message, "error"), &cause);
    /* A fault reaches every job on the device, and the first to report it need not have caused it. */
    if (cause.kind == ERROR_DEVICE && !worker->has_ranks) {
        worker->problem = cause;
        worker_retire(worker);
        return;
    }
    if (cause.kind == ERROR_CANCELLED && worker->state == WORKER_LEAVING)
        return;
    leave_worker(scheduler, attempt);
    if (attempt->halt)
        fail_halted(scheduler, attempt);
    else if (!attempt->cancelled && waits_for_memory(scheduler, attempt, message, &cause))
        attempt_requeue(attempt);
    else
        attempt_fail(attempt, &cause);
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
        hear_progress(scheduler, attempt, message);
    } else if (strcmp(type, "log") == 0) {
        hear_log(attempt, message);
    } else if (strcmp(type, "failed") == 0) {
        hear_failure(scheduler, attempt, message);
    } else if (strcmp(type, "done") == 0) {
        leave_worker(scheduler, attempt);
        attempt_succeed(attempt, json_find(scheduler_processes(scheduler), "id", attempt->job.process),
                        message);
    } else {
        return strcmp(type, "reserve") == 0 && hear_reserve(scheduler, attempt, message);
    }
    return true;
}

static void on_worker_heard(void *context, struct worker *worker, json_t *message) {
    struct scheduler *scheduler = context;
    const char *type = json_member_text(message, "type");
    if (worker->state == WORKER_STARTING && strcmp(type, "ready") == 0) {
        pool_note_ready(&scheduler->pool, worker);
        EACH_ATTEMPT (attempt, scheduler)
            if (attempt->worker == worker)
                send_order(scheduler, attempt);
        scheduler->dispatch_at = 0;
    } else if (worker->state == WORKER_STARTING && strcmp(type, "broken") == 0) {
        json_to_error(json_object_get(message, "error"), &worker->problem);
        worker_retire(worker);
    } else if (worker->trimming && strcmp(type, "trimmed") == 0) {
        health_note_measured(worker, json_integer_value(json_object_get(message, "free")));
        scheduler->dispatch_at = 0;
    } else if (!hear_about_job(scheduler, worker, type, message) && worker->state != WORKER_LEAVING) {
        log_warning("worker %d sent \"%.40s\" out of turn", (int)worker->process, type);
        worker_kill(worker);
    }
}

/* Jobs that shared the dead worker are all suspects, and each next runs alone, where it can be told apart.
 * False, with the cause, once the job has proved to be the culprit. */
static bool judge(struct job_record *job, const struct worker *worker, bool was_alone, struct error *cause) {
    job->alone = true;
    *(worker->killed_from_outside ? &job->kills : &job->crashes) += was_alone;
    if (job->crashes >= CRASHES_MOST)
        return FAIL(cause, worker->problem.kind, NULL,
                    "The job stopped its worker twice while running alone, so it is not tried again. %s",
                    worker->problem.detail);
    return job->kills < KILLS_MOST ||
           FAIL(
               cause, ERROR_UNAVAILABLE, NULL,
               "Something outside swathd killed the job's worker %d times, so it is not tried again. Ask the "
               "server's administrator why.",
               KILLS_MOST);
}

static void recover(struct scheduler *scheduler, struct attempt *attempt, const struct worker *worker,
                    bool was_alone) {
    bool suspect = attempt->sent && !worker->excused;
    /* A launcher gets no second try, as when one of its ranks dies, unless it never started. */
    bool is_final =
        worker->has_ranks && !worker->excused &&
        (worker->was_ready || health_is_past_hope(&scheduler->pool, scheduler->pool.ranks_failed_at));
    struct error cause = worker->problem;
    if (attempt->halt) {
        fail_halted(scheduler, attempt);
    } else if (is_final || (suspect && !judge(&attempt->job, worker, was_alone, &cause))) {
        attempt_fail(attempt, &cause);
    } else {
        if (attempt->sent && !attempt->cancelled)
            attempt_log(attempt, "%s The job will run again.",
                        suspect ? worker->problem.detail : "The worker was stopped.");
        attempt_requeue(attempt);
    }
}

static void on_worker_ended(void *context, struct worker *worker, struct ending ending) {
    struct scheduler *scheduler = context;
    worker->state = WORKER_LEAVING;
    pool_note_ended(&scheduler->pool, worker, ending);
    int running = 0;
    EACH_ATTEMPT (attempt, scheduler)
        running += attempt->worker == worker && attempt->sent;
    EACH_ATTEMPT (attempt, scheduler)
        if (attempt->worker == worker) {
            leave_worker(scheduler, attempt);
            recover(scheduler, attempt, worker, running == 1);
        }
    scheduler->dispatch_at = 0;
}

struct worker_listener supervision_listener(struct scheduler *scheduler) {
    return (struct worker_listener){on_worker_heard, on_worker_ended, scheduler};
}
