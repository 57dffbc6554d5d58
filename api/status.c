#include "api/status.h"

#include "api/reply.h"
#include "base/common.h"
#include "base/timestamp.h"
#include "storage/users.h"

#include <stdio.h>

enum { LINK_BYTES = 512 }; /* more than the longest Host and a job's path take */

static void write_moment(struct json_writer *out, const char *name, int64_t moment) {
    if (moment)
        json_write_text(out, name, timestamp_format(moment).text);
}

static void write_link(struct json_writer *out, const struct request *request, const struct job_record *job,
                       const char *tail, const char *relation, const char *media) {
    char url[LINK_BYTES];
    (void)snprintf(url, sizeof url, "%s/jobs/%s%s", request->base, job->id, tail);
    json_write_open(out, NULL, "{");
    json_write_text(out, "href", url);
    json_write_text(out, "rel", relation);
    json_write_text(out, "type", media);
    json_write_close(out, "}");
}

static void write_links(struct json_writer *out, const struct request *request,
                        const struct job_record *job) {
    json_write_open(out, "links", "[");
    write_link(out, request, job, "", "self", MEDIA_JSON);
    if (job->status == JOB_SUCCESSFUL)
        write_link(out, request, job, "/results", OGC_RELATION("results"), NULL);
    if (job->status == JOB_FAILED)
        write_link(out, request, job, "/results", OGC_RELATION("exceptions"), MEDIA_PROBLEM);
    write_link(out, request, job, "/log", "log", "text/plain");
    json_write_close(out, "]");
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

static void write_activity(struct json_writer *out, const struct api *api, const struct job_record *job) {
    struct job_activity activity = {job->status == JOB_SUCCESSFUL ? 100 : 0, job->error.detail, "", 0};
    struct reason reason = {""};
    if (job_is_live(job))
        activity = scheduler_activity(api->scheduler, job);
    if (job->blocked &&
        queue_each_need(api->storage->queue, job->number, name_unfinished, &reason, &(struct error){0}))
        activity.message = reason.text;
    json_write_integer(out, "progress", activity.progress);
    if (activity.message[0])
        json_write_value(out, "message", json_text(activity.message));
    if (activity.position)
        json_write_integer(out, "position", activity.position);
    if (activity.message[0] && job->status == JOB_ACCEPTED)
        json_write_value(out, "waiting", json_text(activity.message));
}

/* `id`, `processingEntityType` and `exception` are the names of the standard's 2.0 draft. */
void status_write(struct json_writer *out, const struct request *request, const struct job_record *job) {
    const struct storage *storage = request->api->storage;
    int64_t lifetime = (int64_t)storage->limits.expiry_seconds * TIMESTAMP_SECOND;
    json_write_open(out, NULL, "{");
    json_write_text(out, "jobID", job->id);
    json_write_text(out, "id", job->id);
    json_write_text(out, "type", "process");
    json_write_text(out, "processingEntityType", "ogc-api-processes");
    json_write_text(out, "processID", job->process);
    json_write_text(out, "status", job_status_name(job->status));
    write_activity(out, request->api, job);
    json_write_text(out, "device", job->device);
    json_write_text(out, "owner", users_get(storage, job->owner)->name);
    json_write_integer(out, "priority", job->priority);
    json_write_text(out, "label", job->label[0] ? job->label : NULL);
    json_write_text(out, "partOf", job->root[0] ? job->root : NULL);
    write_moment(out, "created", job->created);
    write_moment(out, "started", job->started);
    write_moment(out, "finished", job->finished);
    write_moment(out, "updated", GREATER(job->created, GREATER(job->started, job->finished)));
    write_moment(out, "expires", lifetime && job->finished ? job->finished + lifetime : 0);
    if (job->status == JOB_FAILED)
        json_write_value(out, "exception", problem_new(&job->error, NULL));
    write_links(out, request, job);
    json_write_close(out, "}");
}

char *status_text(struct scope *scope, const struct request *request, const struct job_record *job,
                  struct error *err) {
    struct json_writer out = {0};
    status_write(&out, request, job);
    return json_write_finish(scope, &out, err);
}

bool status_reply(struct request *request, unsigned status, struct error *err) {
    return reply_written(request, status, MEDIA_JSON,
                         status_text(&request->scope, request, &request->job, err), err);
}
