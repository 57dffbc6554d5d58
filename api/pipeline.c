#include "api/pipeline.h"

#include "api/inputs.h"
#include "api/order.h"
#include "base/timestamp.h"
#include "storage/address.h"
#include "storage/results.h"
#include "storage/users.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_LONGEST = 255 };

struct level {
    struct job_record job;
    const char *device;
    int depth;
};

static const json_t *find_process(const struct request *request, const char *id) {
    return json_find(scheduler_processes(request->api->scheduler), "id", id);
}

/* A step runs as the job that needs it does, unless its own "run" says otherwise. */
static struct level next_level(const struct request *request, const char *process, const char *kind) {
    const struct level *outer = request->pipeline->level;
    struct level level = {job_record_new(request->user, process, kind), "auto", 0};
    if (!outer)
        return level;
    level.device = outer->device;
    level.depth = outer->depth + 1;
    level.job.priority = outer->job.priority;
    level.job.timeout = outer->job.timeout;
    memcpy(level.job.label, outer->job.label, sizeof level.job.label);
    memcpy(level.job.root, outer->depth ? outer->job.root : outer->job.id, sizeof level.job.root);
    return level;
}

static bool is_wanted(const json_t *order, const char *output) {
    const json_t *wanted = json_object_get(order, "outputs");
    return !wanted || json_object_get(wanted, output);
}

/* Every address that the job may save under. */
static bool list_saved(struct request *request, const json_t *process, const json_t *order, json_t *saved,
                       struct error *err) {
    const char *save_to = json_string_value(json_object_get(order, "save_to"));
    const json_t *outputs = json_object_get(process, "outputs");
    for (size_t i = 0; save_to && i < json_array_size(outputs); i++) {
        const char *name = json_member_text(json_array_get(outputs, i), "name");
        const json_t *media = json_object_get(json_array_get(outputs, i), "media");
        bool made = is_wanted(order, name) || strcmp(name, "report") == 0;
        for (size_t j = 0; made && j < json_array_size(media); j++) {
            const char *address = results_saved_address(&request->scope, save_to, name,
                                                        json_string_value(json_array_get(media, j)), err);
            if (!address)
                return false;
            (void)json_array_append_new(saved, json_string(address));
        }
    }
    return true;
}

static const char *add(struct request *request, struct job_record *job, const json_t *order,
                       const json_t *saved, struct error *err) {
    struct submission *submission = &request->pipeline->submission;
    if (submission->count == PIPELINE_MOST_JOBS)
        return FAIL_NULL(err, ERROR_TOO_LARGE, "inputs",
                         "One request may make at most %d jobs. Send it in parts.", PIPELINE_MOST_JOBS);
    job->created = timestamp_now(); /* after its steps' */
    return submission_add(submission, job, order, saved, err);
}

const char *pipeline_add_step(struct request *request, const char *process, const char *kind,
                              const json_t *order, struct error *err) {
    struct level level = next_level(request, process, kind);
    return add(request, &level.job, order, NULL, err);
}

static const char *read_job(struct request *request, const json_t *process, const json_t *body,
                            struct error *err) {
    struct pipeline *pipeline = request->pipeline;
    const struct level *outer = pipeline->level;
    struct level level = next_level(request, json_member_text(process, "id"), "");
    if (level.depth > PIPELINE_MOST_DEPTH)
        return FAIL_NULL(
            err, ERROR_TOO_LARGE, NULL,
            "Processes may nest %d deep. Submit the inner ones first, and give their outputs' addresses.",
            PIPELINE_MOST_DEPTH);
    pipeline->level = &level;
    JSON_SCOPED json_t *order = order_read(request, process, body, &level.job, &level.device, err);
    JSON_SCOPED json_t *saved = json_array();
    pipeline->level = outer;
    return order && list_saved(request, process, order, saved, err)
               ? add(request, &level.job, order, saved, err)
               : NULL;
}

/* A process is named by its id or by its address. */
static const json_t *read_process(struct request *request, const char *field, const json_t *value,
                                  struct error *err) {
    const char *text = inputs_own_path(request, json_member_text(value, "process")), prefix[] = "/processes/";
    char id[JOB_PROCESS_SIZE];
    (void)snprintf(id, sizeof id, "%s",
                   strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text);
    const json_t *process = find_process(request, id);
    if (process)
        return process;
    if (strstr(text, "://"))
        return FAIL_NULL(err, ERROR_INPUT, field,
                         "%.200s is not on this server, which runs only its own processes.", text);
    return FAIL_NULL(err, ERROR_INPUT, field, "There is no process \"%s\". %s", id,
                     inputs_hint(scheduler_processes(request->api->scheduler), "id", id).text);
}

/* The first file that the step asks for. If it names none, the model where one is wanted, and otherwise the
 * first that its process lists. */
static const char *passed_output(const json_t *process, const char *field, const json_t *value) {
    json_t *wanted = json_object_get(value, "outputs");
    if (!json_object_size(wanted) && strcmp(field, "model") == 0 &&
        json_find(json_object_get(process, "outputs"), "name", field))
        return field;
    const char *name = json_member_text(json_array_get(json_object_get(process, "outputs"), 0), "name");
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at)) {
        name = json_object_iter_key(at);
        if (strcmp(name, "report") != 0)
            break;
    }
    return name;
}

