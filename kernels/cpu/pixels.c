/* Raw strips to float32 pixels on the CPU. A few pixels' samples are gathered as the output will lie, so that
 * one vector loop converts them, however few the bands. */
#include "kernels/cpu/cpu.h"

#include <stdlib.h>

enum {
    GROUP_VALUES = 256,
    VECTOR = 32,
    COPY_RUN = 16,
    RUN_VALUES = 1 << 16,
    AHEAD = 48, /* pixels: the bands are more streams than a processor follows by itself */
};

/* For each of `size` values of a group of pixels. Columns past the bands are samples of 0 with an offset. */
struct layout {
    int pixels, size;
    double *scales, *offsets, *nodata;
    int64_t *places; /* of each band's sample, from the pixel's first */
    bool are_adjacent;
};

/* For a pixel that may not be plainly valid. */
static void settle_pixel(const struct pixels_convert *args, int64_t pixel) {
    float *row = args->pixels.data + pixel * args->pixels.stride;
    int bands = args->band_count, missing = 0;
    for (int band = 0; band < bands; band++)
        missing += isnan(row[band]) != 0;
    bool valid = pixel_is_valid(args, pixel, missing);
    for (int band = 0; args->census && band < bands; band++)
        row[band] = !isnan(row[band]);
    if (!valid)
        memset(row, 0, sizeof *row * args->pixels.columns);
    if (args->valid)
        args->valid[pixel] = valid;
}

/* Converts a group of the `left` pixels that remain of a run, whose samples begin at `in`. Its last vector
 * may spill into the next group. `samples` starts as zeros, and has small integers as ints, which GCC
 * vectorises in full. Whole runs of integers are copied, since what spills over is scaled by 0. */
#define CONVERT(identifier, c_type, name)                                                                    \
    CPU_CLONES static void convert_##identifier(const struct pixels_convert *args, struct layout layout,     \
                                                const c_type *in, int64_t pixel, int64_t left,               \
                                                __typeof__(+*in) samples[restrict], float *spare) {          \
        int64_t step = strip_strides(&args->strip).x, bands = args->band_count,                              \
                columns = args->pixels.columns;                                                              \
        int count = (int)LESSER(layout.pixels, left);                                                        \
        float *out = args->pixels.data + pixel * args->pixels.stride;                                        \
        float *values = args->pixels.stride == columns && left * columns >= layout.size ? out : spare;       \
        for (int i = 0; layout.are_adjacent && i < count; i++) {                                             \
            const c_type *from = in + i * step + layout.places[0];                                           \
            int band = 0;                                                                                    \
            if ((identifier) < SAMPLE_F32 && (left - i - 1) * step >= COPY_RUN)                              \
                for (; band < bands; band += COPY_RUN)                                                       \
                    _Pragma("omp simd") for (int k = 0; k < COPY_RUN; k++) samples[i * columns + band + k] = \
                        from[band + k];                                                                      \
            for (; band < bands; band++)                                                                     \
                samples[i * columns + band] = from[band];                                                    \
        }                                                                                                    \
        for (int band = 0; !layout.are_adjacent && band < bands; band++) {                                   \
            __builtin_prefetch(in + layout.places[band] + AHEAD * step);                                     \
            for (int i = 0; i < count; i++)                                                                  \
                samples[i * columns + band] = in[i * step + layout.places[band]];                            \
        }                                                                                                    \
        int has_doubts = args->census || args->mask.data;                                                    \
        _Pragma("omp simd reduction(| : has_doubts)") for (int i = 0; i < layout.size; i++) {                \
            struct band_coding coding = {layout.scales[i], layout.offsets[i], layout.nodata[i]};             \
            values[i] = pixel_value((double)samples[i], &coding);                                            \
            has_doubts |= values[i] != values[i];                                                            \
        }                                                                                                    \
        if (values != out)                                                                                   \
            memcpy(out, values, sizeof *values *count *columns);                                             \
        for (int i = 0; i < count; i++)                                                                      \
            if (has_doubts ||                                                                                \
                sample_may_be_fill((double)samples[i * columns], layout.nodata[0], args->band_count))        \
                settle_pixel(args, pixel + i);                                                               \
    }
SAMPLE_TYPES(CONVERT)

