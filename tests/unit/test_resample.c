/* Loading a window and resampling it, against a direct sum in float64. */
#include "tests/unit/trial.h"

enum { WIDTH = 45, HEIGHT = 16, OUT_WIDTH = 37, OUT_ROWS = 11, OUT_SIZE = OUT_WIDTH * OUT_ROWS, NODATA = 3 };

/* The strip has one band more than the window, which leaves out its first. */
struct scene {
    int bands;
    enum sample_type type;
    enum interleave interleave;
    enum interpolation kind;
    double scale;
    bool is_verbatim;
};

static double value_at(const struct strip *strip, int x, int y, int band) {
    struct strides strides = strip_strides(strip);
    double sample =
        sample_at(strip->data, strip->type, x * strides.x + y * strides.y + (band + 1) * strides.band);
    return sample == NODATA ? NAN : sample * (band + 1) / 4 - 1;
}

static double weight_at(enum interpolation kind, double offset) {
    double d = fabs(offset);
    if (kind == INTERPOLATION_BILINEAR)
        return fmax(1 - d, 0);
    return d < 1 ? 1.5 * pow(d, 3) - 2.5 * d * d + 1 : d < 2 ? -0.5 * pow(d, 3) + 2.5 * d * d - 4 * d + 2 : 0;
}

/* Infinite where so little weight is left that rounding could decide the matter. */
static double expected_at(const struct strip *strip, const struct scene *scene, struct point at, int band) {
    if (at.x < 0 || at.y < 0 || at.x >= WIDTH || at.y >= HEIGHT)
        return NAN;
    double under = value_at(strip, (int)at.x, (int)at.y, band), stretch = fmax(scene->scale, 1), sum = 0,
           total = 0;
    if (isnan(under) || scene->kind == INTERPOLATION_NEAREST)
        return under;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            double value = value_at(strip, x, y, band);
            double weight = weight_at(scene->kind, (x + 0.5 - at.x) / stretch) *
                            weight_at(scene->kind, (y + 0.5 - at.y) / stretch);
            sum += isnan(value) ? 0 : weight * value;
            total += isnan(value) ? 0 : weight;
        }
    return total > 0.21 * stretch * stretch ? sum / total : INFINITY;
}

static void resample_case(struct trial *trial, const void *parameters) {
    const struct scene *scene = parameters;
    int bands = scene->bands, size = WIDTH * HEIGHT * bands + RESAMPLE_SLACK;
    enum sample_type type = scene->is_verbatim ? scene->type : SAMPLE_F32;
    struct strip host = {trial_random(trial, scene->type, WIDTH * HEIGHT * (bands + 1), 0, 12),
                         scene->type,
                         scene->interleave,
                         WIDTH,
                         HEIGHT,
                         bands + 1};
    struct strip strip = host;
    strip.data = trial_input(trial, host.data, strip_bytes(&host));
    struct band_coding coding[100];
    for (int band = 0; band < COUNT_OF(coding); band++)
        coding[band] = (struct band_coding){band / 4., -1, NODATA};
    struct row_window window = {
        trial_output(trial, type, size, trial_random(trial, type, size, 0, 9), (struct tolerance){0, 1e-6}),
        WIDTH, HEIGHT, bands, HEIGHT - 1};
    struct affine map =
        affine_similarity(scene->scale, 0.3, (struct point){18.1, 7.2}, (struct point){22.3, 8.4});
    void *out = trial_output(trial, type, OUT_SIZE * bands, NULL, (struct tolerance){1e-4 * bands, 0});
    DEVICE_RUN(trial->stream, window_load, strip,
               scene->is_verbatim ? NULL : trial_input(trial, coding, sizeof coding), 1, 0, window);
    DEVICE_RUN(trial->stream, resample, window, {map, .onward = AFFINE_IDENTITY},
               filter_for(scene->kind, &map), scene->is_verbatim ? sample_size(type) : 0, NODATA, OUT_WIDTH,
               2, OUT_ROWS, out);
    const void *result = trial_read(trial, out);
    int compared = 0;
    for (int i = 0; i < OUT_SIZE * bands; i += 1 + bands / 4) {
        int band = i / OUT_SIZE, row = 2 + i % OUT_SIZE / OUT_WIDTH;
        double expected = expected_at(&host, scene, affine_apply(&map, i % OUT_WIDTH + 0.5, row + 0.5), band);
        double found = sample_at(result, type, i);
        if (scene->is_verbatim)
            found = found == NODATA ? NAN : found * (band + 1) / 4 - 1;
        assert_int_equal(!isnan(found), !isnan(expected));
        assert_false(isfinite(expected) && fabs(found - expected) > 1e-4 * bands);
        compared += isfinite(expected) != 0;
    }
    assert_true(compared > 50);
}

static void test_resample(void **state) {
    (void)state;
    static const struct scene scenes[] = {
        {1, SAMPLE_U8, INTERLEAVE_BSQ, INTERPOLATION_CUBIC, 0.7, false},
        {9, SAMPLE_F32, INTERLEAVE_BIL, INTERPOLATION_BILINEAR, 1.3, false},
        {71, SAMPLE_I16, INTERLEAVE_BIP, INTERPOLATION_CUBIC, 1.7, false},
        {32, SAMPLE_U16, INTERLEAVE_BSQ, INTERPOLATION_NEAREST, 1, false},
        {35, SAMPLE_I64, INTERLEAVE_BIP, INTERPOLATION_NEAREST, 1.2, true},
    };
    for (int i = 0; i < COUNT_OF(scenes); i++)
        assert_backends_agree(resample_case, &scenes[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_resample)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
