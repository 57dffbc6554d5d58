/* The operations behind registration. */
#include "tests/unit/trial.h"
#include "workers/methods/fill.h"

static const struct tolerance CLOSE = {2e-4, 2e-4};

static float *random_floats(struct trial *trial, int64_t count, bool with_holes) {
    float *values = trial_random(trial, SAMPLE_F32, count, -1, 1);
    for (int64_t i = 0; with_holes && i < count; i += 1 + i % 37)
        values[i] = NAN;
    return values;
}

static float *input_floats(struct trial *trial, const float *values, int64_t count) {
    return trial_input(trial, values, sizeof *values * count);
}

static float *output_floats(struct trial *trial, int64_t count, struct tolerance tolerance) {
    return trial_output(trial, SAMPLE_F32, count, NULL, tolerance);
}

static void fft_case(struct trial *trial, const void *parameters) {
    int side = *(const int *)parameters, count = 3;
    int64_t size = (int64_t)side * side, spectrum = fft_spectrum_size(side);
    struct tolerance tolerance = {2e-5 * side, 1e-5};
    const float *planes = random_floats(trial, count * size, false);
    struct complex_float *spectra = (void *)output_floats(trial, 2 * spectrum * count, tolerance);
    DEVICE_RUN(trial->stream, fft, input_floats(trial, planes, count * size), spectra, side, count, false);
    const struct complex_float *result = trial_read(trial, spectra);
    double real = 0, imaginary = 0;
    for (int64_t i = 0; i < size; i++) { /* frequency (3, 5) of the last plane */
        int64_t turns = 3 * (i % side) + 5 * (i / side);
        real += planes[2 * size + i] * cos(2 * M_PI * (double)turns / side);
        imaginary -= planes[2 * size + i] * sin(2 * M_PI * (double)turns / side);
    }
    struct complex_float found = result[2 * spectrum + 5L * (side / 2 + 1) + 3];
    assert_true(hypot(found.real - real, found.imaginary - imaginary) < 1e-3);

    struct error err;
    float *back = output_floats(trial, count * size, (struct tolerance){1e-5 * (double)size, 0});
    DEVICE_RUN(trial->stream, fft, back,
               device_upload(trial->stream, trial->scope, result, count * spectrum, sizeof *result, &err),
               side, count, true);
    const float *restored = trial_read(trial, back);
    for (int64_t i = 0; i < count * size; i++)
        assert_true(fabs(restored[i] / (double)size - planes[i]) < 1e-5);
}

static void test_fft(void **state) {
    (void)state;
    for (int side = 8; side <= 256; side *= 2)
        assert_backends_agree(fft_case, &side);
}

static struct planes random_planes(struct trial *trial, int width, int height, int count) {
    int64_t size = (int64_t)width * height, all = size * count + PLANES_SLACK;
    return (struct planes){input_floats(trial, random_floats(trial, all, true), all), width, height, count,
                           size};
}

/* Rows come in two strips that cut through a shrunken pixel. */
static void pyramid_case(struct trial *trial, const void *parameters) {
    enum { WIDTH = 107, HEIGHT = 35, PIXELS = WIDTH * HEIGHT, CUT = 16 };
    int shrink = *(const int *)parameters, width = WIDTH / shrink, height = HEIGHT / shrink;
    int64_t size = (int64_t)width * height;
    float *pixels = random_floats(trial, 2L * PIXELS, false);
    uint8_t valid[PIXELS];
    for (int64_t i = 0; i < PIXELS; i++) {
        valid[i] = i % 501 != 500 || i % WIDTH < 45;
        pixels[2 * i] = i % WIDTH < 30 && i / WIDTH < 27 ? 9 : pixels[2 * i];
    }
    static const float zeros[2 * PIXELS];
    struct planes planes = {trial_output(trial, SAMPLE_F32, 2 * size, zeros, CLOSE), width, height, 2, size};
    float *source = input_floats(trial, pixels, 2L * PIXELS);
    const uint8_t *mask = trial_input(trial, valid, PIXELS);
    for (int64_t row = 0; row <= CUT; row += CUT)
        DEVICE_RUN(trial->stream, planes_store, {source + 2 * row * WIDTH, 2, 2}, mask + row * WIDTH, WIDTH,
                   (int)row, row ? HEIGHT - CUT : CUT, shrink, planes);
    struct fills fills;
    struct error err;
    struct row_extent *rows = trial_output(trial, SAMPLE_I32, 3L * height, NULL, EXACTLY);
    struct planes half = {NULL, DIVIDE_UP(width, 2), DIVIDE_UP(height, 2), .count = 2};
    half.stride = (int64_t)half.width * half.height;
    half.values = output_floats(trial, 2 * half.stride, CLOSE);
    DEVICE_RUN(trial->stream, planes_sample, planes, 37,
               output_floats(trial, 4 * CORNER_SAMPLES + 37, CLOSE));
    assert_true(fill_find(trial->stream, &planes, &fills, &err));
    DEVICE_RUN(trial->stream, planes_outline, planes, fills, rows);
    DEVICE_RUN(trial->stream, planes_halve, planes, half);

    const struct row_extent *extents = trial_read(trial, rows);
    assert_int_equal(extents->left, 30 / shrink);
    assert_int_equal(extents->right, width);
    int x = 40 / shrink, y = CUT / shrink;
    double mean = 0;
    for (int64_t i = 0; i < (int64_t)shrink * shrink; i++)
        mean +=
            pixels[2 * (((int64_t)y * shrink + i / shrink) * WIDTH + (int64_t)x * shrink + i % shrink) + 1] /
            (double)(shrink * shrink);
    assert_true(
        fabs(((const float *)trial_read(trial, planes.values))[size + (int64_t)y * width + x] - mean) < 1e-6);
}

