/* A stream's memory is bounded however slowly it is read. Events wait as text while that is short, and after
 * that as job numbers, whose state is read when their turn comes. When even those overflow the stream ends,
 * and its client starts again from the present state. */
#include "api/events.h"

#include "api/dismissed.h"
#include "api/reply.h"
#include "api/routes.h"
#include "api/status.h"
#include "base/common.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_AMPLE_BYTES = 32 << 10,
    SOCKET_BYTES = 64 << 10,
    BLOCK_BYTES = 16 << 10,
    BACKLOG_MOST = DISMISSED_PLACES,
    BACKLOG_RECENT = 256, /* a job is not noted again while it is among these */
    PAGE_JOBS = 32,
    USER_STREAMS_MOST = 64,
    CHECK_SECONDS = 1,
};

struct stream {
    struct request *request;
    LIST_ENTRY(stream) link;
    int64_t number;         /* of the one job that it follows, or 0 */
    struct job_filter live; /* the owner, and where the listing of the present state has got to */
    bool listing, ending;
    double last_sent;

    char *text;
    size_t size;
    int64_t *backlog; /* a ring */
    size_t backlog_first, backlog_count;
};

static void wake(struct stream *stream) {
    if (stream->request->suspended)
        request_resume(stream->request);
}

static void end(struct stream *stream) {
    stream->ending = true;
    wake(stream);
}

/* NULL stands for a text that could not be made. */
static void add_text(struct stream *stream, const char *text) {
    size_t size = text ? strlen(text) : 0;
    char *grown = text && !stream->ending ? realloc(stream->text, stream->size + size + 1) : NULL;
    if (!grown) {
        end(stream);
        return;
    }
    stream->text = grown;
    memcpy(grown + stream->size, text, size + 1);
    stream->size += size;
    wake(stream);
}

static void overflow(struct stream *stream) {
    add_text(stream,
             "event: overflow\ndata: {\"detail\":\"The stream was read too slowly. Open it again.\"}\n\n");
    end(stream);
}

static void add_status(struct stream *stream, const struct job_record *job) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    const char *text = status_text(&scope, stream->request, job, &ignored);
    add_text(stream, text ? scope_printf(&scope, &ignored, "event: status\ndata: %s\n\n", text) : NULL);
    if (stream->number && !job_is_live(job))
        end(stream);
}

static int64_t *backlog_at(const struct stream *stream, size_t index) {
    return &stream->backlog[(stream->backlog_first + index) % BACKLOG_MOST];
}

/* A job is always dismissed before it is deleted, unless its owner is purged. */
static void postpone(struct stream *stream, const struct job_record *job) {
    int64_t number = job->number;
    if (job->status == JOB_DISMISSED)
        dismissed_keep(&stream->request->api->dismissed, job);
    for (size_t back = 1; back <= LESSER(stream->backlog_count, BACKLOG_RECENT); back++)
        if (*backlog_at(stream, stream->backlog_count - back) == number)
            return;
    if (!stream->backlog)
        stream->backlog = malloc(BACKLOG_MOST * sizeof *stream->backlog);
    if (!stream->backlog || stream->backlog_count == BACKLOG_MOST)
        overflow(stream);
    else
        *backlog_at(stream, stream->backlog_count++) = number;
}

void events_note(struct api *api, const struct job_record *job) {
    struct stream *stream;
    LIST_FOREACH(stream, &api->streams, link) {
        bool follows = stream->number ? stream->number == job->number
                                      : stream->live.owner == OWNER_ANY || stream->live.owner == job->owner;
        if (!follows || stream->ending)
            continue;
        if (stream->size < TEXT_AMPLE_BYTES && stream->backlog_count == 0)
            add_status(stream, job);
        else
            postpone(stream, job);
    }
}

static void add_listed(void *context, const struct job_record *job) {
    struct stream *stream = context;
    add_status(stream, job);
    stream->live.created_to = job->created;
    stream->live.number_below = job->number;
    stream->listing = true;
}

static void list_more(struct stream *stream) {
    struct error ignored;
    struct job_filter filter = stream->live;
    stream->listing = false;
    if (!queue_list(stream->request->api->storage->queue, &filter, add_listed, stream, &ignored))
        end(stream);
}

static void catch_up(struct stream *stream) {
    const struct api *api = stream->request->api;
    struct error ignored;
    struct job_record job;
    int64_t number = *backlog_at(stream, 0);
    stream->backlog_first++;
    stream->backlog_count--;
    if (queue_get(api->storage->queue, number, &job, &ignored) &&
        (job.number || dismissed_find(api->dismissed, number, &job)))
        add_status(stream, &job);
    else
        overflow(stream);
}

