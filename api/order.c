#include "api/order.h"

#include "api/callbacks.h"
#include "api/inputs.h"
#include "api/order_ranks.h"
#include "storage/address.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Null counts as absent, since clients write it for what they leave unset. */
static json_t *member(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* Clients add members of their own, so only those that would change the job if heeded are refused. */
static bool check_strays(const json_t *body, const json_t *process, struct error *err) {
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)body, name, value) {
        if (json_is_null(value))
            continue;
        if (strcmp(name, "device") == 0)
            return FAIL(err, ERROR_INPUT, name,
                        "The device goes inside \"run\", as in {\"run\": {\"device\": \"cpu\"}}.");
        if (strcmp(name, "input") == 0 || strcmp(name, "output") == 0)
            return FAIL(err, ERROR_INPUT, name, "There is no member \"%s\". Did you mean \"%ss\"?", name,
                        name);
        if (json_find(json_object_get(process, "inputs"), "name", name))
            return FAIL(err, ERROR_INPUT, name, "\"%s\" is an input, so it goes inside \"inputs\".", name);
    }
    return true;
}

/* Leaves `choice` as it is when the value is absent. `choices` is NULL-ended. */
static bool choose(const json_t *value, const char *field, const char *const *choices, const char **choice,
                   struct error *err) {
    JSON_SCOPED json_t *known = json_array();
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    for (; value && *choices; choices++) {
        if (strcmp(text, *choices) == 0) {
            *choice = *choices;
            return true;
        }
        (void)json_array_append_new(known, json_string(*choices));
    }
    return !value || FAIL(err, ERROR_INPUT, field, "\"%s\" has no such value. %s", field,
                          inputs_hint(known, NULL, text).text);
}

static bool check_run(const json_t *run, struct error *err) {
    if (run && !json_is_object(run))
        return FAIL(err, ERROR_INPUT, "run", "\"run\" must be an object, such as {\"device\": \"cpu\"}.");
    JSON_SCOPED json_t *known =
        json_pack("[sssssss]", "device", "priority", "timeout", "label", "save_to", "ranks", "balance");
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)run, name, value) {
        char field[sizeof err->field];
        (void)snprintf(field, sizeof field, "run.%s", name);
        if (!json_find(known, NULL, name) && !json_is_null(value))
            return FAIL(err, ERROR_INPUT, field, "\"run\" has no member \"%.60s\". %s", name,
                        inputs_hint(known, NULL, name).text);
    }
    return true;
}

static bool read_priority(const json_t *value, struct job_record *job, struct error *err) {
    double priority = json_is_number(value) ? json_number_value(value) : NAN;
    if (!(fabs(priority) <= JOB_PRIORITY_MOST) || priority != floor(priority))
        return FAIL(
            err, ERROR_INPUT, "run.priority",
            "\"run.priority\" must be a whole number from -%d to %d; your jobs with higher ones start first.",
            JOB_PRIORITY_MOST, JOB_PRIORITY_MOST);
    job->priority = (int)priority;
    return true;
}

static bool read_timeout(const json_t *value, struct job_record *job, struct error *err) {
    job->timeout = json_number_value(value);
    return (job->timeout > 0 && job->timeout <= INT_MAX) ||
           FAIL(err, ERROR_INPUT, "run.timeout",
                "\"run.timeout\" must be a number of seconds, above 0 and at most %d.", INT_MAX);
}

static bool read_label(const json_t *value, struct job_record *job, struct error *err) {
    const char *label = json_is_string(value) ? json_string_value(value) : "";
    bool plain = *label && strlen(label) < sizeof job->label;
    for (const char *at = label; plain && *at; at++)
        plain = !iscntrl((unsigned char)*at);
    (void)snprintf(job->label, sizeof job->label, "%.*s", JOB_LABEL_SIZE - 1, label);
    return plain || FAIL(err, ERROR_INPUT, "run.label",
                         "\"run.label\" must be one line of text, of 1 to %d bytes.", JOB_LABEL_SIZE - 1);
}

static bool read_run(const json_t *run, const char **device, struct job_record *job, struct error *err) {
    const json_t *priority = member(run, "priority"), *timeout = member(run, "timeout"),
                 *label = member(run, "label");
    return check_run(run, err) &&
           choose(member(run, "device"), "run.device", (const char *[]){"auto", "cpu", "cuda", NULL}, device,
                  err) &&
           (!priority || read_priority(priority, job, err)) &&
           (!timeout || read_timeout(timeout, job, err)) && (!label || read_label(label, job, err));
}