static bool refuse_report(const char *field, struct error *err) {
    return FAIL(err, ERROR_INPUT, field,
                "A report is not a file, so \"%s\" cannot take it. Name another output.", field);
}

/* The field becomes the way to it from the outermost job, as in "image.components". */
static void blame_step(struct pipeline *pipeline, const char *field, const json_t *process,
                       struct error *err) {
    char way[2 * sizeof err->field];
    (void)snprintf(way, sizeof way, "%s%s%s", field, err->field[0] ? "." : "", err->field);
    if (pipeline->blamed)
        error_set(err, err->kind, way, "%s", err->detail);
    else
        error_set(err, err->kind, way, "In the nested %s: %s", json_member_text(process, "id"), err->detail);
    pipeline->blamed = true;
}

const char *pipeline_nest(struct request *request, const char *field, const json_t *value,
                          struct error *err) {
    const json_t *process = read_process(request, field, value, err);
    if (!process)
        return NULL;
    const char *id = read_job(request, process, value, err), *output = passed_output(process, field, value);
    if (!id)
        blame_step(request->pipeline, field, process, err);
    if (!id || (strcmp(output, "report") == 0 && !refuse_report(field, err)))
        return NULL;
    return scope_printf(&request->scope, err, "/jobs/%s/results/%s", id, output);
}

static bool check_coming(struct request *request, const char *field, const struct job_record *job,
                         const char *output, struct error *err) {
    SCOPED struct scope scope = {0};
    const json_t *order =
        queue_json(request->api->storage->queue, &scope, job->number, DOCUMENT_REQUEST, err);
    const json_t *outputs = json_object_get(find_process(request, job->process), "outputs");
    if (!order)
        return false;
    if (outputs && !json_find(outputs, "name", output))
        return FAIL(err, ERROR_INPUT, field, "%s has no output \"%.60s\". %s", job->process, output,
                    inputs_hint(outputs, "name", output).text);
    return is_wanted(order, output) ||
           FAIL(err, ERROR_INPUT, field, "Job %s will not make \"%s\", since its \"outputs\" leave that out.",
                job->id, output);
}

bool pipeline_check_address(struct request *request, const char *field, const char *address,
                            struct error *err) {
    SCOPED struct scope scope = {0};
    const struct storage *storage = request->api->storage;
    struct output_name name;
    struct job_record job;
    if (address_check(address, err) && address_names_output(address, &name) &&
        queue_find(storage->queue, request->user, name.job, &job, err)) {
        if (strcmp(name.output, "report") == 0)
            return refuse_report(field, err);
        if (job_is_live(&job))
            return check_coming(request, field, &job, name.output, err);
        if (job.status != JOB_SUCCESSFUL)
            return submission_refuse_need(&job, field, err);
    }
    return address_resolve_input(&scope, storage, request->user, address, field, err);
}

/* Two bodies that differ only in spacing or in the order of their members are the same request. */
static bool read_key(struct request *request, const json_t *body, struct error *err) {
    struct submission *submission = &request->pipeline->submission;
    const char *key = request_header(request, "Idempotency-Key");
    if (!key)
        return true;
    size_t length = 0;
    while (isprint((unsigned char)key[length]))
        length++;
    if (length == 0 || length > KEY_LONGEST || key[length])
        return FAIL(err, ERROR_REQUEST, "Idempotency-Key",
                    "An Idempotency-Key has 1 to %d ASCII characters; a UUID serves well.", KEY_LONGEST);
    JSON_SCOPED json_t *whole = json_pack("[sO]", request->names[0], body);
    char *fingerprint = scope_alloc(&request->scope, HASH_SIZE, 1, err);
    char *text = fingerprint ? json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    if (!text)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    users_hash(text, fingerprint);
    free(text);
    submission->key = key;
    submission->fingerprint = fingerprint;
    return submission_recall(submission, err);
}

/* OGC's Part 3 lets the outermost request name its process too. */
static bool check_named(struct request *request, const json_t *process, const json_t *body,
                        struct error *err) {
    return !json_is_string(json_object_get(body, "process")) ||
           read_process(request, "process", body, err) == process ||
           FAIL(err, ERROR_INPUT, "process", "The body names the process %.200s, but was sent to %s.",
                json_member_text(body, "process"), json_member_text(process, "id"));
}

bool pipeline_read(struct request *request, const json_t *process, struct error *err) {
    JSON_SCOPED json_t *body = request_json(request, "{\"inputs\": {...}}", err);
    request->pipeline = body ? SCOPE_NEW(&request->scope, struct pipeline, 1, err) : NULL;
    if (!request->pipeline)
        return false;
    struct submission *submission = &request->pipeline->submission;
    *submission = (struct submission){
        .scope = &request->scope, .storage = request->api->storage, .owner = request->user};
    return read_key(request, body, err) &&
           (submission->repeated || submission->follows ||
            (check_named(request, process, body, err) && read_job(request, process, body, err)));
}
