#include "workers/methods/pixel_stream.h"

/* Two buffers that take turns. `copied` marks the last use of each on the host. */
struct feed {
    const struct cube *cube;
    struct staging buffers[2];
    struct marker *copied[2];
};

static int strip_rows(const struct pixel_source *source) {
    return cube_strip_rows(source->cube,
                           2 * (int64_t)sizeof(float) * (source->band_count + 1) + source->working_bytes);
}

int64_t pixel_stream_capacity(const struct pixel_source *source) {
    return (int64_t)strip_rows(source) * source->cube->width;
}

static bool feed_open(struct stream *stream, struct scope *scope, struct feed *feed, int rows,
                      struct error *err) {
    if (!feed->cube || feed->cube->resident)
        return true;
    size_t bytes = rows * cube_row_bytes(feed->cube);
    if (!device_staging(stream, scope, bytes, &feed->buffers[0], err))
        return false;
    feed->buffers[1] = feed->buffers[0];
    return rows == feed->cube->height || stream->backend->shares_host_memory ||
           device_staging(stream, scope, bytes, &feed->buffers[1], err);
}

static bool feed_load(struct stream *stream, struct feed *feed, int turn, struct share rows, bool is_reused,
                      struct strip *strip, struct error *err) {
    const struct cube *cube = feed->cube;
    if (!cube)
        return true;
    *strip = cube_strip(cube, (int)rows.count, feed->buffers[turn].device);
    if (cube->resident) {
        strip->data = (char *)cube->resident + rows.first * cube_row_bytes(cube);
        return true;
    }
    if (!device_wait_for(stream, feed->copied[turn], err) ||
        !cube->read(cube->context, (int)rows.first, (int)rows.count, feed->buffers[turn].host, err))
        return false;
    device_copy(stream, strip->data, feed->buffers[turn].host, strip_bytes(strip));
    feed->copied[turn] = is_reused ? device_mark(stream) : NULL;
    return true;
}

bool pixel_stream_run(struct task *task, const struct team *team, const struct pixel_source *source,
                      const char *stage, pixel_visitor *visit, void *context, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    struct feed image = {.cube = source->cube}, mask = {.cube = source->mask};
    int step = strip_rows(source), columns = source->band_count + 1;
    int64_t capacity = pixel_stream_capacity(source);
    struct pixels_convert convert = {
        .band_count = source->band_count,
        .bands = device_upload(stream, &scope, source->bands, source->band_count, sizeof *source->bands, err),
        .mask_nodata = source->mask ? source->mask->coding->nodata : NAN,
        .census = source->census,
        .pixels = {DEVICE_NEW(stream, &scope, float, capacity *columns, err), columns, columns},
        .valid = DEVICE_NEW(stream, &scope, uint8_t, capacity, err)};
    if (!convert.bands || !convert.pixels.data || !convert.valid ||
        !feed_open(stream, &scope, &image, step, err) || !feed_open(stream, &scope, &mask, step, err))
        return false;
    struct share own = team_share((struct sharing){team, source->cube->height, 1});
    for (int64_t done = 0, turn = 0; done < own.count; done += step, turn = !turn) {
        struct share rows = {own.first + done, LESSER(step, own.count - done)};
        bool is_reused = done + 2 * (int64_t)step < own.count;
        if (!task_progress(task, (double)done / (double)own.count, stage, err) ||
            !feed_load(stream, &image, (int)turn, rows, is_reused, &convert.strip, err) ||
            !feed_load(stream, &mask, (int)turn, rows, is_reused, &convert.mask, err))
            return false;
        stream->backend->pixels_convert(stream, &convert);
        struct pixel_strip strip = {(int)rows.first, (int)rows.count, rows.count * source->cube->width,
                                    convert.pixels, convert.valid};
        if (!visit(context, &strip, err))
            return false;
    }
    return true;
}
