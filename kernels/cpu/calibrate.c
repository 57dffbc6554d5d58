/* Calibration on the CPU, in spans short enough that a second pass, or the next band of the same pixels,
 * finds them in the cache. */
#include "kernels/cpu/cpu.h"

enum { SPAN = 4096, SPAN_BY_PIXEL = 256, PARALLEL_FROM = 1 << 16 };

typedef void span_function(const void *input, int64_t step, float *output, int64_t count,
                           struct band_calibration band);

#define X(identifier, type, name)                                                                     \
    CPU_CLONES static void span_##identifier(const void *input, int64_t step, float *restrict output, \
                                             int64_t count, struct band_calibration band) {           \
        const type *samples = input;                                                                  \
        if (step == 1)                                                                                \
            for (int64_t i = 0; i < count; i++)                                                       \
                output[i] = CALIBRATE_SAMPLE(identifier, samples[i], &band);                          \
        else                                                                                          \
            for (int64_t i = 0; i < count; i++)                                                       \
                output[i] = CALIBRATE_SAMPLE(identifier, samples[i * step], &band);                   \
    }
SAMPLE_TYPES(X)
#undef X

#define X(identifier, type, name) span_##identifier,
static span_function *const span_functions[] = {SAMPLE_TYPES(X)};
#undef X

CPU_CLONES static void span_to_kelvin(float *values, int64_t count, struct band_calibration band) {
    for (int64_t i = 0; i < count; i++)
        values[i] = calibrate_kelvin(values[i], &band);
}

void cpu_calibrate(struct stream *stream, const struct calibrate *args) {
    (void)stream;
    int64_t pixels = args->rows * args->input.width, step = strip_strides(&args->input).x;
    int64_t runs = calibrate_runs_per_band(args), length = pixels / runs,
            span = step == 1 ? SPAN : SPAN_BY_PIXEL;
#pragma omp parallel for collapse(2) if (pixels * args->band_count >= PARALLEL_FROM)
    for (int64_t run = 0; run < runs; run++)
        for (int64_t first = 0; first < length; first += span)
            for (int b = 0; b < args->band_count; b++) {
                const struct band_calibration *band = &args->bands[b];
                int64_t start = calibrate_run_start(args, band, run) + first * step;
                const char *input = (const char *)args->input.data + start * sample_size(args->input.type);
                float *output = args->output + b * pixels + run * length + first;
                int64_t count = LESSER(span, length - first);
                span_functions[args->input.type](input, step, output, count, *band);
                if (band->k1 > 0)
                    span_to_kelvin(output, count, *band);
            }
}

CPU_CLONES static void flatten_row(float *restrict values, const float *dark, const float *white,
                                   int64_t width) {
    for (int64_t i = 0; i < width; i++)
        values[i] = flat_field_value(values[i], dark[i], white[i]);
}

void cpu_flat_field(struct stream *stream, const struct flat_field *args) {
    (void)stream;
    int64_t rows = args->bands * args->rows;
#pragma omp parallel for if (rows * args->width >= PARALLEL_FROM)
    for (int64_t row = 0; row < rows; row++)
        flatten_row(args->values + row * args->width, flat_field_row(args, args->dark, row),
                    flat_field_row(args, args->white, row), args->width);
}
