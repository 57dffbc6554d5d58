/* A request in progress, as handlers see it. Handlers run on the loop and never wait: one that needs the disk
 * or a job suspends its request, and names the handler that will answer once it is resumed. */
#pragma once
#include "api/metrics.h"
#include "api/options.h"
#include "base/json.h"
#include "daemon/scheduler.h"

#include <microhttpd.h>
#include <sys/queue.h>

struct api {
    struct api_options options;
    const struct storage *storage;
    struct scheduler *scheduler;
    struct MHD_Daemon *http;
    struct connections *connections;
    const char *url;
    struct callbacks *callbacks;
    LIST_HEAD(, request) waiting; /* executions that wait for their jobs */
    int waiting_count, waiting_most;
    double waiting_check; /* the first of their time limits, or earlier */
    LIST_HEAD(, stream) streams;
    int stream_count, streams_most;
    double streams_check; /* when events.c next looks at them all */
    struct dismissed *dismissed;
    struct metrics metrics;
    unsigned barren_turns; /* since a request or a download last moved */
    int suspended, chores; /* the server has stopped only once both are 0 */
    bool stopping;
};

struct request;

/* Sets the request's reply, or suspends it, or fails; the error then becomes a problem document. */
typedef bool handler(struct request *request, struct error *err);

struct header {
    const char *name, *value;
    struct header *next;
};

struct request {
    struct scope scope;
    struct api *api;
    struct MHD_Connection *connection;
    const char *path;     /* percent-decoded */
    const char *base;     /* http://HOST, as the client reached the server */
    const char *names[2]; /* what stood for the route's {parameters} */
    bool reading;         /* the method is GET or HEAD */
    int64_t user;

    char *body; /* unless the route takes an upload */
    size_t body_size;
    struct upload *upload;
    struct block *inward; /* of the upload, not yet written */

    handler *next;
    bool suspended, was_suspended;
    bool cut;              /* its token has ended, so what has arrived of it must not be carried out */
    struct error error;    /* once set, this is the answer */
    const char *exception; /* the OGC exception that the error stands for, if any */

    struct job_record job; /* the one that the request is about */
    struct pipeline *pipeline;
    struct chore chore;
    handler *work;
    void *state; /* the handler's own */
    struct {
        LIST_ENTRY(request) link;
        bool placed;
        double seconds, until; /* the latter is 0 until it begins to wait */
    } waiter;

    unsigned status;
    struct MHD_Response *reply;
    struct header *headers;
};

int request_socket(const struct request *request);
/* Whether the client has hung up, which libmicrohttpd does not notice while the request is suspended. */
bool request_has_left(const struct request *request);

/* NULL when absent. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* The body, which must be an object like the example, as a new reference. */
json_t *request_json(const struct request *request, const char *example, struct error *err);

/* Each leaves `value` as it is when the parameter is absent. A limit above `most` counts as `most`. */
bool request_query_flag(const struct request *request, const char *name, bool *value, struct error *err);
bool request_query_integer(const struct request *request, const char *name, int64_t least, int64_t *value,
                           struct error *err);
bool request_query_limit(const struct request *request, int64_t most, int64_t *value, struct error *err);

/* Percent-decodes in place. %00 becomes a control character, which no address may hold, and so cuts nothing
 * short. */
size_t url_decode(char *text);

/* These two return a string that lasts as long as the request, or NULL for want of memory.
 * The first is the absolute URL of a path; the second is this request's URL with one parameter changed. */
const char *request_url(struct request *request, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *request_url_with(struct request *request, const char *name, const char *value);

/* `next` must not suspend again. It is passed over if the request's error is set meanwhile. */
void request_suspend(struct request *request, handler *next);
/* Suspends it in the middle of its body or of its reply. */
void request_pause(struct request *request);
/* Takes a `struct request`, so that it can serve as a callback. */
void request_resume(void *request);

/* Runs `work` off the loop, where it may touch nothing but its request and the store, and then `next`. */
void request_offload(struct request *request, handler *work, handler *next);
/* Its part off the loop: runs the request's `work`, and keeps any error. */
void request_work(void *context);
