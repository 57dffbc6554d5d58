/* The spectra operations and the decision between classes, on a window that wraps. */
#include "tests/unit/trial.h"

struct scene {
    int width, height, capacity, bands, classes;
    enum sample_type type;
    enum interleave interleave;
};

enum { NODATA = 7 };

static const struct scene scenes[] = {
    {1, 1, 1, 1, 2, SAMPLE_U8, INTERLEAVE_BSQ},       {65, 3, 3, 6, 3, SAMPLE_I8, INTERLEAVE_BIP},
    {37, 45, 40, 11, 5, SAMPLE_U16, INTERLEAVE_BIL},  {130, 41, 38, 67, 17, SAMPLE_F32, INTERLEAVE_BIP},
    {9, 36, 36, 200, 16, SAMPLE_I16, INTERLEAVE_BSQ}, {3, 2, 2, 130, 40, SAMPLE_F64, INTERLEAVE_BIL},
    {64, 5, 5, 3, 2, SAMPLE_U32, INTERLEAVE_BSQ},     {2, 70, 39, 8, 2, SAMPLE_I64, INTERLEAVE_BIP},
};

/* The file has one band more than is used, and stores them in the opposite order. */
struct loaded {
    struct window window;
    struct strip whole;
    const struct band_scaling *scaling;
};

static double expected_value(const struct loaded *loaded, int x, int y, int band) {
    struct strides strides = strip_strides(&loaded->whole);
    const struct band_scaling *scaling = &loaded->scaling[band];
    double sample = sample_at(loaded->whole.data, loaded->whole.type,
                              x * strides.x + y * strides.y + scaling->source * strides.band);
    return sample == scaling->nodata ? NAN : (sample - scaling->centre) * scaling->scale;
}

static bool expected_valid(const struct loaded *loaded, int x, int y) {
    return !isnan(expected_value(loaded, x, y, 0));
}

/* Two strips, of which the second wraps round the window. */
static void load_strips(struct trial *trial, const struct loaded *loaded,
                        const struct band_scaling *scaling) {
    const struct window *window = &loaded->window;
    struct strides all = strip_strides(&loaded->whole);
    size_t size = sample_size(loaded->whole.type);
    for (int first = 0, rows = DIVIDE_UP(window->height, 2); first < window->height;
         first += rows, rows = window->height - first) {
        struct strip strip = loaded->whole;
        strip.rows = rows;
        struct strides own = strip_strides(&strip);
        char *bytes = trial_random(trial, SAMPLE_U8, strip_bytes(&strip), 0, 0);
        for (int64_t i = 0; i < strip.width * rows * strip.bands; i++) {
            int64_t x = i % strip.width, y = i / strip.width % rows, band = i / strip.width / rows;
            memcpy(bytes + size * (x * own.x + y * own.y + band * own.band),
                   (char *)loaded->whole.data + size * (x * all.x + (first + y) * all.y + band * all.band),
                   size);
        }
        strip.data = trial_input(trial, bytes, strip_bytes(&strip));
        DEVICE_RUN(trial->stream, spectra_standardise, *window, strip, first, scaling);
        DEVICE_RUN(trial->stream, spectra_accumulate, *window, first, rows);
    }
}

static struct loaded load(struct trial *trial, const struct scene *scene) {
    int pitch = spectra_pitch(scene->bands);
    int64_t places = (int64_t)scene->capacity * scene->width;
    struct band_scaling *scaling = trial_random(trial, SAMPLE_U8, sizeof *scaling * scene->bands, 0, 0);
    for (int band = 0; band < scene->bands; band++)
        scaling[band] =
            (struct band_scaling){band ? NAN : NODATA, 10 + 0.1F * band, 0.13F, scene->bands - band};
    struct loaded loaded = {
        {scene->width, scene->height, scene->capacity, scene->bands, pitch,
         trial_output(trial, SAMPLE_U16, places * pitch, NULL, EXACTLY),
         trial_output(trial, SAMPLE_U8, places, NULL, EXACTLY),
         trial_output(trial, SAMPLE_U32, places * pitch, NULL, EXACTLY)},
        {trial_random(trial, scene->type, (int64_t)scene->width * scene->height * (scene->bands + 1), 0, 20),
         scene->type, scene->interleave, scene->width, scene->height, scene->bands + 1},
        scaling};
    load_strips(trial, &loaded, trial_input(trial, scaling, sizeof *scaling * scene->bands));
    return loaded;
}

static double expected_ring(const struct loaded *loaded, struct position at, int ring, int band) {
    static const int radii[] = {0, 1, 2, 3, 4, 6, 8, 11, 15};
    double sum = 0, count = 0;
    for (int y = GREATER(0, at.y - radii[ring]); y <= LESSER(at.y + radii[ring], loaded->window.height - 1);
         y++)
        for (int x = GREATER(0, at.x - radii[ring]);
             x <= LESSER(at.x + radii[ring], loaded->window.width - 1); x++)
            if (expected_valid(loaded, x, y)) {
                sum += expected_value(loaded, x, y, band);
                count++;
            }
    return count ? sum / count : 0;
}

