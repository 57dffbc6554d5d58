/* The OpenAPI 3.0 document, made from the table of routes and the processes' declarations. */
#include "api/description.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* JSON written as it stands. */
#define JSON_OF(...) json_loads(#__VA_ARGS__, JSON_REJECT_DUPLICATES, NULL)

/* What any route may answer, beside its own replies. */
#define COMMON_REPLIES "400 413 500 503 507"

/* clang-format off */
static json_t *make_parameters(void) {
    return JSON_OF({
        "limit": {"description": "The most items on a page.", "schema": {"type": "integer", "minimum": 1}},
        "offset": {"description": "How many processes to pass over.", "schema": {"type": "integer", "minimum": 0}},
        "after": {"description": "List the names that sort after this one.", "schema": {"type": "string"}},
        "cursor": {"description": "Set by the link to the next page.",
                   "schema": {"type": "string", "pattern": "^[0-9]+-[1-9][0-9]*$"}},
        "type": {"description": "The type of job.",
                 "schema": {"type": "array", "items": {"type": "string", "enum": ["process"]}}},
        "processID": {"description": "Only jobs of these processes.",
                      "schema": {"type": "array", "items": {"type": "string"}}},
        "status": {"description": "Only jobs with one of these statuses.",
                   "schema": {"type": "array", "items": {"$ref": "#/components/schemas/statusCode"}}},
        "datetime": {"description": "When the job was created: an RFC 3339 moment, or FROM/TO with .. for an open end.",
                     "schema": {"type": "string"}},
        "minDuration": {"description": "The shortest running time, in seconds.",
                        "schema": {"type": "integer", "minimum": 0}},
        "maxDuration": {"description": "The longest running time, in seconds.",
                        "schema": {"type": "integer", "minimum": 0}},
        "label": {"description": "Only jobs with this run.label.", "schema": {"type": "string"}},
        "owner": {"description": "For the administrator: that user's jobs, or with * everyone's.",
                  "schema": {"type": "string"}},
        "purge": {"description": "Remove a revoked user, with all their files and jobs.", "schema": {"type": "boolean"}},
        "live": {"description": "Only cancel: leave a job that has ended as it is.", "schema": {"type": "boolean"}},
        "ticket": {"description": "Set by the link.", "schema": {"type": "string"}},
        "overwrite": {"description": "Replace a file that has other content.", "schema": {"type": "boolean"}},
        "recursive": {"description": "Delete a folder with all that it holds.", "schema": {"type": "boolean"}}
    });
}

