/* A job's request, given back as the body of an execution that would run it again. */
#include "api/reply.h"
#include "api/routes.h"
#include "storage/address.h"

#include <stdio.h>
#include <string.h>

/* Escapes only what an input's reader would take for something else, so that the address stays legible. */
static const char *escape(const char *text, char *escaped, size_t room) {
    size_t size = 0;
    for (; *text && size + sizeof "%00" <= room; text++)
        size += (size_t)snprintf(escaped + size, room - size, strchr("%#?", *text) ? "%%%02X" : "%c", *text);
    escaped[size] = '\0';
    return escaped;
}

/* `variable` may be empty. */
static json_t *describe_address(const char *path, const char *name) {
    char address[3 * ADDRESS_LONGEST + 4], variable[sizeof address];
    return json_pack("s++", escape(path, address, sizeof address), *name ? "#" : "",
                     escape(name, variable, sizeof variable));
}

/* A file is stored decoded, with its variable apart. */
static json_t *describe_file(const json_t *file) {
    return describe_address(json_member_text(file, "address"), json_member_text(file, "variable"));
}

static json_t *describe_single(json_t *value) {
    const json_t *members = json_object_get(value, "stack");
    if (!members)
        return json_is_object(value) ? describe_file(value) : json_incref(value);
    json_t *stack = json_object();
    for (size_t i = 0; i < json_array_size(members); i++)
        json_push(stack, "stack", describe_file(json_array_get(members, i)));
    return stack;
}

static json_t *describe_inputs(json_t *stored) {
    json_t *inputs = json_object(), *value;
    const char *name;
    json_object_foreach(stored, name, value) {
        if (!json_is_array(value))
            json_put(inputs, name, describe_single(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            json_push(inputs, name, describe_single(json_array_get(value, i)));
    }
    return inputs;
}

/* Members that have their default are left out. */
static json_t *describe_run(const struct job_record *job, const json_t *order) {
    const char *device = json_member_text(order, "device"), *folder = json_member_text(order, "save_to");
    json_t *run = json_pack(
        "{ss* so* so* ss* so* sO* sO*}", "device", !*device || strcmp(device, "auto") == 0 ? NULL : device,
        "priority", job->priority ? json_integer(job->priority) : NULL, "timeout",
        job->timeout > 0 ? json_real(job->timeout) : NULL, "label", job->label[0] ? job->label : NULL,
        "save_to", *folder ? describe_address(folder, "") : NULL, "ranks", json_object_get(order, "ranks"),
        "balance", json_object_get(order, "balance"));
    if (json_object_size(run))
        return run;
    json_decref(run);
    return NULL;
}

static json_t *describe_outputs(json_t *modes) {
    json_t *outputs = modes ? json_object() : NULL, *mode;
    const char *name;
    json_object_foreach(modes, name, mode) {
        json_put(outputs, name, json_pack("{sO}", "transmissionMode", mode));
    }
    return outputs;
}

bool definition_get(struct request *request, struct error *err) {
    if (!jobs_find(request, request->names[0], err))
        return false;
    const json_t *order =
        queue_json(request->api->storage->queue, &request->scope, request->job.number, DOCUMENT_REQUEST, err);
    return order &&
           reply_json(
               request,
               json_pack("{so so* sO* so*}", "inputs", describe_inputs(json_object_get(order, "inputs")),
                         "outputs", describe_outputs(json_object_get(order, "outputs")), "response",
                         json_object_get(order, "response"), "run", describe_run(&request->job, order)),
               err);
}
