/* The linear-algebra and pixel operations, against plain loops. */
#include "tests/unit/trial.h"

#include <stdlib.h>

static void assert_near(double value, double expected, double tolerance) {
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%.12g is not within %g of %.12g", value, tolerance, expected);
}

static void gemm_case(struct trial *trial, const void *parameters) {
    struct gemm args = gemm_complete(*(const struct gemm *)parameters);
    enum sample_type type = args.precision == PRECISION_F64 ? SAMPLE_F64 : SAMPLE_F32;
    double tolerance = (double[]){1e-4, 5e-2, 1e-11}[args.precision];
    args.a_step = args.a_stride * (args.a_transposed ? args.k : args.m);
    args.b_step = args.b_stride * (args.b_transposed ? args.n : args.k);
    args.c_step = args.c_stride * args.m;
    const void *a = trial_random(trial, type, args.batch * args.a_step, -1, 1);
    const void *b = trial_random(trial, type, args.batch * args.b_step, -1, 1);
    const void *c = trial_random(trial, type, args.batch * args.c_step, -1, 1);
    args.a = trial_input(trial, a, args.batch * args.a_step * sample_size(type));
    args.b = trial_input(trial, b, args.batch * args.b_step * sample_size(type));
    args.c = trial_output(trial, type, args.batch * args.c_step, args.beta ? c : NULL,
                          (struct tolerance){tolerance, 0});
    trial->stream->backend->gemm(trial->stream, &args);
    const void *result = trial_read(trial, args.c);
    for (int64_t at = 0; at < args.batch * args.m * args.n; at++) {
        int64_t item = at / args.n / args.m, i = at / args.n % args.m, j = at % args.n;
        int64_t place = item * args.c_step + i * args.c_stride + j;
        double sum = 0;
        for (int64_t k = 0; k < args.k; k++)
            sum += sample_at(a, type,
                             item * args.a_step +
                                 (args.a_transposed ? k * args.a_stride + i : i * args.a_stride + k)) *
                   sample_at(b, type,
                             item * args.b_step +
                                 (args.b_transposed ? j * args.b_stride + k : k * args.b_stride + j));
        assert_near(sample_at(result, type, place), args.alpha * sum + args.beta * sample_at(c, type, place),
                    tolerance);
    }
}

