/* The eigensolver on teams of several sizes, with matrices whose eigenvectors are cosines. */
#include "tests/unit/ranks.h"
#include "workers/methods/eigenpairs.h"

/* Cosine k, from 1 to `rank`, has the eigenvalue decay^k, but every third is negated. The constant vector has
 * the largest of all, which centring must remove. `shift` is added to every eigenvalue. */
struct spectrum {
    int order, rank, count, most_passes;
    double decay, shift;
};

static double cosine(const struct spectrum *spectrum, int k, int i) {
    return cos(M_PI * k * (i + 0.5) / spectrum->order) * sqrt(2. / spectrum->order);
}

struct matrix {
    int order;
    struct share own;
    float *rows;
};

static bool multiply(void *context, struct task *task, struct tall vectors, struct tall product,
                     struct error *err) {
    (void)err;
    const struct matrix *matrix = context;
    DEVICE_RUN(task->stream, gemm, .m = matrix->own.count, .n = vectors.columns, .k = matrix->order,
               .alpha = 1, .a = matrix->rows, .b = vectors.data, .c = product.data,
               .b_stride = vectors.stride, .c_stride = product.stride);
    return true;
}

static bool solve(struct task *task, const struct team *team, void *context, struct error *err) {
    const struct spectrum *spectrum = context;
    int order = spectrum->order;
    struct sharing rows = {team, order, 8};
    struct matrix matrix = {order, team_share(rows), SCOPE_NEW(task->scope, float, order *order, err)};
    double *waves = SCOPE_NEW(task->scope, double, 2 * order, err);
    for (int d = 0; d < 2 * order; d++)
        for (int k = 1; k <= spectrum->rank; k++)
            waves[d] += (k % 3 ? 1 : -1) * pow(spectrum->decay, k) * cos(M_PI * k * d / order) / order;
    for (int at = 0; at < matrix.own.count * order; at++) {
        int i = (int)matrix.own.first + at / order, j = at % order;
        matrix.rows[at] = (float)((i == j) * spectrum->shift + 3. / order + waves[i + j + 1] +
                                  waves[i > j ? i - j : j - i]);
    }
    struct eigen_problem problem = {rows,
                                    spectrum->count,
                                    multiply,
                                    .context = &matrix,
                                    .centred = true,
                                    .tolerance = 1e-5,
                                    .most_passes = spectrum->most_passes};
    struct eigenpairs pairs;
    if (!eigenpairs_find(task, &problem, &pairs, err))
        return false;
    for (int found = 0, k = 1; found < spectrum->count; found++, k += k % 3 == 2 ? 2 : 1) {
        double along = 0, expected = k <= spectrum->rank ? pow(spectrum->decay, k) : 0;
        for (int i = 0; i < order; i++)
            along += pairs.vectors[i * spectrum->count + found] * cosine(spectrum, k, i);
        if (!(fabs(pairs.values[found] - spectrum->shift - expected) < 1e-6 * (1 + spectrum->shift)) ||
            (expected && !(fabs(fabs(along) - 1) < 1e-5)))
            return FAIL(err, ERROR_INTERNAL, NULL, "Pair %d is %g, not %g, and %g along its vector.", found,
                        pairs.values[found], expected, along);
    }
    return true;
}

static void test_known_spectra(void **state) {
    (void)state;
    struct spectrum spectra[] = {
        {500, 499, 10, 0, 0.8, 0},   /* quick to converge */
        {700, 699, 20, 0, 0.997, 0}, /* slow enough to restart */
        {700, 699, 10, 0, 0.99,
         3},                    /* each product lies mostly in the basis, which magnifies the basis's error */
        {300, 4, 6, 0, 0.5, 0}, /* more than the rank */
        {7, 6, 3, 0, 0.5, 0},   /* smaller than a block */
        {70, 69, 30, 0, 0.95, 0},        /* smaller than the basis */
        {700, 699, 64, 0, 0.997, 0},     /* several narrow blocks, which restart */
        {700, 699, 64, 19, 0.95, 0},     /* too few passes for narrow blocks */
        {1500, 1499, 64, 36, 0.9995, 0}, /* enough to try them, but only wide blocks converge */
        {300, 60, 50, 0, 0.95, 0},       /* a rank between one block and the count */
    };
    for (int i = 0; i < COUNT_OF(spectra); i++)
        for (int size = 1; size <= MOST_RANKS; size += 2)
            assert_string_equal(ranks_run(size, solve, &spectra[i]).detail, "");
}

