#include "daemon/attempt.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "base/message.h"
#include "base/timestamp.h"
#include "storage/address.h"
#include "storage/disk.h"
#include "storage/results.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COMMIT_RETRY_SECONDS = 1 };

struct attempt *attempt_new(const struct storage *storage, const struct job_record *job,
                            struct attempt_listener listener) {
    struct attempt *attempt = malloc(sizeof *attempt);
    if (attempt)
        *attempt =
            (struct attempt){.job = *job, .storage = storage, .deadline = INFINITY, .listener = listener};
    return attempt;
}

void attempt_free(struct attempt *attempt) {
    json_decref(attempt->order);
    json_decref(attempt->outputs);
    scope_close(&attempt->scope);
    free(attempt->log);
    free(attempt);
}

void attempt_log(struct attempt *attempt, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct timestamp_text now = timestamp_format(timestamp_now());
    size_t room = strlen(now.text) + strlen(text) + sizeof " \n";
    char *log = realloc(attempt->log, attempt->log_size + room);
    if (!log)
        return;
    attempt->log = log;
    attempt->log_size += (size_t)snprintf(log + attempt->log_size, room, "%s %s\n", now.text, text);
}

bool attempt_prepare(struct attempt *attempt, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct job_record *job = &attempt->job;
    const json_t *request = queue_json(attempt->storage->queue, &scope, job->number, DOCUMENT_REQUEST, err);
    if (!request || !address_add_paths(attempt->storage, job->owner, json_object_get(request, "inputs"), err))
        return false;
    const char *save_to = json_string_value(json_object_get(request, "save_to"));
    attempt->save_to = save_to ? scope_printf(&attempt->scope, err, "%s", save_to) : NULL;
    if (save_to && !attempt->save_to)
        return false;
    attempt->scratch =
        storage_make_temporary(&attempt->scope, attempt->storage, job->owner, AREA_SCRATCH, err);
    if (!attempt->scratch)
        return false;
    const json_t *wanted = json_object_get(request, "outputs");
    attempt->order = json_pack(
        "{ss ss ss ss sO so* so*}", "type", "run", "job", job->id, "process", job->process, "scratch",
        attempt->scratch, "inputs", json_object_get(request, "inputs"), "outputs",
        wanted ? json_names(wanted) : NULL, "memory", job->ranks ? NULL : message_memory(attempt->granted));
    return attempt->order ||
           FAIL(err, ERROR_INTERNAL, NULL, "The job could not be put into a message for the worker.");
}

/* Nothing waits for a start to commit: the outcome follows it, and says all that it says. */
static void on_started(void *context) {
    struct attempt *attempt = context;
    attempt->shows_running = attempt->start.applied;
    if (attempt->shows_running && !attempt->cancelled)
        attempt->listener.started(attempt->listener.context, attempt);
}

void attempt_send(struct attempt *attempt) {
    struct job_record *job = &attempt->job;
    const struct device *device = attempt->worker->device;
    attempt->sent = worker_send(attempt->worker, attempt->order);
    if (!attempt->sent)
        return;
    attempt->sent_at = clock_seconds();
    job->started = timestamp_now();
    if (job->ranks) {
        attempt_log(attempt, "Started on %d rank%s.", job->ranks, job->ranks == 1 ? "" : "s");
    } else {
        (void)snprintf(job->device, sizeof job->device, "%s", device->kind);
        attempt_log(attempt, "Started on %s.", device->id);
    }
    attempt->start = (struct change){.kind = CHANGE_START, .job = *job};
    attempt->start.job.status = JOB_RUNNING;
    committer_add(attempt->storage->committer, &attempt->start, on_started, attempt);
}

static void withdraw_results(void *context) {
    const struct attempt *attempt = context;
    struct error err;
    if (!results_withdraw(attempt->storage, &attempt->job, attempt->save_to, &err))
        log_error("job %s: %s", attempt->job.id, err.detail);
}

static void on_over(void *context) {
    struct attempt *attempt = context;
    attempt->listener.over(attempt->listener.context, attempt);
}

