/* Joins libmicrohttpd to the handlers: one request's way from its headers, through its body, to its reply. */
#include "api/api.h"
#include "api/callbacks.h"
#include "api/connections.h"
#include "api/cors.h"
#include "api/events.h"
#include "api/listener.h"
#include "api/outbound.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/tls.h"
#include "api/transfer.h"
#include "api/waiting.h"
#include "base/common.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "storage/upload.h"
#include "storage/users.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    BODY_MOST_BYTES = 4 << 20,
    BODY_SMALL_BYTES = 64 << 10,
    USER_BODIES_MOST_BYTES = 64 << 20,
    DRAIN_MOST_BYTES = 64 << 20, /* of a refused body */
    CONNECTION_BYTES = 32 << 10, /* libmicrohttpd clears them all after each request */
    CONNECTIONS_MOST = 2048,
    SILENCE_SECONDS = 120,
    CLOSING_TURNS = 4,
    BARREN_TURNS = 64,
    NAP_MILLISECONDS = 20,
    HOST_LONGEST = 260,
};

static bool find_base(struct request *request, struct error *err) {
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]";
    if (host && (host[strspn(host, allowed)] || strlen(host) > HOST_LONGEST))
        return FAIL(err, ERROR_REQUEST, "Host", "The Host header is not a host name with an optional port.");
    const char *forwarded = request_header(request, "X-Forwarded-Proto");
    bool secure = request->api->options.tls_certificate || (forwarded && strcasecmp(forwarded, "https") == 0);
    request->base = host && *host
                        ? scope_printf(&request->scope, err, secure ? "https://%s" : "http://%s", host)
                        : request->api->url;
    return request->base;
}

