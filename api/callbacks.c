#include "api/callbacks.h"

#include "api/errands.h"
#include "api/inputs.h"
#include "api/outbound.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/status.h"
#include "base/common.h"
#include "base/log.h"
#include "base/timestamp.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { AT_ONCE_EACH = 4, REPLY_SECONDS = 10, PROGRESS_SECONDS = 1 };
static const int retry_seconds[] = {1, 5, 30, 120, 600, 3600};

struct callbacks {
    struct api *api;
    struct errands *endings, *progress;
};

struct callback {
    struct request request; /* with no connection: it stands for the one that subscribed */
    struct errand *errand;
    struct outbound outbound;
    struct change change;
    const char *fields[3];
};

bool callbacks_subscribe(struct request *request, const json_t *subscriber, json_t *order,
                         struct job_record *job, struct error *err) {
    if (!subscriber)
        return true;
    if (!json_is_object(subscriber))
        return FAIL(err, ERROR_INPUT, "subscriber",
                    "\"subscriber\" must be an object, such as {\"successUri\": \"https://...\"}.");
    JSON_SCOPED json_t *known = json_pack("[sss]", "successUri", "inProgressUri", "failedUri");
    JSON_SCOPED json_t *kept = json_pack("{ss}", "base", request->base);
    const char *name;
    json_t *url;
    json_object_foreach((json_t *)subscriber, name, url) {
        char field[sizeof err->field];
        (void)snprintf(field, sizeof field, "subscriber.%s", name);
        if (json_is_null(url))
            continue;
        if (!json_find(known, NULL, name))
            return FAIL(err, ERROR_INPUT, field, "\"subscriber\" has no member \"%.60s\". %s", name,
                        inputs_hint(known, NULL, name).text);
        if (!outbound_check(&request->api->options, json_member_text(subscriber, name), field, err))
            return false;
        json_put(kept, name, json_incref(url));
        job->subscribed = true;
    }
    if (job->subscribed)
        json_put(order, "subscriber", json_incref(kept));
    return true;
}

static void release(void *context) {
    struct callback *callback = context;
    callback->request.api->chores--;
    scope_close(&callback->request.scope);
    free(callback);
}

static bool clear_debt(struct database *database, struct change *change, struct error *err) {
    struct database_value number = INTEGER(change->job.number);
    return DATABASE_RUN(database, err, "UPDATE jobs SET subscribed = 0 WHERE number = ?1", number) &&
           (!change->log || DATABASE_RUN(database, err, "UPDATE documents SET log = log || ?2 WHERE job = ?1",
                                         number, TEXT(change->log)));
}

/* The last callback is delivered, not wanted, or given up for the request's error. */
static void conclude(struct callback *callback) {
    struct request *request = &callback->request;
    struct error ignored;
    callback->change = (struct change){.kind = CHANGE_OTHER, .job = request->job, .apply = clear_debt};
    if (request->error.kind != ERROR_NONE) {
        log_warning("job=%s: its callback is given up: %s", request->job.id, request->error.detail);
        request->api->metrics.callbacks_abandoned++;
        callback->change.log =
            scope_printf(&request->scope, &ignored, "%s The callback was not delivered. %s\n",
                         timestamp_format(timestamp_now()).text, request->error.detail);
    }
    committer_add(request->api->storage->committer, &callback->change, release, callback);
}

static void on_sent(void *context) {
    struct callback *callback = context;
    struct request *request = &callback->request;
    struct errand *errand = callback->errand;
    bool failed = request->error.kind != ERROR_NONE, last = !job_is_live(&request->job);
    request->api->metrics.callbacks_delivered += !failed && callback->outbound.url;
    if (last && failed && callback->outbound.may_recover && errand->tries < COUNT_OF(retry_seconds)) {
        errand_postpone(errand, retry_seconds[errand->tries++]);
        release(callback);
        return;
    }
    errand_finish(errand);
    if (last && request->error.kind != ERROR_CANCELLED)
        conclude(callback);
    else
        release(callback);
}

static void send_callback(void *context) {
    struct callback *callback = context;
    struct error err;
    if (!outbound_perform(&callback->outbound, &err))
        callback->request.error = err;
}

static const char *make_body(struct request *request, struct error *err) {
    const struct job_record *job = &request->job;
    if (job_is_live(job))
        return status_text(&request->scope, request, job, err);
    if (job->status == JOB_SUCCESSFUL)
        return results_document(request, err);
    struct error problem = job->error;
    if (job->status == JOB_DISMISSED)
        error_set(&problem, ERROR_CANCELLED, NULL, "Job %s was dismissed.", job->id);
    const json_t *body = json_keep(&request->scope, problem_new(&problem, NULL), err);
    return body ? json_write(&request->scope, body, err) : NULL;
}

