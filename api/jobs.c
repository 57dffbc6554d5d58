/* One job: its status, its log and its dismissal. */
#include "api/reply.h"
#include "api/routes.h"
#include "api/status.h"
#include "storage/dismissal.h"

#include <string.h>

bool jobs_find(struct request *request, const char *id, struct error *err) {
    int64_t owner = request->user == USER_ADMIN ? OWNER_ANY : request->user;
    if (queue_find(request->api->storage->queue, owner, id, &request->job, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND)
        request->exception = "no-such-job";
    return false;
}

static bool reply_status(struct request *request, struct error *err) {
    return status_reply(request, MHD_HTTP_OK, err);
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