static double repeated_value(int k, int copies) {
    return k < copies ? 1 : 0.9 * pow(0.998, k - copies);
}

/* On a diagonal matrix. */
static bool solve_repeated(struct task *task, const struct team *team, void *context, struct error *err) {
    enum { ORDER = 1500, COUNT = 64 };
    int copies = *(const int *)context;
    struct sharing rows = {team, ORDER, 8};
    struct matrix matrix = {ORDER, team_share(rows),
                            SCOPE_NEW(task->scope, float, (size_t)ORDER *ORDER, err)};
    for (int64_t row = 0, i = matrix.own.first; row < matrix.own.count; row++, i++)
        matrix.rows[row * ORDER + i] = (float)repeated_value((int)i, copies);
    struct eigen_problem problem = {rows, COUNT, multiply, .context = &matrix, .tolerance = 1e-2};
    struct eigenpairs pairs;
    if (!eigenpairs_find(task, &problem, &pairs, err))
        return false;
    for (int k = 0; k < COUNT; k++)
        if (!(fabs(pairs.values[k] / repeated_value(k, copies) - 1) < 1e-2))
            return FAIL(err, ERROR_INTERNAL, NULL, "Of %d copies, value %d is %g.", copies, k,
                        pairs.values[k]);
    return true;
}

static void test_more_copies_than_a_block_holds(void **state) {
    (void)state;
    int copies[] = {12, 33, 100};
    for (int i = 0; i < COUNT_OF(copies); i++)
        assert_string_equal(ranks_run(1 + i % 2, solve_repeated, &copies[i]).detail, "");
}

static void test_too_few_passes(void **state) {
    (void)state;
    struct error err = ranks_run(2, solve, &(struct spectrum){700, 699, 20, 3, 0.997, 0});
    assert_non_null(strstr(err.detail, "did not converge"));
}

/* Each eigenvalue comes three times, or nearly, so some copies fall in different threads' groups. */
static void test_dense_vectors_are_orthogonal(void **state) {
    (void)state;
    enum { ORDER = 120, COUNT = 30 };
    static const double splits[] = {0, 1e-12, 1e-3};
    static double matrix[ORDER][ORDER], values[COUNT], vectors[COUNT][ORDER];
    const struct spectrum spectrum = {.order = ORDER};
    for (int s = 0; s < COUNT_OF(splits); s++) {
        double expected[ORDER];
        memset(matrix, 0, sizeof matrix);
        for (int k = 1; k < ORDER; k++) {
            expected[k - 1] = 1 - 0.02 * floor((k - 1) / 3.0) - splits[s] * k;
            for (int i = 0; i < ORDER * ORDER; i++)
                matrix[i / ORDER][i % ORDER] +=
                    expected[k - 1] * cosine(&spectrum, k, i / ORDER) * cosine(&spectrum, k, i % ORDER);
        }
        assert_true(eigenpairs_dense(matrix[0], ORDER, COUNT, values, vectors[0], &(struct error){0}));
        for (int at = 0; at < COUNT * COUNT; at++) {
            double dot = 0;
            for (int i = 0; i < ORDER; i++)
                dot += vectors[at / COUNT][i] * vectors[at % COUNT][i];
            assert_true(fabs(dot - (at / COUNT == at % COUNT)) < 1e-9);
            assert_true(fabs(values[at % COUNT] - expected[at % COUNT]) < 1e-12);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_spectra), cmocka_unit_test(test_more_copies_than_a_block_holds),
        cmocka_unit_test(test_too_few_passes), cmocka_unit_test(test_dense_vectors_are_orthogonal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
