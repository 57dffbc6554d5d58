#include "api/routes.h"

#include "api/reply.h"

#include <stdio.h>
#include <string.h>

#define FILE_REPLIES "200:bytes 206:bytes 304:none 404 416 422"
#define RESULT_REPLIES "204:none 404 409 410 413 422"

/* clang-format off */
const struct route routes[] = {
    {"GET", "/", discovery_landing, NULL, true,
     "getLandingPage", "Links to everything else", "", "200:object"},
    {"GET", "/conformance", discovery_conformance, NULL, true,
     "getConformanceClasses", "The parts of OGC API - Processes that this server follows", "", "200:object"},
    {"GET", "/api", openapi_get, NULL, true,
     "getApi", "This definition, as OpenAPI 3.0", "", "200:openapi"},
    {"GET", "/api.html", page_get, NULL, true,
     "getApiPage", "This definition, as a web page", "", "200:html"},
    {"GET", "/health", discovery_health, NULL, true,
     "getHealth", "Whether the server is up; 503 while a device is broken", "", "200:object 503:object"},
    {"GET", "/metrics", metrics_get, NULL, false,
     "getMetrics", "Counts of jobs, devices and requests, for Prometheus", "", "200:metrics"},
    {"GET", "/devices", discovery_devices, NULL, false,
     "getDevices", "The CPU and the GPUs, with their load", "", "200:object"},
    {"GET", "/drain", drain_get, NULL, false,
     "getDrain", "Whether the server is draining, and how many jobs run and wait", "", "200:object 403"},
    {"POST", "/drain", drain_post, NULL, false,
     "drain", "Start no more jobs; /drain is for the administrator", "", "200:object 403"},
    {"DELETE", "/drain", drain_delete, NULL, false,
     "resume", "Start jobs again", "", "200:object 403 409"},
    {"GET", "/processes", discovery_processes, NULL, false,
     "getProcesses", "The processes", "limit offset", "200:object"},
    {"GET", "/processes/{processID}", discovery_process, NULL, false,
     "getProcessDescription", "A process's inputs and outputs", "", "200:object 404"},
    {"POST", "/processes/{processID}/execution", execution_post, NULL, false,
     "execute", "Run a process, and wait for its results unless respond-async is preferred", "",
     "200:results 201:status 429 " RESULT_REPLIES},
    {"GET", "/jobs", job_list_get, NULL, false,
     "getJobs", "Your jobs, newest first",
     "type processID status label owner datetime minDuration maxDuration limit cursor", "200:jobs 403 404"},
    {"DELETE", "/jobs", job_list_delete, NULL, false,
     "dismissByLabel", "Cancel the live jobs that have a label or, given their statuses, delete ended ones",
     "label status owner", "200:object 403 404"},
    {"GET", "/jobs/{jobID}", jobs_get, NULL, false,
     "getStatus", "A job's status and progress", "", "200:status 404"},
    {"DELETE", "/jobs/{jobID}", jobs_delete, NULL, false,
     "dismiss", "Cancel a live job, or delete an ended one with its results", "live", "200:status 404 409"},
    {"GET", "/jobs/{jobID}/results", results_get, NULL, false,
     "getResult", "A job's results, or why it failed", "", "200:results 206:bytes 304:none 416 " RESULT_REPLIES},
    {"GET", "/jobs/{jobID}/results/{outputID}", results_get_output, NULL, false,
     "getOutput", "One output", "", FILE_REPLIES " 409 410 413"},
    {"GET", "/jobs/{jobID}/definition", definition_get, NULL, false,
     "getDefinition", "A job's request, as a body that would run it again", "", "200:object 404"},
    {"GET", "/jobs/{jobID}/log", jobs_get_log, NULL, false,
     "getLog", "A job's log so far", "", "200:text 404"},
    {"GET", "/jobs/{jobID}/events", events_get_job, NULL, false,
     "getJobEvents", "A job's status now and at each change until its end, as server-sent events", "",
     "200:events 404 429"},
    {"GET", "/events", events_get, NULL, false,
     "getEvents", "The status of your live jobs, and then each change, as server-sent events", "owner",
     "200:events 403 404 429"},
    {"GET", "/files", files_get, NULL, false,
     "getFiles", "List your top folder", "limit after", "200:object"},
    {"GET", "/files/{path}", files_get, NULL, false,
     "getFile", "Download one of your files, or list a folder", "limit after", FILE_REPLIES},
    {"PUT", "/files/{path}", files_put, files_begin_put, false,
     "putFile", "Upload a file as the raw body; its folders are made", "overwrite", "200:object 201:object 409"},
    {"DELETE", "/files/{path}", files_delete, NULL, false,
     "deleteFile", "Delete a file or a folder", "recursive", "204:none 404 409"},
    {"GET", "/data", files_list_data, NULL, false,
     "getDataFolders", "List the server's read-only data folders", "", "200:object"},
    {"GET", "/data/{path}", files_get, NULL, false,
     "getData", "Download a file from a data folder, or list a folder", "limit after", FILE_REPLIES},
    {"POST", "/links/{path}", links_post, NULL, false,
     "makeLink", "A link that opens the file at /PATH with no token, until it expires", "", "200:object 404 409 410 422"},
    {"GET", "/downloads/{path}", links_get, NULL, true,
     "getByLink", "Download the file that a link was made for", "ticket", FILE_REPLIES " 403 409 410"},
    {"GET", "/me", users_get_me, NULL, false,
     "getMe", "Your name, usage and quotas", "", "200:user"},
    {"GET", "/users", users_get_all, NULL, false,
     "getUsers", "Every user, with their usage; /users is for the administrator", "", "200:users 403"},
    {"POST", "/users", users_post, NULL, false,
     "addUser", "Add a user; only this reply shows their token", "", "201:user 403 409"},
    {"GET", "/users/{name}", users_get_one, NULL, false,
     "getUser", "One user, with their usage", "", "200:user 403 404"},
    {"DELETE", "/users/{name}", users_delete, NULL, false,
     "revokeUser", "End a user's access and cancel their jobs, or purge a revoked user", "purge",
     "200:user 204:none 403 404 409"},
    {"POST", "/users/{name}/token", users_post_token, NULL, false,
     "issueToken", "Replace a user's token, or reinstate a revoked user", "", "200:user 403 404 409"},
    {"GET", "/console", console_get_page, NULL, true,
     "getConsole", "The web console, at /console/", "", "200:html 304:none 308:none"},
    {"GET", "/console/{path}", console_get_file, NULL, true,
     "getConsoleFile", "One of the web console's own files", "", "200:bytes 304:none 404"},
    {0},
};
/* clang-format on */

