/* POST /processes/ID/execution: commit the job, then answer at once or wait for its end. */
#include "api/pipeline.h"
#include "api/reply.h"
#include "api/routes.h"

#include <poll.h>
#include <string.h>

/* Resumes the waiting requests that `is_due` picks. */
static void release(struct api *api, bool (*is_due)(const struct request *, int64_t), int64_t number) {
    for (struct request **link = &api->waiting; *link;) {
        struct request *request = *link;
        if (is_due(request, number)) {
            *link = request->next_waiting;
            api->waiting_count--;
            request_resume(request);
        } else {
            link = &request->next_waiting;
        }
    }
}

static bool waits_for(const struct request *request, int64_t number) {
    return request->api->stopping || request->job.number == number;
}

/* libmicrohttpd does not watch a suspended connection. */
static bool has_left(const struct request *request, int64_t unused) {
    (void)unused;
    int socket = MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    return poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, 0) > 0;
}

void execution_note_ended(void *api, int64_t number) {
    release(api, waits_for, number);
}

void execution_release_all(struct api *api) {
    release(api, waits_for, 0);
}

static bool reply_accepted(struct request *request, struct error *err) {
    return reply_json_as(request, MHD_HTTP_CREATED, MEDIA_JSON, jobs_describe(request, &request->job), err) &&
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
    if (job_is_live(&request->job))
        return FAIL(err, ERROR_UNAVAILABLE, NULL,
                    "The server cannot keep this request waiting. The job is kept and will run: follow it at "
                    "/jobs/%s.",
                    submitted->id);
    return results_reply(request, err);
}

static void join_waiting(struct request *request) {
    request->next_waiting = request->api->waiting;
    request->api->waiting = request;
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
        join_waiting(request);
        return;
    }
    api->waiting_count -= waits;
    request_resume(request);
}

static enum MHD_Result find_preference(void *found, enum MHD_ValueKind kind, const char *name,
                                       const char *value) {
    (void)kind;
    *(bool *)found |= strcasecmp(name, "Prefer") == 0 && value && strcasestr(value, "respond-async");
    return MHD_YES;
}

/* Waiting requests hold connections, so some are always kept for everything else. */
static bool make_room_to_wait(struct api *api, struct error *err) {
    if (api->waiting_count >= api->waiting_most)
        release(api, has_left, 0);
    return api->waiting_count < api->waiting_most ||
           FAIL(err, ERROR_UNAVAILABLE, NULL,
                "%d requests are already waiting, so this job was not accepted. Send it with \"Prefer: "
                "respond-async\".",
                api->waiting_count);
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
    bool asynchronous = false, repeated = request->pipeline->submission.repeated;
    (void)MHD_get_connection_values(request->connection, MHD_HEADER_KIND, find_preference, &asynchronous);
    handler *next = asynchronous ? reply_accepted : reply_ended;
    request->job = request->pipeline->submission.job;
    if (repeated && (asynchronous || !job_is_live(&request->job)))
        return next(request, err);
    if ((!asynchronous && !make_room_to_wait(request->api, err)) || (!repeated && !commit(request, err)))
        return false;
    request->api->waiting_count += !asynchronous;
    request_suspend(request, next);
    if (repeated)
        join_waiting(request);
    return true;
}