static bool choose_kind(const struct request *request, const json_t *process, const char *device,
                        struct job_record *job, struct error *err) {
    const char *problem = scheduler_cuda_problem(request->api->scheduler);
    if (problem && strcmp(device, "cuda") == 0)
        return FAIL(err, ERROR_INPUT, "run.device",
                    "This server has no GPU to use; ask for \"cpu\" or \"auto\". %s", problem);
    if (strcmp(device, "auto") == 0)
        device = problem ? "cpu" : json_member_text(process, "prefers");
    (void)snprintf(job->device, sizeof job->device, "%s", device);
    return true;
}

static bool read_output(const json_t *process, const char *name, const json_t *wish, const char **mode,
                        struct error *err) {
    const json_t *outputs = json_object_get(process, "outputs"), *declared = json_find(outputs, "name", name);
    if (!declared)
        return FAIL(err, ERROR_INPUT, "outputs", "%s has no output \"%.60s\". %s",
                    json_member_text(process, "id"), name, inputs_hint(outputs, "name", name).text);
    if (!json_is_object(wish))
        return FAIL(err, ERROR_INPUT, "outputs", "Ask for an output with an object, as in {\"%s\": {}}.",
                    name);
    const json_t *media = json_object_get(declared, "media");
    const char *wanted = json_member_text(member(wish, "format"), "mediaType");
    if (*wanted && !json_find(media, NULL, wanted))
        return FAIL(err, ERROR_INPUT, "outputs", "The output \"%s\" does not come as %.60s. %s", name, wanted,
                    inputs_hint(media, NULL, wanted).text);
    return choose(member(wish, "transmissionMode"), "transmissionMode",
                  (const char *[]){"value", "reference", NULL}, mode, err);
}

/* An empty "outputs" names no choice, and so asks for all of them. */
static bool read_outputs(const json_t *process, const json_t *given, json_t *modes, struct error *err) {
    if (given && !json_is_object(given))
        return FAIL(err, ERROR_INPUT, "outputs", "\"outputs\" must be an object, such as {\"report\": {}}.");
    const char *name;
    const json_t *wish;
    json_object_foreach((json_t *)given, name, wish) {
        const char *mode = "value";
        if (!read_output(process, name, wish, &mode, err))
            return false;
        (void)json_object_set_new(modes, name, json_string(mode));
    }
    return true;
}

static bool read_save_to(struct request *request, const json_t *value, json_t *order, struct error *err) {
    const char *address =
        inputs_decode(request, json_is_string(value) ? json_string_value(value) : "", NULL, err);
    if (!address)
        return false;
    if (!address_is_own_file(address))
        return FAIL(err, ERROR_INPUT, "run.save_to",
                    "\"run.save_to\" must be a folder among your files, such as \"/files/line-7\".");
    if (!address_check(address, err))
        return FAIL(err, ERROR_INPUT, "run.save_to", "%s", err->detail);
    json_put(order, "save_to", json_string(address));
    return true;
}

json_t *order_read(struct request *request, const json_t *process, const json_t *body, struct job_record *job,
                   const char **device, struct error *err) {
    JSON_SCOPED json_t *outputs = json_object();
    const json_t *save_to = member(member(body, "run"), "save_to");
    const char *response = NULL;
    if (!check_strays(body, process, err) || !read_run(member(body, "run"), device, job, err) ||
        !read_outputs(process, member(body, "outputs"), outputs, err) ||
        !choose(member(body, "response"), "response", (const char *[]){"document", "raw", NULL}, &response,
                err))
        return NULL;
    json_t *inputs = inputs_validate(request, process, member(body, "inputs"), err);
    if (!inputs)
        return NULL;
    JSON_SCOPED json_t *order = json_pack("{so ss ss* sO*}", "inputs", inputs, "device", *device, "response",
                                          response, "outputs", json_object_size(outputs) ? outputs : NULL);
    if (!order)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    bool placed = order_ranks(request, process, member(body, "run"), order, job, err) &&
                  (job->ranks || choose_kind(request, process, *device, job, err)) &&
                  (!save_to || read_save_to(request, save_to, order, err)) &&
                  callbacks_subscribe(request, member(body, "subscriber"), order, job, err);
    return placed ? json_incref(order) : NULL;
}