static ssize_t give_text(void *context, uint64_t position, char *buffer, size_t room) {
    (void)position;
    struct stream *stream = context;
    while (!stream->ending && stream->size < BLOCK_BYTES && (stream->listing || stream->backlog_count))
        (stream->listing ? list_more : catch_up)(stream);
    if (stream->size == 0 && (stream->ending || stream->request->api->stopping))
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (stream->size == 0) {
        request_pause(stream->request);
        return 0;
    }
    size_t size = LESSER(room, stream->size);
    memcpy(buffer, stream->text, size);
    stream->size -= size;
    memmove(stream->text, stream->text + size, stream->size);
    stream->last_sent = clock_seconds();
    return (ssize_t)size;
}

static void drop_departed(struct api *api) {
    struct stream *stream;
    LIST_FOREACH(stream, &api->streams, link) {
        if (!stream->ending && (api->stopping || request_has_left(stream->request)))
            end(stream);
    }
}

double events_turn(struct api *api) {
    if (LIST_EMPTY(&api->streams))
        return INFINITY;
    double now = clock_seconds();
    if (now < api->streams_check && !api->stopping)
        return api->streams_check;
    drop_departed(api);
    struct stream *stream;
    LIST_FOREACH(stream, &api->streams, link) {
        if (stream->request->suspended &&
            now + CHECK_SECONDS - stream->last_sent >= api->options.heartbeat_seconds)
            add_text(stream, ": heartbeat\n\n");
    }
    return api->streams_check = now + CHECK_SECONDS;
}

static void close_stream(void *context) {
    struct stream *stream = context;
    struct api *api = stream->request->api;
    LIST_REMOVE(stream, link);
    if (--api->stream_count == 0) {
        free(api->dismissed);
        api->dismissed = NULL;
    }
    free(stream->text);
    free(stream->backlog);
}

/* No user can take more than half of the streams. */
static bool check_room(const struct request *request, struct error *err) {
    const struct api *api = request->api;
    int own = 0, all = 0, own_most = LESSER(USER_STREAMS_MOST, api->streams_most / 2);
    const struct stream *stream;
    LIST_FOREACH(stream, &api->streams, link) {
        bool counts = !stream->ending || stream->size > 0;
        own += counts && stream->request->user == request->user;
        all += counts;
    }
    if (own >= own_most)
        return FAIL(
            err, ERROR_QUOTA, NULL,
            "You have %d event streams open, which is the limit. Close some; /events follows all your "
            "jobs in one.",
            own);
    return all < api->streams_most || FAIL(err, ERROR_UNAVAILABLE, NULL,
                                           "The server has %d event streams open. Poll /jobs instead.", all);
}

static struct stream *open_stream(struct request *request, struct error *err) {
    if (!check_room(request, err)) {
        drop_departed(request->api);
        if (!check_room(request, err))
            return NULL;
    }
    struct stream *stream = SCOPE_NEW(&request->scope, struct stream, 1, err);
    if (!stream)
        return NULL;
    stream->request = request;
    LIST_INSERT_HEAD(&request->api->streams, stream, link);
    request->api->stream_count++;
    (void)setsockopt(request_socket(request), SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    bool opened =
        scope_defer(&request->scope, close_stream, stream, err) &&
        reply_header(request, err, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store") &&
        reply_header(request, err, "X-Accel-Buffering", "no") &&
        reply_response(
            request, MHD_HTTP_OK, "text/event-stream",
            MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, give_text, stream, NULL), err);
    return opened ? stream : NULL;
}

bool events_get(struct request *request, struct error *err) {
    struct job_filter live = queue_filter(request->user);
    struct stream *stream = users_read_owner(request, &live.owner, err) ? open_stream(request, err) : NULL;
    if (!stream)
        return false;
    live.statuses = "[\"accepted\", \"running\"]";
    live.limit = PAGE_JOBS;
    stream->live = live;
    /* Some clients see the headers only with the first bytes of the body. */
    add_text(stream, ": open\n\n");
    list_more(stream);
    return true;
}

bool events_get_job(struct request *request, struct error *err) {
    struct stream *stream = jobs_find(request, request->names[0], err) ? open_stream(request, err) : NULL;
    if (!stream)
        return false;
    stream->number = request->job.number;
    add_status(stream, &request->job);
    return true;
}