static void gather_case(struct trial *trial, const void *parameters) {
    struct loaded loaded = load(trial, parameters);
    const struct window *window = &loaded.window;
    int first_row =
        window->capacity < window->height ? window->height - window->capacity + CONTEXT_MAX_RADIUS + 2 : 0;
    struct pixels run = {NULL,
                         {window->width / 2, first_row},
                         (window->height - first_row) * window->width - window->width / 2};
    struct position corners[] = {
        {0, first_row}, {window->width - 1, window->height - 1}, {0, window->height - 1}};
    struct pixels list = {trial_input(trial, corners, sizeof corners), .count = COUNT_OF(corners)};
    for (int variant = 0; variant < 6; variant++) {
        int shift = variant == 5; /* to the next column, mirrored */
        struct pixels pixels = variant / 2 == 1 ? list : run;
        half_bits *samples = trial_output(
            trial, SAMPLE_U16, (int64_t)pixels.count * CONTEXT_SPECTRA * window->pitch, NULL, EXACTLY);
        DEVICE_RUN(trial->stream, spectra_gather, *window, pixels, variant % 2, samples, shift);
        const half_bits *result = trial_read(trial, samples);
        for (int i = 0; variant % 2 == CONTEXT_RINGS && i < pixels.count * CONTEXT_SPECTRA; i += 7) {
            struct position at = variant / 2 == 1 ? corners[i / CONTEXT_SPECTRA]
                                                  : pixels_at(&run, window, i / CONTEXT_SPECTRA);
            int band = i % window->bands, next = at.x + 1 < window->width ? at.x + 1 : GREATER(at.x - 1, 0);
            at.x = shift && expected_valid(&loaded, next, at.y) ? next : at.x;
            assert_float_equal(half_to_float(result[i * window->pitch + band]),
                               expected_ring(&loaded, at, i % CONTEXT_SPECTRA, band), 4e-3);
        }
    }
}

static void decide_case(struct trial *trial, const void *parameters) {
    const struct scene *scene = parameters;
    struct window window = load(trial, scene).window;
    int64_t plane = (int64_t)window.capacity * window.width;
    int oldest = window.height - window.capacity, first_row = oldest ? oldest + SMOOTHING_RADIUS : 0,
        rows = window.height - first_row;
    float bound = 2 / sqrtf((float)window.bands);
    const float *basis =
        trial_input(trial, trial_random(trial, SAMPLE_F32, GUIDE_COMPONENTS * window.pitch, -bound, bound),
                    sizeof(float) * GUIDE_COMPONENTS * window.pitch);
    float *guide =
        trial_output(trial, SAMPLE_F32, GUIDE_COMPONENTS * plane, NULL, (struct tolerance){1e-5, 0});
    DEVICE_RUN(trial->stream, spectra_project, window, oldest, window.capacity, basis, guide);
    const float *probabilities =
        trial_input(trial, trial_random(trial, SAMPLE_F32, scene->classes * plane, 0, 1),
                    sizeof(float) * scene->classes * plane);
    const uint16_t *numbers = trial_input(trial, trial_random(trial, SAMPLE_U16, scene->classes, 1, 60000),
                                          sizeof(uint16_t) * scene->classes);
    for (int smooth = 0; smooth < 2; smooth++)
        DEVICE_RUN(
            trial->stream, decide_classes, window, first_row, rows, scene->classes, probabilities,
            smooth ? guide : NULL, numbers,
            trial_output(trial, SAMPLE_U16, (int64_t)rows * window.width, NULL, EXACTLY),
            trial_output(trial, SAMPLE_F32, (int64_t)rows * window.width, NULL, (struct tolerance){1e-4, 0}));
}

static void test_gather(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(scenes); i++)
        assert_backends_agree(gather_case, &scenes[i]);
}

static void test_decide(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(scenes); i++)
        assert_backends_agree(decide_case, &scenes[i]);
}

static void test_arithmetic(void **state) {
    (void)state;
    for (int i = -6000; i <= 6000; i++) {
        float x = (float)i / 100.3F;
        assert_true(fabs(exp_negative(-fabsf(x)) / exp(-fabs((double)x)) - 1) < 5e-6);
        assert_true(fabs(tanh_fast(x) - tanh((double)x)) < 1e-6);
        assert_true(fabsf(half_to_float(half_from_float(x)) - x) <= fabsf(x) * 0x1p-11F);
    }
    assert_int_equal(half_from_float(-2), 0xc000);
    assert_int_equal(half_from_float(1 + 0x1p-11F), 0x3c00); /* ties go to even */
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_gather), cmocka_unit_test(test_decide),
                                       cmocka_unit_test(test_arithmetic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