static void on_committed(void *context) {
    struct attempt *attempt = context;
    if (attempt->settle.error.kind != ERROR_NONE) {
        log_error("job %s: %s", attempt->job.id, attempt->settle.error.detail);
        attempt->deadline = clock_seconds() + COMMIT_RETRY_SECONDS;
    } else if (!attempt->settle.applied && attempt->job.status == JOB_SUCCESSFUL) {
        loop_offload(&attempt->chore, withdraw_results, on_over, attempt);
    } else {
        on_over(attempt);
    }
}

void attempt_commit(struct attempt *attempt) {
    attempt->deadline = INFINITY;
    committer_add(attempt->storage->committer, &attempt->settle, on_committed, attempt);
}

/* Off the loop: the scratch folder becomes the results, or goes. */
static void settle_files(void *context) {
    struct attempt *attempt = context;
    struct job_record *job = &attempt->settle.job;
    struct delivery delivery = {attempt->scratch, attempt->outputs, attempt->settle.report, attempt->save_to};
    if (job->status == JOB_SUCCESSFUL && !results_publish(attempt->storage, job, &delivery, &job->error))
        job->status = JOB_FAILED;
    if (attempt->scratch)
        (void)disk_remove(attempt->scratch);
}

static void on_files_settled(void *context) {
    struct attempt *attempt = context;
    struct job_record *job = &attempt->settle.job;
    if (attempt->cancelled)
        attempt_log(attempt, "Cancelled.");
    else if (job->status == JOB_SUCCESSFUL)
        attempt_log(attempt, "Finished.");
    else if (job->status == JOB_FAILED)
        attempt_log(attempt, "Failed: %s", job->error.detail);
    if (job->status == JOB_ACCEPTED)
        job->started = 0;
    else
        job->finished = timestamp_now();
    attempt->job = *job;
    attempt->settle.log = attempt->log;
    attempt_commit(attempt);
}

static void end(struct attempt *attempt, enum job_status status) {
    attempt->deadline = INFINITY;
    attempt->settle.kind = CHANGE_SETTLE;
    attempt->settle.job = attempt->job;
    attempt->settle.job.status = status;
    loop_offload(&attempt->chore, settle_files, on_files_settled, attempt);
}

void attempt_fail(struct attempt *attempt, const struct error *cause) {
    attempt->job.error = *cause;
    end(attempt, JOB_FAILED);
}

void attempt_requeue(struct attempt *attempt) {
    end(attempt, JOB_ACCEPTED);
}

/* A worker that has read a hostile file may say anything: only declared outputs, as plain names, are taken.
 */
static bool check_outputs(const json_t *process, json_t *outputs, struct error *err) {
    const char *name;
    const json_t *output;
    json_object_foreach(outputs, name, output) {
        const json_t *declared = json_find(json_object_get(process, "outputs"), "name", name);
        const char *file = json_member_text(output, "file");
        if (!json_find(json_object_get(declared, "media"), NULL, json_member_text(output, "media")) ||
            file[0] == '\0' || file[0] == '.' || strchr(file, '/'))
            return FAIL(err, ERROR_INTERNAL, NULL,
                        "The worker gave an output \"%.60s\" that its process does not declare.", name);
    }
    return true;
}

void attempt_succeed(struct attempt *attempt, const json_t *process, const json_t *done_message) {
    /* The names that it would save under may be another job's by now. */
    if (attempt->cancelled) {
        attempt_requeue(attempt);
        return;
    }
    struct error err = {.kind = ERROR_INTERNAL, .detail = "The worker's results have an unknown form."};
    const json_t *report = json_object_get(done_message, "report");
    attempt->outputs = json_incref(json_object_get(done_message, "outputs"));
    if (json_is_object(report) && json_is_object(attempt->outputs) &&
        check_outputs(process, attempt->outputs, &err)) {
        attempt->settle.outputs = json_write(&attempt->scope, attempt->outputs, &err);
        attempt->settle.report = json_write(&attempt->scope, report, &err);
    }
    if (attempt->settle.outputs && attempt->settle.report)
        end(attempt, JOB_SUCCESSFUL);
    else
        attempt_fail(attempt, &err);
}
