/* Joins libmicrohttpd to the handlers: one request's way from its headers, through its body, to its reply. */
#include "api/api.h"
#include "api/hangups.h"
#include "api/listener.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"
#include "base/log.h"
#include "storage/upload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    BODY_MOST_BYTES = 4 << 20,
    DRAIN_MOST_BYTES = 64 << 20, /* of a refused body */
    CONNECTION_BYTES = 64 << 10,
    CONNECTIONS_MOST = 2048,
    SILENCE_SECONDS = 120,
    CLOSING_TURNS = 4,
    HOST_LONGEST = 260,
};

static bool find_base(struct request *request, struct error *err) {
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]";
    if (host && (host[strspn(host, allowed)] || strlen(host) > HOST_LONGEST))
        return FAIL(err, ERROR_REQUEST, "Host", "The Host header is not a host name with an optional port.");
    request->base = host && *host ? scope_printf(&request->scope, err, "http://%s", host) : request->api->url;
    return request->base;
}

static bool authenticate(struct request *request, struct error *err) {
    const char *header = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION), scheme[] = "Bearer ";
    bool has_token = header && strncasecmp(header, scheme, strlen(scheme)) == 0;
    if (has_token) {
        const char *token = header + strlen(scheme);
        request->user = storage_authenticate(request->api->storage, token + strspn(token, " "));
    }
    return request->user || (reply_header(request, err, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer") &&
                             FAIL(err, ERROR_UNAUTHORIZED, "Authorization",
                                  "%s The administrator's is in admin.token, in the state folder.",
                                  has_token ? "That token is not known here."
                                            : "Send the header \"Authorization: Bearer TOKEN\"."));
}