static json_t *make_schemas(void) {
    return JSON_OF({
        "link": {"type": "object", "required": ["href"], "properties": {
            "href": {"type": "string"}, "rel": {"type": "string"}, "type": {"type": "string"}}},
        "links": {"type": "array", "items": {"$ref": "#/components/schemas/link"}},
        "problem": {"type": "object", "required": ["type", "title", "status", "detail"], "properties": {
            "type": {"type": "string"}, "title": {"type": "string"}, "status": {"type": "integer"},
            "detail": {"type": "string"}, "field": {"type": "string"}}},
        "statusCode": {"type": "string", "enum": ["accepted", "running", "successful", "failed", "dismissed"]},
        "status": {"type": "object", "required": ["jobID", "type", "processID", "status"], "properties": {
            "jobID": {"type": "string"}, "type": {"type": "string"}, "processID": {"type": "string"},
            "status": {"$ref": "#/components/schemas/statusCode"}, "message": {"type": "string"},
            "progress": {"type": "integer", "minimum": 0, "maximum": 100}, "device": {"type": "string"},
            "priority": {"type": "integer"}, "label": {"type": "string"}, "owner": {"type": "string"},
            "position": {"type": "integer", "minimum": 1}, "waiting": {"type": "string"}, "partOf": {"type": "string"},
            "expires": {"type": "string", "format": "date-time"},
            "created": {"type": "string", "format": "date-time"}, "started": {"type": "string", "format": "date-time"},
            "finished": {"type": "string", "format": "date-time"}, "updated": {"type": "string", "format": "date-time"},
            "exception": {"$ref": "#/components/schemas/problem"}, "links": {"$ref": "#/components/schemas/links"}}},
        "jobs": {"type": "object", "required": ["jobs", "links"], "properties": {
            "jobs": {"type": "array", "items": {"$ref": "#/components/schemas/status"}},
            "links": {"$ref": "#/components/schemas/links"}}},
        "user": {"type": "object", "required": ["name", "administrator", "revoked", "usage", "quotas"], "properties": {
            "name": {"type": "string"}, "administrator": {"type": "boolean"}, "revoked": {"type": "boolean"},
            "created": {"type": "string", "format": "date-time"}, "token": {"type": "string"},
            "expiry": {"type": "integer"},
            "usage": {"type": "object", "properties": {
                "disk": {"type": "integer"}, "running": {"type": "integer"}, "queued": {"type": "integer"},
                "jobs": {"type": "integer"}, "device_seconds": {"type": "number"},
                "recent_device_seconds": {"type": "number"}}},
            "quotas": {"type": "object", "properties": {
                "disk": {"type": "integer"}, "running": {"type": "integer"}, "queued": {"type": "integer"}}}}},
        "users": {"type": "object", "required": ["users"], "properties": {
            "users": {"type": "array", "items": {"$ref": "#/components/schemas/user"}}}},
        "newUser": {"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
            "name": {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$"}}},
        "nested": {"type": "object", "required": ["process"], "properties": {
            "process": {"type": "string"}, "inputs": {"type": "object"}, "run": {"type": "object"},
            "outputs": {"type": "object", "additionalProperties": {"$ref": "#/components/schemas/output"}}}},
        "stack": {"type": "object", "required": ["stack"], "properties": {
            "stack": {"type": "array", "minItems": 1, "maxItems": 1000, "items": {"anyOf": [
                {"type": "string"}, {"$ref": "#/components/schemas/link"}, {"$ref": "#/components/schemas/nested"}]}}}},
        "output": {"type": "object", "properties": {
            "transmissionMode": {"type": "string", "enum": ["value", "reference"]},
            "format": {"type": "object", "properties": {"mediaType": {"type": "string"}}}}},
        "execute": {"type": "object", "properties": {
            "inputs": {"type": "object"},
            "outputs": {"type": "object", "additionalProperties": {"$ref": "#/components/schemas/output"}},
            "subscriber": {"type": "object", "additionalProperties": false, "properties": {
                "successUri": {"type": "string", "format": "uri", "description": "Gets the results document."},
                "inProgressUri": {"type": "string", "format": "uri", "description": "Gets the status while the job runs."},
                "failedUri": {"type": "string", "format": "uri", "description": "Gets the problem document."}}},
            "response": {"type": "string", "enum": ["document", "raw"]},
            "run": {"type": "object", "additionalProperties": false, "properties": {
                "device": {"type": "string", "enum": ["auto", "cpu", "cuda"], "default": "auto",
                           "description": "`auto` takes the faster kind for the process."},
                "priority": {"type": "integer", "minimum": -1000, "maximum": 1000, "default": 0,
                             "description": "Among your own jobs, higher ones start first."},
                "timeout": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "maximum": 2147483647,
                            "description": "The job fails once it has run for so many seconds."},
                "ranks": {"type": "integer", "minimum": 1, "maximum": 2147483647,
                          "description": "Shares the job among so many ranks of the cluster."},
                "balance": {"oneOf": [{"type": "string", "enum": ["equal", "device", "measured"]},
                                      {"type": "array", "items": {"type": "number", "minimum": 1e-30, "maximum": 1e30}}],
                            "description": "With `ranks`: `equal`, `device`, `measured` (the default), or a weight for each."},
                "save_to": {"type": "string", "pattern": "/files",
                            "description": "A folder under /files in which to keep the outputs for good."},
                "label": {"type": "string", "minLength": 1, "maxLength": 128,
                          "description": "A name by which to list or cancel a batch."}}}}}
    });
}

/* The content of each kind of reply that a route names. */
static json_t *make_contents(void) {
    return JSON_OF({
        "object": {"application/json": {"schema": {"type": "object"}}},
        "status": {"application/json": {"schema": {"$ref": "#/components/schemas/status"}}},
        "jobs": {"application/json": {"schema": {"$ref": "#/components/schemas/jobs"}}},
        "user": {"application/json": {"schema": {"$ref": "#/components/schemas/user"}}},
        "users": {"application/json": {"schema": {"$ref": "#/components/schemas/users"}}},
        "problem": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/problem"}}},
        "openapi": {"application/vnd.oai.openapi+json;version=3.0": {"schema": {"type": "object"}}},
        "html": {"text/html": {"schema": {"type": "string"}}},
        "text": {"text/plain": {"schema": {"type": "string"}}},
        "metrics": {"text/plain; version=0.0.4": {"schema": {"type": "string"}}},
        "events": {"text/event-stream": {"schema": {"type": "object", "description": "Each event.", "properties": {
            "event": {"type": "string", "enum": ["status", "overflow"]},
            "data": {"type": "string", "description": "For a status event, the job's status as JSON."}}}}},
        "upload": {"*/*": {"schema": {"type": "string", "format": "binary"}}},
        "bytes": {"application/json": {"schema": {"description": "A folder's listing, or a file that is JSON."}},
                  "*/*": {"schema": {"type": "string", "format": "binary"}}},
        "results": {"application/json": {"schema": {"type": "object"}},
                    "*/*": {"schema": {"type": "string", "format": "binary"}}}
    });
}
/* clang-format on */

struct tables {
    json_t *parameters, *contents;
};

static json_t *reference(const char *schema) {
    return json_pack("{ss+}", "$ref", "#/components/schemas/", schema);
}

static void add_responses(json_t *responses, const char *list, const struct tables *tables) {
    for (char status[ROUTE_WORD_SIZE]; route_next_word(&list, status);) {
        char *kind = strchr(status, ':');
        if (kind)
            *kind++ = '\0';
        (void)json_object_set_new(responses, status,
                                  json_pack("{ss sO*}", "description",
                                            MHD_get_reason_phrase_for((unsigned)strtoul(status, NULL, 10)),
                                            "content",
                                            json_object_get(tables->contents, kind ? kind : "problem")));
    }
}

static json_t *list_parameters(const struct route *route, const char *path, const struct tables *tables) {
    json_t *parameters = json_array();
    for (const char *open = strchr(path, '{'); open; open = strchr(open + 1, '{'))
        (void)json_array_append_new(parameters,
                                    json_pack("{ss% ss sb s{ss}}", "name", open + 1, strcspn(open + 1, "}"),
                                              "in", "path", "required", true, "schema", "type", "string"));
    const char *list = route->parameters;
    for (char name[ROUTE_WORD_SIZE]; route_next_word(&list, name);) {
        json_t *parameter = json_pack("{ss ss}", "name", name, "in", "query");
        (void)json_object_update(parameter, json_object_get(tables->parameters, name));
        (void)json_array_append_new(parameters, parameter);
    }
    if (route->handle == execution_post)
        (void)json_array_append_new(
            parameters,
            json_pack(
                "{ss ss ss s{ss}}", "name", "Prefer", "in", "header", "description",
                "respond-async answers at once, with the job's address; wait=N does so after N seconds.",
                "schema", "type", "string"));
    if (route->handle == execution_post)
        (void)json_array_append_new(
            parameters,
            json_pack("{ss ss ss s{ss si si}}", "name", "Idempotency-Key", "in", "header", "description",
                      "Sending the same request again with this key gives the same job.", "schema", "type",
                      "string", "minLength", 1, "maxLength", 255));
    return parameters;
}

static json_t *json_body(json_t *schema) {
    return json_pack("{sb s{s{so}}}", "required", true, "content", MEDIA_JSON, "schema", schema);
}

/* Returns the operation, which `paths` owns. */
static json_t *add_operation(json_t *paths, const struct route *route, const char *path,
                             const struct tables *tables) {
    json_t *responses = json_object(), *body = NULL;
    add_responses(responses, route->open ? COMMON_REPLIES : "401 " COMMON_REPLIES, tables);
    add_responses(responses, route->replies, tables);
    if (route->begin)
        body = json_pack("{sO}", "content", json_object_get(tables->contents, "upload"));
    else if (route->handle == execution_post)
        body = json_body(reference("execute"));
    else if (route->handle == users_post)
        body = json_body(reference("newUser"));
    json_t *operation =
        json_pack("{ss ss so so* so so*}", "operationId", route->operation, "summary", route->summary,
                  "parameters", list_parameters(route, path, tables), "requestBody", body, "responses",
                  responses, "security", route->open ? json_array() : NULL);
    char method[8] = {0};
    for (int i = 0; route->method[i]; i++)
        method[i] = (char)tolower(route->method[i]);
    if (!json_object_get(paths, path))
        (void)json_object_set_new(paths, path, json_object());
    return json_object_set_new(json_object_get(paths, path), method, operation) == 0 ? operation : NULL;
}

static json_t *input_schema(const json_t *input) {
    json_t *schema = description_value_schema(input);
    if (strcmp(json_member_text(input, "type"), "file") == 0)
        schema = json_pack("{s[oooo]}", "oneOf", schema, reference("link"), reference("nested"),
                           reference("stack"));
    if (json_is_true(json_object_get(input, "list")))
        schema =
            json_pack("{s[O{ss si so}]}", "oneOf", schema, "type", "array", "minItems", 1, "items", schema);
    (void)json_object_set(schema, "description", json_object_get(input, "description"));
    (void)json_object_set(schema, "default", json_object_get(input, "default"));
    return schema;
}

static json_t *execute_schema(const json_t *process, const json_t *general) {
    const json_t *inputs = json_object_get(process, "inputs"), *outputs = json_object_get(process, "outputs");
    json_t *input_schemas = json_object(), *output_schemas = json_object();
    JSON_SCOPED json_t *required = json_array();
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        (void)json_object_set_new(input_schemas, json_member_text(input, "name"), input_schema(input));
        if (json_is_true(json_object_get(input, "required")))
            (void)json_array_append(required, json_object_get(input, "name"));
    }
    for (size_t i = 0; i < json_array_size(outputs); i++)
        (void)json_object_set_new(output_schemas, json_member_text(json_array_get(outputs, i), "name"),
                                  reference("output"));
    json_t *schema = json_deep_copy(general);
    (void)json_object_update_new(
        json_object_get(schema, "properties"),
        json_pack("{s{ss sb so sO*} s{ss sb so}}", "inputs", "type", "object", "additionalProperties", false,
                  "properties", input_schemas, "required", json_array_size(required) ? required : NULL,
                  "outputs", "type", "object", "additionalProperties", false, "properties", output_schemas));
    if (json_array_size(required))
        (void)json_object_set_new(schema, "required", json_pack("[s]", "inputs"));
    return schema;
}

