#include "workers/methods/feed.h"

/* Stands between a cube and its source. Any cube that is made from it with another `read` still gets its own
 * samples. */
struct keep {
    struct stream *stream;
    struct cube source;
    char *samples; /* a strip of `capacity` rows, of which the first `rows` are filled */
    int capacity, rows;
};

struct feed {
    struct stream *stream;
    struct scope *scope;
    const struct cube *cube;
    struct keep *keep; /* or NULL */
    int most_rows, turn;
    struct staging buffers[2];
    struct marker *sent[2]; /* the host's buffer is free */
    struct marker *passed;  /* the work before the last load is done */
};

static void exchange_rows(const struct keep *keep, int first_row, int rows, void *data, bool is_to_keep) {
    int64_t planes = keep->source.interleave == INTERLEAVE_BSQ ? keep->source.bands : 1;
    int64_t line = cube_row_bytes(&keep->source) / planes, bytes = rows * line, step = keep->capacity * line;
    char *kept = keep->samples + first_row * line;
    if (is_to_keep)
        DEVICE_RUN(keep->stream, lines_copy, kept, data, step, bytes, bytes, planes);
    else
        DEVICE_RUN(keep->stream, lines_copy, data, kept, bytes, step, bytes, planes);
}

static bool read_kept(void *context, int first_row, int rows, void *data, struct error *err) {
    const struct keep *keep = context;
    if (first_row + rows > keep->rows)
        return keep->source.read(keep->source.context, first_row, rows, data, err);
    exchange_rows(keep, first_row, rows, data, false);
    return device_wait(keep->stream, err);
}

bool feed_keep(struct stream *stream, struct scope *scope, struct cube *cube, bool is_costly,
               struct error *err) {
    if (stream->backend->shares_host_memory && !is_costly)
        return true;
    int64_t bytes = cube->height * cube_row_bytes(cube);
    int64_t fitting = device_claim_spare(stream, bytes / 2, bytes) / cube_row_bytes(cube);
    if (fitting == 0)
        return true;
    struct keep *keep = SCOPE_NEW(scope, struct keep, 1, err);
    char *samples = keep ? device_alloc(stream, scope, fitting, cube_row_bytes(cube), err) : NULL;
    if (!samples)
        return false;
    *keep = (struct keep){stream, *cube, samples, .capacity = (int)fitting};
    cube->read = read_kept;
    cube->context = keep;
    return true;
}

static bool wait_for(struct stream *stream, struct marker **marker, struct error *err) {
    struct marker *awaited = *marker;
    *marker = NULL;
    return device_wait_for(stream, awaited, err);
}

/* Gives the markers back. The stream keeps any failure for a later wait. */
static void feed_close(void *object) {
    struct feed *feed = object;
    struct error unheard;
    (void)wait_for(feed->stream, &feed->sent[0], &unheard);
    (void)wait_for(feed->stream, &feed->sent[1], &unheard);
    (void)wait_for(feed->stream, &feed->passed, &unheard);
}

struct feed *feed_open(struct stream *stream, struct scope *scope, const struct cube *cube, int most_rows,
                       struct error *err) {
    struct feed *feed = SCOPE_NEW(scope, struct feed, 1, err);
    if (!feed)
        return NULL;
    *feed = (struct feed){stream, scope, cube, cube->read == read_kept ? cube->context : NULL,
                          .most_rows = most_rows};
    return scope_defer(scope, feed_close, feed, err) ? feed : NULL;
}

/* A buffer that `is_new` is ours only in the order of the stream, so its copy cannot go ahead. */
static bool transfer(struct feed *feed, int first_row, const struct strip *strip, bool is_new,
                     struct error *err) {
    const struct cube *cube = feed->cube;
    struct stream *stream = feed->stream;
    struct marker **sent = &feed->sent[feed->turn];
    void *host = cube->resident ? (char *)cube->resident + first_row * cube_row_bytes(cube)
                                : feed->buffers[feed->turn].host;
    if (!wait_for(stream, sent, err) ||
        !(cube->resident || cube->read(cube->context, first_row, (int)strip->rows, host, err)) ||
        !wait_for(stream, &feed->passed, err))
        return false;
    feed->passed = device_mark(stream);
    if (is_new)
        device_copy(stream, strip->data, host, strip_bytes(strip));
    *sent = is_new ? device_mark(stream) : device_send(stream, strip->data, host, strip_bytes(strip));
    return true;
}

bool feed_load(struct feed *feed, int first_row, int rows, struct strip *strip, struct error *err) {
    const struct cube *cube = feed->cube;
    struct keep *keep = feed->keep;
    if (cube->resident && !cube->is_pinned) {
        *strip = cube_strip(cube, rows, (char *)cube->resident + first_row * cube_row_bytes(cube));
        return true;
    }
    feed->turn = !feed->turn && !feed->stream->backend->shares_host_memory;
    struct staging *buffer = &feed->buffers[feed->turn];
    bool is_new = !buffer->host;
    if (is_new &&
        !device_staging(feed->stream, feed->scope, feed->most_rows * cube_row_bytes(cube), buffer, err))
        return false;
    *strip = cube_strip(cube, rows, buffer->device);
    if (keep && first_row + rows <= keep->rows) {
        if (!wait_for(feed->stream, &feed->passed, err))
            return false;
        feed->passed = device_mark(feed->stream);
        exchange_rows(keep, first_row, rows, strip->data, false);
        return true;
    }
    if (!transfer(feed, first_row, strip, is_new, err))
        return false;
    if (keep && first_row <= keep->rows && first_row + rows <= keep->capacity) {
        exchange_rows(keep, first_row, rows, strip->data, true);
        keep->rows = first_row + rows;
    }
    return true;
}