static uint64_t announced_size(const struct request *request) {
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static bool check_body_size(uint64_t size, struct error *err) {
    return size <= BODY_MOST_BYTES || FAIL(err, ERROR_TOO_LARGE, NULL,
                                           "A request may have at most %d MiB. Upload files with PUT "
                                           "/files/NAME, and give their addresses.",
                                           BODY_MOST_BYTES >> 20);
}

static bool begin(struct request *request, const char *method, struct error *err) {
    const struct route *route = find_base(request, err) ? route_find(request, method, err) : NULL;
    if (!route || (!route->open && !authenticate(request, err)) || !route_check_query(route, request, err))
        return false;
    request->next = route->handle;
    request->reading = strcmp(route->method, MHD_HTTP_METHOD_GET) == 0;
    if (route->begin)
        return route->begin(request, announced_size(request), err);
    return check_body_size(announced_size(request), err);
}

static bool take_body(struct request *request, const char *data, size_t size, struct error *err) {
    if (request->upload)
        return upload_write(request->upload, data, size, err);
    if (!check_body_size(request->body_size + size, err))
        return false;
    /* Only a known user's body is worth keeping: no open route reads one. */
    if (!request->user)
        return true;
    char *body = realloc(request->body, request->body_size + size);
    if (!body)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    request->body = body;
    memcpy(body + request->body_size, data, size);
    return true;
}

static enum MHD_Result answer(struct request *request) {
    struct error err;
    if (request->error.kind != ERROR_NONE) {
        unsigned status = (unsigned)error_kind_status(request->error.kind);
        if (status >= MHD_HTTP_INTERNAL_SERVER_ERROR)
            log_line("%s: %s", request->path, request->error.detail);
        if (!reply_json_as(request, status, MEDIA_PROBLEM, problem_new(&request->error, request->exception),
                           &err))
            return MHD_NO;
    }
    for (const struct header *header = request->headers; header; header = header->next)
        (void)MHD_add_response_header(request->reply, header->name, header->value);
    return MHD_queue_response(request->connection, request->status, request->reply);
}

static enum MHD_Result on_headers(struct api *api, struct MHD_Connection *connection, const char *path,
                                  const char *method, void **state) {
    struct request *request = calloc(1, sizeof *request);
    if (!request)
        return MHD_NO;
    *state = request;
    request->api = api;
    request->connection = connection;
    request->path = path;
    struct error err;
    if (begin(request, method, &err))
        return MHD_YES;
    request->error = err;
    /* A client that is already sending may never read an early answer, so a modest body is let through first.
     */
    bool at_once =
        request_header(request, MHD_HTTP_HEADER_EXPECT) || announced_size(request) > DRAIN_MOST_BYTES;
    return at_once ? answer(request) : MHD_YES;
}

static enum MHD_Result on_request(void *api, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    (void)version;
    struct request *request = *state;
    struct error err;
    if (!request)
        return on_headers(api, connection, path, method, state);
    if (*size) {
        if (request->error.kind == ERROR_NONE && !take_body(request, data, *size, &err))
            request->error = err;
        request->body_size += *size;
        *size = 0;
        return request->upload || request->body_size <= DRAIN_MOST_BYTES ? MHD_YES : MHD_NO;
    }
    if (request->api->stopping && !request->was_suspended)
        error_set(&request->error, ERROR_UNAVAILABLE, NULL,
                  "The server is stopping. Try again once it is back.");
    if (request->error.kind == ERROR_NONE && !request->next(request, &err))
        request->error = err;
    return request->suspended ? MHD_YES : answer(request);
}

static void on_completed(void *api, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    (void)api;
    (void)connection;
    (void)how;
    struct request *request = *state;
    if (!request)
        return;
    if (request->reply)
        MHD_destroy_response(request->reply);
    scope_close(&request->scope);
    free(request->body);
    free(request);
    *state = NULL;
}

static size_t on_escaped(void *api, struct MHD_Connection *connection, char *text) {
    (void)api;
    (void)connection;
    return url_decode(text);
}

/* Each connection may hold a file too, and the database and the workers must never run short. */
static unsigned connection_limit(void) {
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
    return (unsigned)LESSER(files.rlim_max / 4, CONNECTIONS_MOST);
}

static void close_http(void *context) {
    struct api *api = context;
    /* A turn takes each connection one step; the last replies need a few. */
    for (int turn = 0; api->stopping && turn < CLOSING_TURNS; turn++)
        (void)MHD_run(api->http);
    MHD_stop_daemon(api->http);
}

struct api *api_open(struct scope *scope, const char *host, const char *port, const struct storage *storage,
                     struct error *err) {
    struct api *api = SCOPE_NEW(scope, struct api, 1, err);
    struct hangups *hangups = api ? hangups_open(scope, err) : NULL;
    int listener = hangups ? listener_open(scope, host, port, &api->url, err) : -1;
    if (listener < 0)
        return NULL;
    unsigned connections = connection_limit();
    api->storage = storage;
    api->hangups = hangups;
    api->waiting_most = (int)connections / 2;
    /* clang-format off */
    api->http = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, api,
                                 MHD_OPTION_LISTEN_SOCKET, listener,
                                 MHD_OPTION_NOTIFY_COMPLETED, on_completed, api,
                                 MHD_OPTION_NOTIFY_CONNECTION, hangups_watch, hangups,
                                 MHD_OPTION_UNESCAPE_CALLBACK, on_escaped, api,
                                 MHD_OPTION_CONNECTION_LIMIT, connections,
                                 MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
                                 MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_SECONDS,
                                 MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
                                 MHD_OPTION_END);
    /* clang-format on */
    if (!api->http)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "The HTTP server could not start.");
    return scope_defer(scope, close_http, api, err) ? api : NULL;
}

static void on_job_changed(void *api, const struct job_record *job) {
    if (!job_is_live(job))
        execution_note_ended(api, job->number);
}

static void on_job_committed(void *scheduler, int64_t number) {
    scheduler_note_changed(scheduler, number);
}

void api_attach(struct api *api, struct scheduler *scheduler) {
    api->scheduler = scheduler;
    scheduler_listen(scheduler, on_job_changed, api);
    committer_listen(api->storage->committer, on_job_committed, scheduler);
}

const char *api_url(const struct api *api) {
    return api->url;
}

int api_descriptor(const struct api *api) {
    return MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

double api_turn(struct api *api) {
    (void)MHD_run(api->http);
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    bool timed = MHD_get_timeout(api->http, &milliseconds) == MHD_YES;
    double next = hangups_sweep(api->hangups);
    return timed ? fmin(next, clock_seconds() + 1e-3 * (double)milliseconds) : next;
}

void api_stop(struct api *api) {
    api->stopping = true;
    execution_release_all(api);
}

bool api_has_stopped(const struct api *api) {
    return api->stopping && api->suspended == 0;
}