/* Leaves the address NULL when the subscriber gave none for this status. */
static bool prepare(struct callback *callback, struct error *err) {
    struct request *request = &callback->request;
    struct scope *scope = &request->scope;
    const struct job_record *job = &request->job;
    const json_t *order = queue_json(request->api->storage->queue, scope, job->number, DOCUMENT_REQUEST, err);
    const json_t *subscriber = json_object_get(order, "subscriber");
    bool failed = job->status == JOB_FAILED || job->status == JOB_DISMISSED;
    const char *member = failed ? "failedUri" : job_is_live(job) ? "inProgressUri" : "successUri";
    callback->outbound.url = json_string_value(json_object_get(subscriber, member));
    /* Deleting a job dismisses it first, and that is no failure of one that has succeeded. */
    const char *report = job->status == JOB_DISMISSED ? queue_text(request->api->storage->queue, scope,
                                                                   job->number, DOCUMENT_REPORT, err)
                                                      : "";
    if (!report || *report)
        callback->outbound.url = NULL;
    if (!callback->outbound.url)
        return order;
    request->base = json_member_text(subscriber, "base");
    callback->outbound.body = make_body(request, err);
    callback->fields[0] = "Content-Type: " MEDIA_JSON;
    callback->fields[1] = scope_printf(scope, err, "Link: <%s/jobs/%s>; rel=monitor", request->base, job->id);
    return callback->outbound.body && callback->fields[1];
}

/* A job's callbacks go one at a time, so that they arrive in order. */
static bool is_on_its_way(const struct callbacks *callbacks, const struct errand *errand) {
    const struct errand *first = errands_find_started(callbacks->progress, errand->number);
    return first && first != errand;
}

static void start(void *context, struct errand *errand) {
    const struct callbacks *callbacks = context;
    struct api *api = callbacks->api;
    struct job_record job;
    struct error err;
    bool known =
        !is_on_its_way(callbacks, errand) && queue_get(api->storage->queue, errand->number, &job, &err);
    if (known && (!job.subscribed || (errand->all == callbacks->progress && job.status != JOB_RUNNING))) {
        errand_finish(errand);
        return;
    }
    struct callback *callback = known ? malloc(sizeof *callback) : NULL;
    if (!callback) {
        errand_postpone(errand, 1);
        return;
    }
    *callback = (struct callback){
        .request = {.api = api, .user = job.owner, .job = job},
        .errand = errand,
        .outbound = {.options = &api->options, .seconds = REPLY_SECONDS, .fields = callback->fields}};
    errand->state = callback;
    api->chores++;
    if (!prepare(callback, &err))
        callback->request.error = err;
    if (callback->request.error.kind == ERROR_NONE && callback->outbound.url)
        loop_offload(&callback->request.chore, send_callback, on_sent, callback);
    else
        on_sent(callback);
}

void callbacks_note(struct callbacks *callbacks, const struct job_record *job) {
    if (!job->subscribed || job->status == JOB_ACCEPTED)
        return;
    if (job->status != JOB_RUNNING) {
        errands_add(callbacks->endings, job->owner, job->number, 0);
    } else if (!errands_hold(callbacks->progress, job->number)) {
        bool fresh = scheduler_activity(callbacks->api->scheduler, job).progress == 0;
        errands_add(callbacks->progress, job->owner, job->number, fresh ? 0 : PROGRESS_SECONDS);
    }
}

static double turn(const struct api *api, struct errands *errands) {
    if (!api->stopping)
        return errands_turn(errands);
    for (const struct errand *errand = NULL; (errand = errands_next_started(errands, errand));)
        ((struct callback *)errand->state)->outbound.cancelled = true;
    return INFINITY;
}

double callbacks_turn(struct callbacks *callbacks) {
    double endings_next = turn(callbacks->api, callbacks->endings);
    return fmin(endings_next, turn(callbacks->api, callbacks->progress));
}

struct callbacks *callbacks_open(struct scope *scope, struct api *api, struct error *err) {
    struct callbacks *callbacks = SCOPE_NEW(scope, struct callbacks, 1, err);
    if (!callbacks)
        return NULL;
    *callbacks = (struct callbacks){api, errands_open(scope, AT_ONCE_EACH, start, callbacks, err),
                                    errands_open(scope, AT_ONCE_EACH, start, callbacks, err)};
    if (!callbacks->endings || !callbacks->progress)
        return NULL;
    STATEMENT_IN_USE sqlite3_stmt *rows = DATABASE_QUERY(
        api->storage->queue->database, err,
        "SELECT owner, number FROM jobs WHERE subscribed AND status NOT IN ('accepted', 'running')");
    enum step step;
    while ((step = database_step(rows, err)) == STEP_ROW)
        errands_add(callbacks->endings, sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1), 0);
    return step == STEP_DONE ? callbacks : NULL;
}