static void test_pyramid(void **state) {
    (void)state;
    for (int shrink = 1; shrink <= 3; shrink++)
        assert_backends_agree(pyramid_case, &shrink);
}

static struct canvases draw_textures(struct trial *trial, const struct view *views, struct canvases canvases,
                                     bool paired) {
    int64_t size = canvas_size(&canvases) * canvases.planes * canvases.count;
    struct canvases detail = canvases, drawn = canvases;
    drawn.values = output_floats(trial, size, CLOSE);
    detail.values = output_floats(trial, size, CLOSE);
    canvases.values = output_floats(trial, size, (struct tolerance){2e-3, 0});
    DEVICE_RUN(trial->stream, canvas_draw, trial_input(trial, views, sizeof *views * canvases.count), drawn,
               paired);
    DEVICE_RUN(trial->stream, canvas_highpass, drawn, detail.values);
    DEVICE_RUN(trial->stream, canvas_equalise, detail, canvases.values, false);
    return canvases;
}

static struct view view_of(struct planes source, double angle, struct point from, struct point to,
                           enum interpolation kind) {
    struct affine map = affine_similarity(1.21, angle, from, to);
    return (struct view){source, map, filter_for(kind, &map)};
}

/* The second canvas of the first tile lies a quarter of a pixel to the left; the second tile's are unrelated.
 */
static void tiles_case(struct trial *trial, const void *parameters) {
    int planes = *(const int *)parameters;
    struct planes source = random_planes(trial, 131, 45, planes);
    struct view views[4];
    for (int i = 0; i < 4; i++)
        views[i] = view_of(source, 0.3, (struct point){i == 1 ? 20.25 : 20, 20},
                           (struct point){i == 3 ? 120.3 : 30.1, 22.2}, INTERPOLATION_CUBIC);
    struct canvases canvases =
        draw_textures(trial, views, (struct canvases){NULL, 4, planes, TILE_CANVAS, TILE_CANVAS}, true);
    float *echoes = output_floats(trial, 4L * planes * TILE_LAGS, (struct tolerance){0.05, 1e-3});
    struct tile_fit *fits =
        (void *)output_floats(trial, 2 * sizeof *fits / sizeof(float), (struct tolerance){50, 1e-2});
    DEVICE_RUN(trial->stream, tiles_echo, canvases, echoes);
    DEVICE_RUN(trial->stream, tiles_compare, canvases, echoes, fits);
    const struct tile_fit *fit = trial_read(trial, fits);
    assert_true(fit[0].information > 0.7 * planes && fit[1].information < 0.03);
    assert_true(fit[0].independent > 300 && fit[0].independent < fit[0].pixels);
    float move = fit->slope[0][0] / fit->curvature[0][0];
    assert_true(move > 0.2 && move < 0.6); /* central differences understate the gradient of noise */
}

static void test_tiles(void **state) {
    (void)state;
    for (int planes = 1; planes <= MATCH_PLANES; planes++)
        assert_backends_agree(tiles_case, &planes);
}

static void template_case(struct trial *trial, const void *parameters) {
    (void)parameters;
    enum { WIDTH = 72, HEIGHT = 56, X = 41, Y = 25, ANGLE = 5, CELLS = WIDTH * HEIGHT / 64 };
    struct planes source = random_planes(trial, 90, 70, 2);
    struct view whole = view_of(source, 0, (struct point){0, 0}, (struct point){0.3, 0.3},
                                INTERPOLATION_BILINEAR),
                turns[TEMPLATE_ANGLES];
    for (int i = 0; i < TEMPLATE_ANGLES; i++)
        turns[i] = view_of(source, 2 * M_PI * (i - ANGLE) / TEMPLATE_ANGLES,
                           (struct point){TEMPLATE_CENTRE + 0.5, TEMPLATE_CENTRE + 0.5},
                           affine_apply(&whole.map, X + 0.5, Y + 0.5), INTERPOLATION_BILINEAR);
    struct canvases image = draw_textures(trial, &whole, (struct canvases){NULL, 1, 2, WIDTH, HEIGHT}, false);
    struct canvases discs = draw_textures(
        trial, turns, (struct canvases){NULL, TEMPLATE_ANGLES, 2, TEMPLATE_CANVAS, TEMPLATE_CANVAS}, false);
    float *weights = output_floats(trial, 2L * TEMPLATE_WEIGHTS, CLOSE),
          *scores = output_floats(trial, canvas_size(&image), CLOSE);
    /* Near ties may fall either way. */
    uint8_t *angles =
        trial_output(trial, SAMPLE_U8, canvas_size(&image), NULL, (struct tolerance){TEMPLATE_ANGLES, 0});
    struct peak *peaks =
        trial_output(trial, SAMPLE_I32, 4L * CELLS, NULL, (struct tolerance){TEMPLATE_ANGLES, 1e-4});
    DEVICE_RUN(trial->stream, template_cut, discs, weights);
    DEVICE_RUN(trial->stream, template_scan, image, weights, 1, 2, 2, {{0, 0}, {1, 1}}, scores, angles);
    DEVICE_RUN(trial->stream, peaks_find, scores, angles, 1, WIDTH, HEIGHT, 8, false, peaks);
    const struct peak *found = trial_read(trial, peaks), *best = &found[Y / 8 * (WIDTH / 8) + X / 8];
    assert_true(best->x == X && best->y == Y && best->tag == ANGLE && best->height > 1.99);
    for (const struct peak *other = found; other < found + CELLS; other++)
        assert_true(other == best || other->height < 0.5);
}