static void add_processes(json_t *paths, const struct route *route, const json_t *processes,
                          const json_t *general, const struct tables *tables) {
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const char *id = json_member_text(process, "id");
        char path[JOB_PROCESS_SIZE + 32];
        (void)snprintf(path, sizeof path, "/processes/%s/execution", id);
        (void)json_object_update_new(add_operation(paths, route, path, tables),
                                     json_pack("{ss+ sO sO so}", "operationId", "execute-", id, "summary",
                                               json_object_get(process, "title"), "description",
                                               json_object_get(process, "description"), "requestBody",
                                               json_body(execute_schema(process, general))));
    }
}

json_t *openapi_document(const struct request *request) {
    JSON_SCOPED json_t *parameters = make_parameters();
    JSON_SCOPED json_t *contents = make_contents();
    const struct tables tables = {parameters, contents};
    json_t *paths = json_object(), *schemas = make_schemas();
    for (const struct route *route = routes; route->method; route++) {
        (void)add_operation(paths, route, route->pattern, &tables);
        if (route->handle == execution_post)
            add_processes(paths, route, scheduler_processes(request->api->scheduler),
                          json_object_get(schemas, "execute"), &tables);
    }
    return json_pack("{ss s{ss ss} s[{ss}] s[{s[]}] so s{so s{s{ss ss}}}}", "openapi", "3.0.3", "info",
                     "title", "swathd", "version", SWATHD_VERSION, "servers", "url", request->base,
                     "security", "token", "paths", paths, "components", "schemas", schemas, "securitySchemes",
                     "token", "type", "http", "scheme", "bearer");
}

bool openapi_get(struct request *request, struct error *err) {
    return reply_json_as(request, MHD_HTTP_OK, MEDIA_OPENAPI, openapi_document(request), err);
}
