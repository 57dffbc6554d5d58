/* Raw strips to float32 pixels on the CPU. Work is shared out in runs of one row's pixels. */
#include "kernels/cpu/cpu.h"

#include <stdlib.h>

enum { RUN = 64 };

/* The bands, laid out so that loops along them vectorise. */
struct columns {
    double *scales, *offsets, *nodata;
    int64_t *places; /* of each band's sample, from the pixel's first */
    bool are_adjacent;
};

/* Returns how many of the pixel's bands are no-data. */
#define CONVERT(identifier, c_type, name)                                                                  \
    CPU_CLONES static int convert_##identifier(const c_type *in, const struct columns *columns, int bands, \
                                               float *restrict out) {                                      \
        c_type gathered[RUN];                                                                              \
        int missing = 0;                                                                                   \
        for (int first = 0; first < bands; first += RUN) {                                                 \
            int count = LESSER(RUN, bands - first);                                                        \
            const c_type *samples = columns->are_adjacent ? in + columns->places[first] : gathered;        \
            for (int i = 0; !columns->are_adjacent && i < count; i++)                                      \
                gathered[i] = in[columns->places[first + i]];                                              \
            for (int band = first; band < first + count; band++) {                                         \
                struct band_coding coding = {columns->scales[band], columns->offsets[band],                \
                                             columns->nodata[band]};                                       \
                out[band] = pixel_value((double)samples[band - first], &coding);                           \
                missing += isnan(out[band]) != 0;                                                          \
            }                                                                                              \
        }                                                                                                  \
        return missing;                                                                                    \
    }
SAMPLE_TYPES(CONVERT)

static void convert_pixel(const struct pixels_convert *args, const struct columns *columns, int64_t start,
                          int64_t pixel) {
    float *row = args->pixels.data + pixel * args->pixels.stride;
    int bands = args->band_count, missing = 0;
    switch (args->strip.type) {
#define X(identifier, c_type, name)                                                                    \
    case identifier:                                                                                   \
        missing = convert_##identifier((const c_type *)args->strip.data + start, columns, bands, row); \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    bool valid = pixel_is_valid(args, pixel, missing);
    for (int band = 0; args->census && band < bands; band++)
        row[band] = !isnan(row[band]);
    for (int column = valid ? bands : 0; column < args->pixels.columns; column++)
        row[column] = valid && column == bands;
    if (args->valid)
        args->valid[pixel] = valid;
}

void cpu_pixels_convert(struct stream *stream, const struct pixels_convert *args) {
    struct strides strides = strip_strides(&args->strip);
    size_t bands = args->band_count;
    double *memory = cpu_scratch(stream, 4 * sizeof *memory * bands);
    if (!memory)
        return;
    struct columns columns = {memory, memory + bands, memory + 2 * bands, (int64_t *)(memory + 3 * bands),
                              true};
    for (size_t band = 0; band < bands; band++) {
        struct band_coding coding = args->bands[band].coding;
        columns.scales[band] = coding.scale, columns.offsets[band] = coding.offset,
        columns.nodata[band] = coding.nodata;
        columns.places[band] = args->bands[band].source * strides.band;
        columns.are_adjacent &= columns.places[band] == columns.places[0] + (int64_t)band;
    }
#pragma omp parallel for collapse(2) schedule(dynamic, 4)
    for (int64_t row = 0; row < args->strip.rows; row++)
        for (int64_t first = 0; first < args->strip.width; first += RUN)
            for (int64_t x = first; x < LESSER(first + RUN, args->strip.width); x++)
                convert_pixel(args, &columns, row * strides.y + x * strides.x, row * args->strip.width + x);
    free(memory);
}

void cpu_pixels_difference(struct stream *stream, const struct pixels_difference *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic, 256)
    for (int64_t pixel = 0; pixel < args->count; pixel++) {
        bool ends_row = (pixel + 1) % args->width == 0;
        float *restrict out = args->differences.data + pixel * args->differences.stride;
        for (int column = 0; column < args->pixels.columns; column++)
            out[column] = pixel_difference(args, pixel, ends_row, column);
    }
}
