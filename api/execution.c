/* POST /processes/ID/execution: commit the job, then answer at once or wait for its end. */
#include "api/pipeline.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/status.h"
#include "api/waiting.h"

#include <math.h>

static bool reply_accepted(struct request *request, struct error *err) {
    return status_reply(request, MHD_HTTP_CREATED, err) &&
           reply_header(request, err, MHD_HTTP_HEADER_LOCATION, "%s/jobs/%s", request->base,
                        request->job.id) &&
           reply_header(request, err, "Preference-Applied", "respond-async");
}

static bool reply_ended(struct request *request, struct error *err) {
    const struct job_record *submitted = &request->pipeline->submission.job;
    if (!reply_header(request, err, MHD_HTTP_HEADER_LINK, "<%s/jobs/%s>; rel=monitor", request->base,
                      submitted->id) ||
        !jobs_find(request, submitted->id, err))
        return false;
    double seconds = request->waiter.seconds;
    if (job_is_live(&request->job) && isfinite(seconds))
        return reply_accepted(request, err);
    if (job_is_live(&request->job))
        return FAIL(err, ERROR_UNAVAILABLE, NULL,
                    "The server cannot keep this request waiting. The job is kept and will run: follow it at "
                    "/jobs/%s.",
                    submitted->id);
    return (isinf(seconds) || reply_header(request, err, "Preference-Applied", "wait=%.0f", seconds)) &&
           results_reply(request, err);
}

static void on_committed(void *context) {
    struct request *request = context;
    struct api *api = request->api;
    const struct submission *submission = &request->pipeline->submission;
    bool waits = request->next == reply_ended;
    scheduler_note_admitted(api->scheduler, request->user, submission->count);
    request->job = submission->job;
    request->error = submission->error;
    /* The same commit may have ended the job, through one that it needs. */
    if (request->error.kind == ERROR_NONE && waits)
        (void)queue_get(api->storage->queue, submission->job.number, &request->job, &request->error);
    if (!request->job.number)
        request->job = submission->job;
    else if (waits && request->error.kind == ERROR_NONE && job_is_live(&request->job) && !api->stopping) {
        waiting_begin(request);
        return;
    }
    request_resume(request);
}

static bool commit(struct request *request, struct error *err) {
    struct submission *submission = &request->pipeline->submission;
    if (!scheduler_admit(request->api->scheduler, request->user, submission->count, err))
        return false;
    if (submission_commit(submission, on_committed, request, err))
        return true;
    scheduler_note_admitted(request->api->scheduler, request->user, submission->count);
    return false;
}

bool execution_post(struct request *request, struct error *err) {
    const json_t *process = discovery_find_process(request, err);
    if (!process || !pipeline_read(request, process, err))
        return false;
    bool repeated = request->pipeline->submission.repeated;
    double seconds = request->waiter.seconds = waiting_preferred_seconds(request);
    request->job = request->pipeline->submission.job;
    if (repeated && seconds > 0 && !job_is_live(&request->job))
        return reply_ended(request, err);
    /* A client that names a time can do without waiting. */
    bool waits = seconds > 0 && waiting_admit(request, err);
    if (!waits && isinf(seconds))
        return false;
    if (repeated && !waits)
        return reply_accepted(request, err);
    if (!repeated && !commit(request, err))
        return false;
    request_suspend(request, waits ? reply_ended : reply_accepted);
    if (repeated)
        waiting_begin(request);
    return true;
}