static void test_gemm(void **state) {
    (void)state;
    const struct gemm cases[] = {
        {PRECISION_F32, 1, 1, 1, .alpha = 1},
        {PRECISION_F32, 300, 259, 17, .alpha = 2, .beta = 0.5, .c_stride = 263, .b_transposed = true},
        {PRECISION_F32, 9, 5, 3001, .alpha = 0.25, .beta = 1, .a_transposed = true},
        {PRECISION_TF32, 65, 33, 129, .alpha = 1, .a_stride = 132, .batch = 3},
        {PRECISION_F64, 7, 270, 2500, .alpha = -1, .a_transposed = true, .b_transposed = true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_backends_agree(gemm_case, &cases[i]);
}

/* The second-difference matrix, whose eigenpairs are sines. */
static void eigen_case(struct trial *trial, const void *parameters) {
    enum { ORDER = 45 };
    double matrix[ORDER * ORDER];
    for (int i = 0; i < ORDER * ORDER; i++)
        matrix[i] = i / ORDER == i % ORDER ? 2 : abs(i / ORDER - i % ORDER) == 1 ? -1 : 0;
    double *vectors = trial_output(trial, SAMPLE_F64, ORDER * ORDER, matrix, (struct tolerance){1, 0});
    double *values = trial_output(trial, SAMPLE_F64, ORDER, NULL, (struct tolerance){1e-12, 0});
    DEVICE_RUN(trial->stream, symmetric_eigen, ORDER, vectors, values, *(const bool *)parameters);
    const double *found = trial_read(trial, values), *rows = trial_read(trial, vectors);
    for (int k = 0; k < ORDER; k++) {
        double angle = M_PI * (k + 1) / (ORDER + 1), along = 0;
        for (int i = 0; i < ORDER; i++)
            along += rows[k * ORDER + i] * sin(angle * (i + 1)) * sqrt(2. / (ORDER + 1));
        assert_near(found[k], 2 - 2 * cos(angle), 1e-12);
        assert_near(fabs(along), 1, 1e-10);
    }
}

static void test_symmetric_eigen(void **state) {
    (void)state;
    assert_backends_agree(eigen_case, &(bool){false});
    assert_backends_agree(eigen_case, &(bool){true});
}

/* Parameters: rows, columns, and the least and greatest of the whole numbers. One row has a fraction, one is
 * all zeros as no-data is, and one value is far from the rest. */
static void whole_case(struct trial *trial, const void *parameters) {
    const int *shape = parameters;
    int64_t rows = shape[0], columns = shape[1];
    float *host = trial_random(trial, SAMPLE_F32, rows * columns, shape[2], shape[3]);
    for (int64_t i = 0; i < rows * columns; i++)
        host[i] = i / columns == rows / 3 ? 0 : rintf(host[i]);
    host[rows / 2 * columns] += 0.5F;
    host[rows / 5 * columns + 1] += 40000;
    struct tall all = {trial_input(trial, host, sizeof *host * rows * columns), (int)columns, columns};
    double *sums = trial_output(trial, SAMPLE_F64, columns * columns, NULL, EXACTLY);
    DEVICE_RUN(trial->stream, tall_gram, rows, all, all, sums, false);
    const double *gram = trial_read(trial, sums);
    for (int64_t at = 0; at < columns * columns; at++) {
        double sum = 0;
        for (int64_t row = 0; row < rows; row++)
            sum += (double)host[row * columns + at / columns] * host[row * columns + at % columns];
        assert_near(gram[at], sum, 0);
    }
}

static void test_products_of_whole_numbers_are_exact(void **state) {
    (void)state;
    const int shapes[][4] = {{1701, 33, 0, 255},
                             {1500, 50, 1000, 11100},
                             {1100, 32, -9000, 9000},
                             {900, 41, 0, 65535},
                             {1300, 49, 60000, 65535}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_backends_agree(whole_case, shapes[i]);
}

/* Parameters: rows, columns, the first and count of the columns that are b and are then overwritten, and
 * whether float32 sums will do. */
static void tall_case(struct trial *trial, const void *parameters) {
    const int *shape = parameters;
    int64_t rows = shape[0], a = shape[1], first = shape[2], b = shape[3], stride = a + 3;
    const float *host = trial_random(trial, SAMPLE_F32, rows * stride, -1, 1);
    const double *weights = trial_random(trial, SAMPLE_F64, a * b, -1, 1);
    double error = shape[4] ? 2e-5 : 2e-6;
    struct tall all = {
        trial_output(trial, SAMPLE_F32, rows * stride, host, (struct tolerance){error / 2, 2e-7}), (int)a,
        stride};
    struct tall some = tall_columns(all, (int)first, (int)b);
    double *sums = trial_output(trial, SAMPLE_F64, a * b, NULL, (struct tolerance){1e-10, 0});
    DEVICE_RUN(trial->stream, tall_gram, rows, all, some, sums, false);
    DEVICE_RUN(trial->stream, tall_gram, rows, all, some, sums, true);
    DEVICE_RUN(trial->stream, tall_combine, rows, all, some, trial_input(trial, weights, 8 * a * b),
               shape[4]);
    const double *gram = trial_read(trial, sums);
    const float *combined = trial_read(trial, all.data);
    for (int64_t j = 0; j < b; j++) {
        for (int64_t i = 0; i < a; i++) {
            double sum = 0;
            for (int64_t row = 0; row < rows; row++)
                sum += (double)host[row * stride + i] * host[row * stride + first + j];
            assert_near(gram[i * b + j], 2 * sum, 1e-10);
        }
        for (int64_t row = 0; row < rows; row++) {
            double sum = 0;
            for (int64_t i = 0; i < a; i++)
                sum += host[row * stride + i] * weights[i * b + j];
            assert_near(combined[row * stride + first + j], sum, error);
        }
    }
}

static void test_tall(void **state) {
    (void)state;
    const int shapes[][5] = {{1, 1, 0, 1},          {1000, 100, 68, 32}, {777, 131, 0, 131},
                             {65, 70, 3, 33},       {1, 1, 0, 1, true},  {1001, 7, 2, 3, true},
                             {563, 70, 3, 49, true}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_backends_agree(tall_case, shapes[i]);
}

/* The bands are used in reverse order, and a sample of 7 in the last of them is no-data. */
static void pixels_case(struct trial *trial, const void *parameters) {
    struct strip strip = *(const struct strip *)parameters,
                 mask = {NULL, SAMPLE_U8, 0, strip.width, strip.rows, 1};
    int64_t count = strip.width * strip.rows, columns = strip.bands + 1;
    const void *samples = trial_random(trial, strip.type, count * strip.bands, 0, 12);
    const uint8_t *kept = trial_random(trial, SAMPLE_U8, count, 0, 9);
    struct pixel_band *bands = trial_random(trial, SAMPLE_U8, sizeof *bands * strip.bands, 0, 0);
    for (int band = 0; band < strip.bands; band++)
        bands[band] = (struct pixel_band){{0.5, band, band ? NAN : 7}, strip.bands - 1 - band};
    strip.data = trial_input(trial, samples, strip_bytes(&strip));
    mask.data = trial_input(trial, kept, count);
    struct tall pixels = {trial_output(trial, SAMPLE_F32, count * columns, NULL, EXACTLY), columns, columns};
    struct tall steps = {trial_output(trial, SAMPLE_F32, count * columns, NULL, EXACTLY), columns, columns};
    uint8_t *valid = trial_output(trial, SAMPLE_U8, count, NULL, EXACTLY);
    DEVICE_RUN(trial->stream, pixels_convert, strip, strip.bands,
               trial_input(trial, bands, sizeof *bands * strip.bands), mask, 3, false, pixels, valid);
    DEVICE_RUN(trial->stream, pixels_difference, count, strip.width, pixels, steps);
    const float *rows = trial_read(trial, pixels.data), *differences = trial_read(trial, steps.data);
    const uint8_t *flags = trial_read(trial, valid);
    struct strides strides = strip_strides(&strip);
    for (int64_t i = 0; i < count * columns; i++) {
        int64_t pixel = i / columns, band = i % columns, x = pixel % strip.width;
        int64_t last = pixel / strip.width * strides.y + x * strides.x + (strip.bands - 1) * strides.band;
        bool is_valid = kept[pixel] != 0 && kept[pixel] != 3 && sample_at(samples, strip.type, last) != 7;
        bool is_flag = band == strip.bands, has_pair = is_valid && x + 1 < strip.width && flags[pixel + 1];
        double value = is_flag ? 1 : sample_at(samples, strip.type, last - band * strides.band) / 2 + band;
        assert_int_equal(flags[pixel], is_valid);
        assert_near(rows[i], is_valid ? (float)value : 0, 0);
        assert_near(differences[i], !has_pair ? 0 : is_flag ? 1 : rows[i] - rows[i + columns], 0);
    }
}

static void test_pixels(void **state) {
    (void)state;
    const struct strip strips[] = {{NULL, SAMPLE_U8, INTERLEAVE_BSQ, 1, 1, 1},
                                   {NULL, SAMPLE_I16, INTERLEAVE_BIL, 37, 5, 70},
                                   {NULL, SAMPLE_U16, INTERLEAVE_BSQ, 65, 3, 32},
                                   {NULL, SAMPLE_F32, INTERLEAVE_BIP, 9, 11, 33}};
    for (int i = 0; i < COUNT_OF(strips); i++)
        assert_backends_agree(pixels_case, &strips[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gemm), cmocka_unit_test(test_products_of_whole_numbers_are_exact),
        cmocka_unit_test(test_symmetric_eigen), cmocka_unit_test(test_tall), cmocka_unit_test(test_pixels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