struct span {
    const char *start;
    int length;
};

static bool matches(const char *pattern, const char *path, struct span *names) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcmp(pattern, "{path}") == 0 ? strlen(path) : strcspn(path, "/");
        if (length == 0)
            return false;
        *names++ = (struct span){path, (int)length};
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return *path == '\0' || strcmp(path, "/") == 0;
}

static bool keep_names(struct request *request, const struct span names[2], struct error *err) {
    for (int i = 0; i < 2 && names[i].start; i++) {
        request->names[i] = scope_printf(&request->scope, err, "%.*s", names[i].length, names[i].start);
        if (!request->names[i])
            return false;
    }
    return true;
}

const struct route *route_find(struct request *request, const char *method, struct error *err) {
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    char allowed[64] = "";
    for (const struct route *route = routes; route->method; route++) {
        struct span names[2] = {0};
        if (!matches(route->pattern, request->path, names))
            continue;
        if (strcmp(route->method, wanted) == 0)
            return keep_names(request, names, err) ? route : NULL;
        size_t used = strlen(allowed);
        (void)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "",
                       strcmp(route->method, "GET") == 0 ? "GET, HEAD" : route->method);
    }
    if (!allowed[0])
        return FAIL_NULL(err, ERROR_NOT_FOUND, NULL,
                         "There is nothing at %.300s. /api.html lists the routes.", request->path);
    if (!reply_header(request, err, MHD_HTTP_HEADER_ALLOW, "%s", allowed))
        return NULL;
    return FAIL_NULL(err, ERROR_METHOD, NULL, "%.300s takes %s, not %.20s.%s", request->path, allowed, method,
                     strcmp(wanted, "PUT") == 0 ? " A file is uploaded to /files/NAME." : "");
}

bool route_next_word(const char **list, char word[ROUTE_WORD_SIZE]) {
    size_t length = strcspn(*list, " ");
    (void)snprintf(word, ROUTE_WORD_SIZE, "%.*s", (int)length, *list);
    *list += length + strspn(*list + length, " ");
    return length > 0;
}

struct query_check {
    const char *known, *unknown;
};

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value) {
    (void)kind;
    (void)value;
    struct query_check *check = context;
    const char *list = check->known;
    for (char word[ROUTE_WORD_SIZE]; route_next_word(&list, word);)
        if (strcmp(word, name) == 0)
            return MHD_YES;
    /* OGC clients add f=json. */
    if (*name && strcmp(name, "f") != 0)
        check->unknown = name;
    return MHD_YES;
}

bool route_check_query(const struct route *route, const struct request *request, struct error *err) {
    struct query_check check = {route->parameters, NULL};
    if (*route->parameters)
        (void)MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, check_parameter, &check);
    return !check.unknown || FAIL(err, ERROR_REQUEST, check.unknown,
                                  "There is no parameter \"%.60s\" here; the route takes: %s.", check.unknown,
                                  route->parameters);
}