static void test_template(void **state) {
    (void)state;
    assert_backends_agree(template_case, NULL);
}

/* Where only the sums of cosines are not 0, and are the frequency's u, a map holds u times its taper. */
static void log_polar_case(struct trial *trial, const void *parameters) {
    (void)parameters;
    enum { SIDE = 64, SIZE = SIDE * SIDE };
    static float layers[FRACTIONAL_LAYERS][SIDE][SIDE];
    for (int i = 0; i < FRACTIONAL_LAYERS * SIZE / 4; i++) {
        int layer = i / (SIZE / 4), u = i / (SIDE / 2) % (SIDE / 2);
        layers[layer][u][i % (SIDE / 2)] = (float)(u / pow(FRACTIONAL_ZOOM, layer));
    }
    float *maps = output_floats(trial, SIZE, CLOSE);
    DEVICE_RUN(trial->stream, log_polar, trial_input(trial, layers, sizeof layers), maps, SIDE, 1);
    const float *map = trial_read(trial, maps);
    for (int i = 0; i < SIZE; i++) {
        int row = i / SIDE;
        double place = (double)(i % SIDE) / SIDE, radius = (SIDE / 2.0 - 1) * pow(LOG_POLAR_RANGE, place - 1);
        assert_true(fabs(map[i] - radius * fabs(cos(M_PI * row / SIDE)) * 4 * place * (1 - place)) < 1e-3);
    }
}

static void waves_case(struct trial *trial, const void *parameters) {
    (void)parameters;
    enum { SIDE = 64, SIZE = SIDE * SIDE };
    float *waves = output_floats(trial, FRACTIONAL_LAYERS * SIZE, CLOSE);
    DEVICE_RUN(trial->stream, fractional_waves, waves, SIDE);
    const float *found = trial_read(trial, waves);
    for (int i = 0; i < FRACTIONAL_LAYERS * SIZE; i++) {
        int layer = i / SIZE, row = i % SIZE / SIDE;
        double angle = 2 * M_PI * (row % (SIDE / 2)) * (i % SIDE) / SIDE / pow(FRACTIONAL_ZOOM, layer);
        assert_true(fabs(found[i] - (row < SIDE / 2 ? cos(angle) : sin(angle))) < 1e-5);
    }
}

/* Each plane adds a unit number, whose angle is the difference of the pair's. */
static void cross_power_case(struct trial *trial, const void *parameters) {
    (void)parameters;
    enum { SIDE = 64, PAIRS = 2, PLANES = 3 };
    int64_t size = fft_spectrum_size(SIDE), count = size * 4 * PAIRS * PLANES;
    const struct complex_float *spectra = (void *)random_floats(trial, count, false);
    struct complex_float *out = (void *)output_floats(trial, size * 2 * PAIRS, CLOSE);
    DEVICE_RUN(trial->stream, cross_power, (void *)input_floats(trial, (const float *)spectra, count), out,
               SIDE, PAIRS, PLANES);
    const struct complex_float *found = trial_read(trial, out);
    for (int64_t i = 0; i < PAIRS * size; i++) {
        double real = 0, imaginary = 0;
        for (int k = 0; k < PLANES; k++) {
            const struct complex_float *a = spectra + (i / size * 2 * PLANES + k) * size + i % size,
                                       *b = a + PLANES * size;
            double angle = atan2f(b->imaginary, b->real) - atan2f(a->imaginary, a->real);
            real += cos(angle), imaginary += sin(angle);
        }
        assert_true(hypot(found[i].real - real, found[i].imaginary - imaginary) < 1e-4);
    }
}

static void test_log_polar(void **state) {
    (void)state;
    assert_backends_agree(waves_case, NULL);
    assert_backends_agree(cross_power_case, NULL);
    assert_backends_agree(log_polar_case, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_fft), cmocka_unit_test(test_pyramid),
                                       cmocka_unit_test(test_tiles), cmocka_unit_test(test_template),
                                       cmocka_unit_test(test_log_polar)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
