/* One job: its status, its log and its dismissal. */
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"
#include "base/timestamp.h"
#include "storage/dismissal.h"
#include "storage/users.h"

#include <stdio.h>
#include <string.h>

bool jobs_find(struct request *request, const char *id, struct error *err) {
    int64_t owner = request->user == USER_ADMIN ? OWNER_ANY : request->user;
    if (queue_find(request->api->storage->queue, owner, id, &request->job, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND)
        request->exception = "no-such-job";
    return false;
}

json_t *jobs_moment(int64_t time) {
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

struct reason {
    char text[160];
};

static void name_unfinished(void *context, const struct job_record *need) {
    struct reason *reason = context;
    if (job_is_live(need) && !reason->text[0])
        (void)snprintf(reason->text, sizeof reason->text, "Waiting for the output of %s (job %s).",
                       need->process, need->id);
}

/* `id`, `processingEntityType` and `exception` are the names of the standard's 2.0 draft. */
json_t *jobs_describe(struct request *request, const struct job_record *job) {
    const struct storage *storage = request->api->storage;
    struct job_activity activity = {job->status == JOB_SUCCESSFUL ? 100 : 0, job->error.detail, "", 0};
    struct reason reason = {""};
    if (job_is_live(job))
        activity = scheduler_activity(request->api->scheduler, job);
    if (job->blocked &&
        queue_each_need(storage->queue, job->number, name_unfinished, &reason, &(struct error){0}))
        activity.message = reason.text;
    bool waits = job->status == JOB_ACCEPTED && activity.message[0];
    int64_t lifetime = (int64_t)storage->limits.expiry_seconds * TIMESTAMP_SECOND;
    /* clang-format off */
    return json_pack("{ss ss ss ss ss ss si so* so* so* ss ss si ss* ss* so so* so* so so* so* so}",
                     "jobID", job->id,
                     "id", job->id,
                     "type", "process",
                     "processingEntityType", "ogc-api-processes",
                     "processID", job->process,
                     "status", job_status_name(job->status),
                     "progress", activity.progress,
                     "message", activity.message[0] ? json_text(activity.message) : NULL,
                     "position", activity.position ? json_integer(activity.position) : NULL,
                     "waiting", waits ? json_text(activity.message) : NULL,
                     "device", job->device,
                     "owner", users_get(storage, job->owner)->name,
                     "priority", job->priority,
                     "label", job->label[0] ? job->label : NULL,
                     "partOf", job->root[0] ? job->root : NULL,
                     "created", jobs_moment(job->created),
                     "started", jobs_moment(job->started),
                     "finished", jobs_moment(job->finished),
                     "updated", jobs_moment(GREATER(job->created, GREATER(job->started, job->finished))),
                     "expires", jobs_moment(lifetime && job->finished ? job->finished + lifetime : 0),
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

static void on_dismissed(void *context) {
    struct request *request = context;
    request->error = ((const struct dismissal *)request->state)->error;
    request_resume(request);
}

bool jobs_dismiss(struct request *request, const struct dismissal *choice, handler *next, struct error *err) {
    struct dismissal *dismissal = SCOPE_NEW(&request->scope, struct dismissal, 1, err);
    if (!dismissal)
        return false;
    *dismissal = *choice;
    dismissal->storage = request->api->storage;
    request->state = dismissal;
    request_suspend(request, next);
    dismissal_start(dismissal, on_dismissed, request);
    return true;
}

static bool reply_dismissed(struct request *request, struct error *err) {
    struct job_record *job = &request->job, now;
    if (!queue_get(request->api->storage->queue, job->number, &now, err))
        return false;
    if (now.number)
        *job = now;
    job->status = JOB_DISMISSED;
    job->error = (struct error){0};
    return reply_status(request, err);
}

bool jobs_delete(struct request *request, struct error *err) {
    bool only_live = false;
    if (!request_query_flag(request, "live", &only_live, err) || !jobs_find(request, request->names[0], err))
        return false;
    if (only_live && !job_is_live(&request->job))
        return reply_status(request, err);
    return jobs_dismiss(request, &(struct dismissal){.job = &request->job}, reply_dismissed, err);
}
