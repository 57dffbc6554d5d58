/* One job: its status, its log and its dismissal. */
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"
#include "base/timestamp.h"

#include <string.h>

bool jobs_find(struct request *request, const char *id, struct error *err) {
    if (queue_find(request->api->storage->queue, request->user, id, &request->job, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND)
        request->exception = "no-such-job";
    return false;
}

static json_t *moment(int64_t time) {
    return time ? json_string_nocheck(timestamp_format(time).text) : NULL;
}

static json_t *job_link(const struct request *request, const struct job_record *job, const char *tail,
                        const char *relation, const char *media) {
    return json_pack("{ss+++ ss ss*}", "href", request->base, "/jobs/", job->id, tail, "rel", relation,
                     "type", media);
}

static json_t *job_links(const struct request *request, const struct job_record *job) {
    json_t *outcome = NULL;
    if (job->status == JOB_SUCCESSFUL)
        outcome = job_link(request, job, "/results", OGC_RELATION("results"), NULL);
    else if (job->status == JOB_FAILED)
        outcome = job_link(request, job, "/results", OGC_RELATION("exceptions"), MEDIA_PROBLEM);
    return json_pack("[o o* o]", job_link(request, job, "", "self", MEDIA_JSON), outcome,
                     job_link(request, job, "/log", "log", "text/plain"));
}

/* `id`, `processingEntityType` and `exception` are the names of the standard's 2.0 draft. */
json_t *jobs_describe(struct request *request, const struct job_record *job) {
    struct job_activity activity = {job->status == JOB_SUCCESSFUL ? 100 : 0, job->error.detail, "", 0};
    if (job_is_live(job))
        activity = scheduler_activity(request->api->scheduler, job);
    /* clang-format off */
    return json_pack("{ss ss ss ss ss ss si so* so* ss* ss si ss* so so* so* so so* so}",
                     "jobID", job->id,
                     "id", job->id,
                     "type", "process",
                     "processingEntityType", "ogc-api-processes",
                     "processID", job->process,
                     "status", job_status_name(job->status),
                     "progress", activity.progress,
                     "message", activity.message[0] ? json_text(activity.message) : NULL,
                     "position", activity.position ? json_integer(activity.position) : NULL,
                     "waiting", activity.position ? activity.message : NULL,
                     "device", job->device,
                     "priority", job->priority,
                     "label", job->label[0] ? job->label : NULL,
                     "created", moment(job->created),
                     "started", moment(job->started),
                     "finished", moment(job->finished),
                     "updated", moment(GREATER(job->created, GREATER(job->started, job->finished))),
                     "exception", job->status == JOB_FAILED ? problem_new(&job->error, NULL) : NULL,
                     "links", job_links(request, job));
    /* clang-format on */
}

static bool reply_status(struct request *request, struct error *err) {
    return reply_json(request, jobs_describe(request, &request->job), err);
}

bool jobs_get(struct request *request, struct error *err) {
    return jobs_find(request, request->names[0], err) && reply_status(request, err);
}

bool jobs_get_log(struct request *request, struct error *err) {
    if (!jobs_find(request, request->names[0], err))
        return false;
    const char *stored =
        queue_text(request->api->storage->queue, &request->scope, request->job.number, DOCUMENT_LOG, err);
    if (!stored)
        return false;
    /* An attempt stays in memory for a moment after its lines are committed. */
    const char *recent = scheduler_activity(request->api->scheduler, &request->job).log;
    size_t stored_size = strlen(stored), recent_size = strlen(recent);
    bool committed = recent_size <= stored_size && strcmp(stored + stored_size - recent_size, recent) == 0;
    const char *log = committed ? stored : scope_printf(&request->scope, err, "%s%s", stored, recent);
    return log && reply_text(request, MHD_HTTP_OK, MEDIA_TEXT, log, err);
}

/* A dismissal commits first, then the files go, and then an ended job's record. A crash between two of these
 * leaves a dismissed job, whose files go at the next start. */

static void on_removed(void *context) {
    struct request *request = context;
    request->error = request->change.error;
    request_resume(request);
}

static void remove_results(void *context) {
    struct request *request = context;
    struct error err;
    if (!storage_remove_results(request->api->storage, &request->job, &err))
        request->error = err;
}

static void on_results_removed(void *context) {
    struct request *request = context;
    bool was_live = job_is_live(&request->job);
    request->job = request->change.job;
    if (was_live || request->error.kind != ERROR_NONE) {
        request_resume(request);
        return;
    }
    request->change.kind = CHANGE_REMOVE;
    committer_add(request->api->storage->committer, &request->change, on_removed, request);
}

static void on_dismissed(void *context) {
    struct request *request = context;
    if (request->change.error.kind != ERROR_NONE) {
        on_removed(request);
        return;
    }
    loop_offload(&request->chore, remove_results, on_results_removed, request);
}

bool jobs_delete(struct request *request, struct error *err) {
    if (!jobs_find(request, request->names[0], err))
        return false;
    request->change = (struct change){.kind = CHANGE_DISMISS, .job = request->job};
    request->change.job.status = JOB_DISMISSED;
    request->change.job.error = (struct error){0};
    if (job_is_live(&request->job))
        request->change.job.finished = timestamp_now();
    request_suspend(request, reply_status);
    committer_add(request->api->storage->committer, &request->change, on_dismissed, request);
    return true;
}
