/* The calibrate and flat_field operations, against plain double-precision arithmetic. */
#include "tests/unit/trial.h"

struct shape {
    enum sample_type type;
    enum interleave interleave;
    int64_t width;
};

enum { BANDS = 3, ROWS = 5, FIRST_ROW = 1, TAKEN_ROWS = 3 };

static const struct band_calibration bands[] = {
    {2, 0.7787, -6.98, NAN, .fill = 0},
    {0, 0.0671, -0.25, 7, NAN, 666.09f, 1282.71f},
    {2, -2e-5, 0.1, 3, .fill = 100},
};

static int64_t index_of(const struct shape *shape, int band, int64_t row, int64_t x) {
    return shape->interleave == INTERLEAVE_BSQ   ? ((int64_t)band * ROWS + row) * shape->width + x
           : shape->interleave == INTERLEAVE_BIL ? (row * BANDS + band) * shape->width + x
                                                 : (row * shape->width + x) * BANDS + band;
}

static void assert_near(float value, double expected, double tolerance) {
    if (isnan(expected) ? !isnan(value) : !(fabs(value - expected) <= tolerance))
        fail_msg("%.9g should be %.9g", value, expected);
}

/* Whole numbers in every type, so that fill occurs; and in floats, some that are not finite. */
static void *make_samples(struct trial *trial, enum sample_type type, int64_t count) {
    bool is_signed = type != SAMPLE_U8 && type != SAMPLE_U16 && type != SAMPLE_U32 && type != SAMPLE_U64;
    void *samples = trial_random(trial, type, count, is_signed ? -20 : 0, 120);
    for (int64_t i = 0; i < count; i++) {
        double value = i % 29 == 3 ? NAN : i % 31 == 4 ? INFINITY : round(sample_at(samples, type, i));
        if (type == SAMPLE_F32)
            ((float *)samples)[i] = (float)value;
        if (type == SAMPLE_F64)
            ((double *)samples)[i] = value;
    }
    return samples;
}

static void calibrate_case(struct trial *trial, const void *parameters) {
    const struct shape *shape = parameters;
    const void *samples = make_samples(trial, shape->type, shape->width * ROWS * BANDS);
    struct strip input = {NULL, shape->type, shape->interleave, shape->width, ROWS, BANDS};
    input.data = trial_input(trial, samples, (size_t)strip_bytes(&input));
    int64_t pixels = TAKEN_ROWS * shape->width;
    float *output =
        trial_output(trial, SAMPLE_F32, COUNT_OF(bands) * pixels, NULL, (struct tolerance){1e-6, 1e-6});
    DEVICE_RUN(trial->stream, calibrate, .input = input, .first_row = FIRST_ROW, .rows = TAKEN_ROWS,
               .bands = trial_input(trial, bands, sizeof bands), .band_count = COUNT_OF(bands),
               .output = output);

    const float *result = trial_read(trial, output);
    for (const struct band_calibration *band = bands; band < bands + COUNT_OF(bands); band++)
        for (int64_t i = 0; i < pixels; i++) {
            double sample =
                sample_at(samples, shape->type,
                          index_of(shape, band->source, FIRST_ROW + i / shape->width, i % shape->width));
            double value = band->gain * sample + band->offset;
            if (band->k1 > 0)
                value = value > 0 ? band->k2 / log(band->k1 / value + 1) : NAN;
            bool valid = isfinite(sample) && sample != band->nodata && sample != band->fill;
            assert_near(*result++, valid ? value : NAN, 1e-6 + 1e-6 * fabs(value));
        }
}

static void test_every_type_and_interleave(void **state) {
    (void)state;
    const int64_t widths[] = {1, 2, 3, 4, 37, 1024, 1367, 8195};
    for (enum sample_type type = SAMPLE_U8; type <= SAMPLE_F64; type++)
        for (enum interleave interleave = INTERLEAVE_BSQ; interleave <= INTERLEAVE_BIP; interleave++)
            for (int i = 0; i < COUNT_OF(widths); i++)
                assert_backends_agree(calibrate_case, &(struct shape){type, interleave, widths[i]});
}

static void test_logarithm(void **state) {
    (void)state;
    for (int i = 0; i < 100000; i++) {
        float x = (float)exp(i < 50000 ? 1e-5 * i : 1.7e-3 * (i - 50000));
        assert_near(calibrate_log(x), log((double)x), 3e-7 * log((double)x));
    }
}

/* The dark frame is a line, and the white one is whole. */
static void flat_field_case(struct trial *trial, const void *parameters) {
    int64_t width = *(const int64_t *)parameters, count = width * ROWS * BANDS;
    const float *scene = trial_random(trial, SAMPLE_F32, count, 0, 4000);
    const float *dark = trial_random(trial, SAMPLE_F32, width * BANDS, 0, 600);
    const float *white = trial_random(trial, SAMPLE_F32, count, 0, 4000);
    float *values = trial_output(trial, SAMPLE_F32, count, scene, EXACTLY);
    DEVICE_RUN(trial->stream, flat_field, .values = values, .width = width, .rows = ROWS, .bands = BANDS,
               .dark = {trial_input(trial, dark, (size_t)(width * BANDS) * sizeof(float)), 1},
               .white = {trial_input(trial, white, (size_t)count * sizeof(float)), ROWS});

    const float *result = trial_read(trial, values);
    for (int64_t i = 0; i < count; i++) {
        double level = dark[i / (width * ROWS) * width + i % width];
        double value = white[i] > level ? (scene[i] - level) / (white[i] - level) : NAN;
        assert_near(result[i], value, 1e-6 * fabs(value));
    }
}

static void test_flat_field(void **state) {
    (void)state;
    for (const int64_t *size = trial_sizes; *size; size++)
        assert_backends_agree(flat_field_case, size);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_type_and_interleave),
                                       cmocka_unit_test(test_logarithm), cmocka_unit_test(test_flat_field)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