static bool authenticate(struct request *request, struct error *err) {
    const char *header = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION), scheme[] = "Bearer ";
    bool has_token = header && strncasecmp(header, scheme, strlen(scheme)) == 0;
    if (has_token) {
        const char *token = header + strlen(scheme);
        const struct user *user = users_authenticate(request->api->storage, token + strspn(token, " "));
        request->user = user ? user->id : 0;
    }
    return request->user || (reply_header(request, err, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer") &&
                             FAIL(err, ERROR_UNAUTHORIZED, "Authorization",
                                  "%s The administrator's is in admin.token, in the state folder.",
                                  has_token ? "That token is not known here, or has been revoked or replaced."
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
    if (!cors_add_headers(request, err) || !find_base(request, err))
        return false;
    if (cors_is_preflight(request, method)) {
        request->next = cors_answer_preflight;
        return true;
    }
    const struct route *route = route_find(request, method, err);
    if (!route || (!route->open && !authenticate(request, err)) || !route_check_query(route, request, err))
        return false;
    request->next = route->handle;
    request->reading = strcmp(route->method, MHD_HTTP_METHOD_GET) == 0;
    if (route->begin)
        return route->begin(request, announced_size(request), err);
    return check_body_size(announced_size(request), err);
}

/* A small body always passes, since the number of connections bounds those. */
static bool check_body_room(const struct request *request, size_t size, struct error *err) {
    return request->body_size + size <= BODY_SMALL_BYTES ||
           connections_body_bytes(request->api->connections, request->user) + size <=
               USER_BODIES_MOST_BYTES ||
           FAIL(err, ERROR_QUOTA, NULL,
                "Your requests in progress may have %d MiB together. Send this one again when some have "
                "ended.",
                USER_BODIES_MOST_BYTES >> 20);
}

/* It doubles, since not every allocator grows a block without copying it. */
static size_t body_capacity(size_t size) {
    size_t capacity = 1024;
    while (capacity < size)
        capacity *= 2;
    return capacity;
}

static bool take_body(struct request *request, const char *data, size_t size, struct error *err) {
    if (!check_body_size(request->body_size + size, err))
        return false;
    /* Only a known user's body is worth keeping: no open route reads one. */
    if (!request->user)
        return true;
    if (!check_body_room(request, size, err))
        return false;
    size_t capacity = body_capacity(request->body_size + size);
    bool has_room = request->body && capacity == body_capacity(request->body_size);
    char *body = has_room ? request->body : realloc(request->body, capacity);
    if (!body)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    request->body = body;
    memcpy(body + request->body_size, data, size);
    return true;
}

static void refuse_body(struct request *request, const struct error *err) {
    request->error = *err;
    free(request->body);
    request->body = NULL;
}

static enum MHD_Result answer(struct request *request) {
    struct error err;
    if (request->error.kind != ERROR_NONE) {
        unsigned status = (unsigned)error_kind_status(request->error.kind);
        if (status >= MHD_HTTP_INTERNAL_SERVER_ERROR)
            log_at(status == MHD_HTTP_SERVICE_UNAVAILABLE ? LOG_WARNING : LOG_ERR, "%s: %s", request->path,
                   request->error.detail);
        if (!reply_json_as(request, status, MEDIA_PROBLEM, problem_new(&request->error, request->exception),
                           &err))
            return MHD_NO;
    }
    for (const struct header *header = request->headers; header; header = header->next)
        (void)MHD_add_response_header(request->reply, header->name, header->value);
    request->api->metrics.replies[request->status / 100]++;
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
    connections_note_request(connection, request);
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

static enum MHD_Result on_body(struct request *request, const char *data, size_t *size) {
    struct error err;
    size_t taken = *size;
    if (request->error.kind == ERROR_NONE && request->upload)
        taken = transfer_take(request, data, *size);
    else if (request->error.kind == ERROR_NONE && !take_body(request, data, *size, &err))
        refuse_body(request, &err);
    request->body_size += taken;
    *size -= taken;
    return request->upload || request->body_size <= DRAIN_MOST_BYTES ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_request(void *api, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    (void)version;
    struct request *request = *state;
    struct error err;
    ((struct api *)api)->barren_turns = 0;
    if (!request)
        return on_headers(api, connection, path, method, state);
    /* libmicrohttpd may offer the next chunk of a body before it notices that the request is suspended. */
    if (request->suspended)
        return MHD_YES;
    if (request->cut)
        return MHD_NO;
    if (request->api->stopping && !request->was_suspended)
        error_set(&request->error, ERROR_UNAVAILABLE, NULL,
                  "The server is stopping. Try again once it is back.");
    if (*size)
        return on_body(request, data, size);
    if (transfer_flush(request))
        return MHD_YES;
    if (request->error.kind == ERROR_NONE && !request->next(request, &err))
        request->error = err;
    return request->suspended ? MHD_YES : answer(request);
}

static void free_request(void *context) {
    struct request *request = context;
    scope_close(&request->scope);
    free(request->body);
    free(request);
}

static void discard_upload(void *request) {
    upload_discard(((struct request *)request)->upload);
}

static void on_upload_discarded(void *request) {
    ((struct request *)request)->api->chores--;
    free_request(request);
}

static void on_completed(void *api, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    (void)api;
    (void)how;
    struct request *request = *state;
    if (!request)
        return;
    connections_note_request(connection, NULL);
    if (request->reply)
        MHD_destroy_response(request->reply);
    *state = NULL;
    /* Freeing a large draft takes the disk a while. */
    if (request->upload && !request->work && !request->api->stopping) {
        request->api->chores++;
        loop_offload(&request->chore, discard_upload, on_upload_discarded, request);
    } else {
        free_request(request);
    }
}

static size_t on_escaped(void *api, struct MHD_Connection *connection, char *text) {
    (void)api;
    (void)connection;
    return url_decode(text);
}

/* Each connection may hold a file too, and the database and the workers must never run short. */
static int connection_limit(void) {
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
    return (int)LESSER(files.rlim_max / 4, CONNECTIONS_MOST);
}

static void close_http(void *context) {
    struct api *api = context;
    /* A turn takes each connection one step; the last replies need a few. */
    for (int turn = 0; api->stopping && turn < CLOSING_TURNS; turn++)
        (void)MHD_run(api->http);
    MHD_stop_daemon(api->http);
}

struct api *api_open(struct scope *scope, const struct api_options *options, const struct storage *storage,
                     struct error *err) {
    struct api *api = SCOPE_NEW(scope, struct api, 1, err);
    const struct MHD_OptionItem *tls = api ? tls_options(scope, options, err) : NULL;
    if (!tls)
        return NULL;
    int connections = connection_limit();
    *api = (struct api){.options = *options,
                        .storage = storage,
                        .connections = connections_open(scope, connections, err),
                        .waiting_most = connections / 2,
                        .streams_most = connections / 4};
    if (!api->connections || !outbound_open(options, err))
        return NULL;
    api->callbacks = callbacks_open(scope, api, err);
    int listener = api->callbacks ? listener_open(scope, options, &api->url, err) : -1;
    if (listener < 0)
        return NULL;
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (options->tls_certificate ? MHD_USE_TLS : 0);
    /* clang-format off */
    api->http = MHD_start_daemon(flags, 0, NULL, NULL, on_request, api,
                                 MHD_OPTION_LISTEN_SOCKET, listener,
                                 MHD_OPTION_NOTIFY_COMPLETED, on_completed, api,
                                 MHD_OPTION_NOTIFY_CONNECTION, connections_note, api->connections,
                                 MHD_OPTION_UNESCAPE_CALLBACK, on_escaped, api,
                                 MHD_OPTION_CONNECTION_LIMIT, (unsigned)connections,
                                 MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
                                 MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_SECONDS,
                                 MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
                                 MHD_OPTION_ARRAY, tls,
                                 MHD_OPTION_END);
    /* clang-format on */
    if (!api->http && options->tls_certificate)
        return FAIL_NULL(err, ERROR_INPUT, NULL,
                         "HTTPS could not start. tls_certificate and tls_key must be PEM files that belong "
                         "together, and the key must have no passphrase.");
    if (!api->http)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "The HTTP server could not start.");
    return scope_defer(scope, close_http, api, err) ? api : NULL;
}

/* A failure is the administrator's business when it is the server's fault. */
static void log_end(const struct api *api, const struct job_record *job) {
    bool failed = job->status == JOB_FAILED;
    double seconds = job->started ? (double)(job->finished - job->started) / TIMESTAMP_SECOND : 0;
    log_at(failed && error_kind_status(job->error.kind) >= MHD_HTTP_INTERNAL_SERVER_ERROR ? LOG_ERR
                                                                                          : LOG_INFO,
           "job=%s user=%s process=%s status=%s device=%s seconds=%.3f%s%s", job->id,
           users_get(api->storage, job->owner)->name, job->process, job_status_name(job->status), job->device,
           seconds, failed ? " error=" : "", failed ? error_kind_name(job->error.kind) : "");
}

void api_note_job(struct api *api, const struct job_record *job) {
    events_note(api, job);
    callbacks_note(api->callbacks, job);
    if (job_is_live(job))
        return;
    waiting_note_ended(api, job->number);
    log_end(api, job);
}

static void on_job_committed(void *scheduler, int64_t number) {
    scheduler_note_changed(scheduler, number);
}

void api_attach(struct api *api, struct scheduler *scheduler) {
    api->scheduler = scheduler;
    committer_listen(api->storage->committer, on_job_committed, scheduler);
}

const char *api_url(const struct api *api) {
    return api->url;
}

int api_descriptor(const struct api *api) {
    return MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

/* libmicrohttpd asks for another turn at once for as long as a client stalls in its TLS handshake, so turns
 * that bring nothing earn a nap. New data ends the nap. */
static double seconds_to_next_turn(struct api *api) {
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    if (MHD_get_timeout(api->http, &milliseconds) != MHD_YES)
        return INFINITY;
    if (milliseconds == 0 && api->options.tls_certificate && ++api->barren_turns % BARREN_TURNS == 0)
        milliseconds = NAP_MILLISECONDS;
    return 1e-3 * (double)milliseconds;
}

/* The turn's requests read in one transaction, which spares each of them the database's locks. They still see
 * every change whose `done` has run, since that happens between turns. */
static void serve_requests(struct api *api) {
    struct error ignored;
    struct database *database = api->storage->queue->database;
    bool begun = DATABASE_RUN(database, &ignored, "BEGIN");
    (void)MHD_run(api->http);
    if (begun)
        (void)DATABASE_RUN(database, &ignored, "COMMIT");
}

double api_turn(struct api *api) {
    double next = events_turn(api);
    serve_requests(api);
    next = fmin(next, waiting_turn(api));
    next = fmin(next, callbacks_turn(api->callbacks));
    next = fmin(next, connections_sweep(api->connections));
    return fmin(next, clock_seconds() + seconds_to_next_turn(api));
}

void api_stop(struct api *api) {
    api->stopping = true;
}

bool api_has_stopped(const struct api *api) {
    return api->stopping && api->suspended == 0 && api->chores == 0;
}
