/* Raw strips to float32 pixels on the CPU. Work is shared out in runs of one row's pixels. */
#include "kernels/cpu/cpu.h"

enum { RUN = 32 };

/* Reads along whichever axis the strip stores contiguously. */
#define CONVERT(identifier, c_type, name)                                                                    \
    CPU_CLONES static void convert_##identifier(const struct pixels_convert *args, int64_t start, int count, \
                                                float *restrict out) {                                       \
        struct strides strides = strip_strides(&args->strip);                                                \
        const c_type *in = (const c_type *)args->strip.data + start;                                         \
        const struct pixel_band *bands = args->bands;                                                        \
        int64_t stride = args->pixels.stride;                                                                \
        for (int band = 0; band < args->band_count; band++) {                                                \
            const struct band_coding coding = bands[band].coding;                                            \
            const c_type *samples = in + bands[band].source * strides.band;                                  \
            c_type run[RUN] = {0};                                                                           \
            float values[RUN];                                                                               \
            if (strides.x == 1 && count == RUN)                                                              \
                memcpy(run, samples, sizeof run);                                                            \
            else                                                                                             \
                for (int i = 0; i < count; i++)                                                              \
                    run[i] = samples[i * strides.x];                                                         \
            for (int i = 0; i < RUN; i++)                                                                    \
                values[i] = pixel_value((double)run[i], &coding);                                            \
            for (int i = 0; i < count; i++)                                                                  \
                out[i * stride + band] = values[i];                                                          \
        }                                                                                                    \
    }
SAMPLE_TYPES(CONVERT)

CPU_CLONES static void finish_pixel(const struct pixels_convert *args, int64_t pixel) {
    float *row = args->pixels.data + pixel * args->pixels.stride;
    int bands = args->band_count, missing = 0;
    for (int band = 0; band < bands; band++)
        missing += isnan(row[band]) != 0;
    bool valid = pixel_is_valid(args, pixel, missing);
    for (int band = 0; args->census && band < bands; band++)
        row[band] = !isnan(row[band]);
    for (int column = valid ? bands : 0; column < args->pixels.columns; column++)
        row[column] = valid && column == bands;
    if (args->valid)
        args->valid[pixel] = valid;
}

static void convert_run(const struct pixels_convert *args, int64_t row, int64_t x) {
    struct strides strides = strip_strides(&args->strip);
    int64_t first = row * args->strip.width + x;
    int count = (int)LESSER(RUN, args->strip.width - x);
    switch (args->strip.type) {
#define X(identifier, c_type, name)                                            \
    case identifier:                                                           \
        convert_##identifier(args, row *strides.y + x * strides.x, count,      \
                             args->pixels.data + first * args->pixels.stride); \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    for (int i = 0; i < count; i++)
        finish_pixel(args, first + i);
}

void cpu_pixels_convert(struct stream *stream, const struct pixels_convert *args) {
    (void)stream;
#pragma omp parallel for collapse(2) schedule(dynamic, 8)
    for (int64_t row = 0; row < args->strip.rows; row++)
        for (int64_t x = 0; x < args->strip.width; x += RUN)
            convert_run(args, row, x);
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