static void convert_run(const struct pixels_convert *args, const struct layout *layout, int64_t row,
                        int64_t x, int64_t end, double *room) {
    struct strides strides = strip_strides(&args->strip);
    if (args->valid)
        memset(args->valid + row * args->strip.width + x, 1, end - x);
    for (; x < end; x += layout->pixels)
        switch (args->strip.type) {
#define X(identifier, c_type, name)                                                                         \
    case identifier:                                                                                        \
        convert_##identifier(                                                                               \
            args, *layout, (const c_type *)args->strip.data + row * strides.y + x * strides.x,              \
            row * args->strip.width + x, end - x, (void *)room, (float *)(room + layout->size + COPY_RUN)); \
        break;
            SAMPLE_TYPES(X)
#undef X
        }
}

static bool lay_out(struct stream *stream, const struct pixels_convert *args, struct layout *layout) {
    int bands = args->band_count, columns = args->pixels.columns;
    int64_t band_step = strip_strides(&args->strip).band;
    int pixels = args->pixels.stride == columns ? GREATER(GROUP_VALUES / columns, band_step > 1 ? 4 : 1) : 1;
    size_t size = ROUND_UP(pixels * columns, VECTOR);
    double *memory = cpu_scratch(stream, 4 * sizeof *memory * size);
    if (!memory)
        return false;
    *layout = (struct layout){
        pixels, (int)size, memory, memory + size, memory + 2 * size, (int64_t *)(memory + 3 * size), true};
    for (int i = 0; i < layout->size; i++) {
        int column = i % columns;
        struct band_coding coding = i < pixels * columns && column < bands
                                        ? args->bands[column].coding
                                        : (struct band_coding){0, column == bands, NAN};
        layout->scales[i] = coding.scale, layout->offsets[i] = coding.offset,
        layout->nodata[i] = coding.nodata;
    }
    for (int band = 0; band < bands; band++) {
        layout->places[band] = args->bands[band].source * band_step;
        layout->are_adjacent &= layout->places[band] == layout->places[0] + band;
    }
    return true;
}

void cpu_pixels_convert(struct stream *stream, const struct pixels_convert *args) {
    struct layout layout;
    if (!lay_out(stream, args, &layout))
        return;
    int64_t run = (int64_t)DIVIDE_UP(RUN_VALUES, layout.size) * layout.pixels;
#pragma omp parallel
    {
        double *room = cpu_scratch(stream, 2 * sizeof *room * (layout.size + COPY_RUN));
        if (room)
            memset(room, 0, sizeof *room * layout.size);
#pragma omp for collapse(2) schedule(guided)
        for (int64_t row = 0; row < args->strip.rows; row++)
            for (int64_t x = 0; x < args->strip.width; x += run)
                if (room)
                    convert_run(args, &layout, row, x, LESSER(x + run, args->strip.width), room);
        free(room);
    }
    free(layout.scales);
}

/* Pixels from `first` to before `end`, of one row. Most are valid, so they are subtracted as one. */
CPU_CLONES static void subtract_run(const struct pixels_difference args, int64_t first, int64_t end) {
    int64_t columns = args.pixels.columns, in = args.pixels.stride, out = args.differences.stride;
    bool as_one = in == columns && out == columns;
    int64_t inner_end = end - (end % args.width == 0);
    for (int64_t i = first * columns; as_one && i < inner_end * columns; i++)
        args.differences.data[i] = args.pixels.data[i] - args.pixels.data[i + columns];
    for (int64_t pixel = first; pixel < end; pixel++) {
        float *row = args.differences.data + pixel * out;
        row[columns - 1] = pixel_difference(&args, pixel, pixel == inner_end, (int)columns - 1);
        for (int column = 0; (!as_one || row[columns - 1] == 0) && column < columns - 1; column++)
            row[column] = pixel_difference(&args, pixel, pixel == inner_end, column);
    }
}

void cpu_pixels_difference(struct stream *stream, const struct pixels_difference *args) {
    (void)stream;
    int64_t run = DIVIDE_UP(RUN_VALUES, args->pixels.columns);
#pragma omp parallel for collapse(2) schedule(guided)
    for (int64_t start = 0; start < args->count; start += args->width)
        for (int64_t x = 0; x < args->width; x += run)
            subtract_run(*args, start + x, start + LESSER(x + run, args->width));
}
