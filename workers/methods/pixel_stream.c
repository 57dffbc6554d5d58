#include "workers/methods/pixel_stream.h"

#include "workers/methods/feed.h"

static int strip_rows(const struct pixel_source *source) {
    return cube_strip_rows(source->cube,
                           2 * (int64_t)sizeof(float) * (source->band_count + 1) + source->working_bytes);
}

int64_t pixel_stream_capacity(const struct pixel_source *source) {
    return (int64_t)strip_rows(source) * source->cube->width;
}

bool pixel_stream_run(struct task *task, const struct team *team, const struct pixel_source *source,
                      const char *stage, pixel_visitor *visit, void *context, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    int step = strip_rows(source), columns = source->band_count + 1;
    int64_t capacity = pixel_stream_capacity(source);
    struct pixels_convert convert = {
        .band_count = source->band_count,
        .bands = device_upload(stream, &scope, source->bands, source->band_count, sizeof *source->bands, err),
        .mask_nodata = source->mask ? source->mask->coding->nodata : NAN,
        .census = source->census,
        .pixels = {DEVICE_NEW(stream, &scope, float, capacity *columns, err), columns, columns},
        .valid = DEVICE_NEW(stream, &scope, uint8_t, capacity, err)};
    struct feed *image = feed_open(stream, &scope, source->cube, step, err);
    struct feed *mask = source->mask ? feed_open(stream, &scope, source->mask, step, err) : NULL;
    if (!convert.bands || !convert.pixels.data || !convert.valid || !image || (source->mask && !mask))
        return false;
    struct share own = team_share((struct sharing){team, source->cube->height, 1});
    for (int done = 0; done < own.count; done += step) {
        int row = (int)own.first + done, rows = LESSER(step, (int)own.count - done);
        if (!task_progress(task, (double)done / (double)own.count, stage, err) ||
            !feed_load(image, row, rows, &convert.strip, err) ||
            (mask && !feed_load(mask, row, rows, &convert.mask, err)))
            return false;
        stream->backend->pixels_convert(stream, &convert);
        struct pixel_strip strip = {row, rows, (int64_t)rows * source->cube->width, convert.pixels,
                                    convert.valid};
        if (!visit(context, &strip, err))
            return false;
    }
    return true;
}
