/* The operations of the support vector machine, of NMF and of chips, against direct float64 arithmetic. */
#include "tests/unit/trial.h"
#include "workers/methods/svm_model.h"

struct shape {
    int count, features;
    enum svm_kernel_kind kind;
};

static const struct shape shapes[] = {{2, 1, SVM_RBF},    {33, 17, SVM_LINEAR}, {257, 3, SVM_RBF},
                                      {770, 16, SVM_RBF}, {1800, 33, SVM_RBF},  {4096, 2, SVM_RBF}};

static void assert_near(double found, double expected, double tolerance) {
    if (!(fabs(found - expected) <= tolerance))
        fail_msg("%.9g is not within %g of %.9g", found, tolerance, expected);
}

static double term_sum(const struct shape *shape, enum svm_kernel_kind kind, const float *a, const float *b) {
    double sum = 0;
    for (int k = 0; k < shape->features; k++)
        sum += kind == SVM_RBF ? pow((double)a[k] - b[k], 2) : (double)a[k] * b[k];
    return sum;
}

static double kernel_of(const struct shape *shape, const float *a, const float *b) {
    double sum = term_sum(shape, shape->kind, a, b);
    return shape->kind == SVM_RBF ? exp(-0.5 * sum) : sum;
}

/* The rows of a padded table, backwards. `host` is the same rows. */
static struct svm_rows random_rows(struct trial *trial, int count, int features, struct svm_rows *host) {
    int32_t *list = trial_random(trial, SAMPLE_I32, count, 0, 0);
    for (int i = 0; i < count; i++)
        list[i] = count - 1 - i;
    int64_t size = (int64_t)count * (features + 1);
    *host = (struct svm_rows){trial_random(trial, SAMPLE_F32, size, -1, 1), list, count, features + 1};
    return (struct svm_rows){trial_input(trial, host->table, sizeof(float) * size),
                             trial_input(trial, list, sizeof *list * count), count, features + 1};
}

/* The devices may take different paths to the optimum, so it is judged by its conditions. */
static void solve_case(struct trial *trial, const void *parameters) {
    const struct shape *shape = parameters;
    int count = shape->count, positives = DIVIDE_UP(count, 3);
    struct svm_rows host, rows = random_rows(trial, count, shape->features, &host);
    double *signs = trial_random(trial, SAMPLE_F64, count, -1, -1);
    for (int i = 0; i < positives; i++)
        signs[i] = 1;
    struct svm_working_set set = {{shape->kind, 0.5F, shape->features},
                                  rows,
                                  positives,
                                  2,
                                  -1,
                                  1e-4,
                                  1,
                                  trial_output(trial, SAMPLE_F64, count,
                                               trial_random(trial, SAMPLE_F64, count, 0, 0),
                                               (struct tolerance){2, 0}),
                                  trial_output(trial, SAMPLE_F64, count, signs, (struct tolerance){0.01, 0}),
                                  .iterations = 1000000};
    struct error err;
    DEVICE_RUN(trial->stream, svm_solve,
               device_upload(trial->stream, trial->scope, &set, 1, sizeof set, &err), 1, count,
               svm_kernel_size(count));
    const double *weights = trial_read(trial, set.weights), *pulls = trial_read(trial, set.pulls);
    double total = 0, strongest = -INFINITY, weakest = INFINITY;
    for (int i = 0; i < count; i++) {
        double highest = i < positives ? 2 : 0, lowest = i < positives ? 0 : -1, pull = signs[i];
        assert_true(weights[i] >= lowest && weights[i] <= highest);
        total += weights[i];
        strongest = weights[i] < highest ? fmax(strongest, pulls[i]) : strongest;
        weakest = weights[i] > lowest ? fmin(weakest, pulls[i]) : weakest;
        for (int j = 0; i % 31 == 0 && j < count; j++)
            pull -= weights[j] * kernel_of(shape, svm_row(&host, i), svm_row(&host, j));
        if (i % 31 == 0)
            assert_near(pulls[i], pull, 1e-4);
    }
    assert_near(total, 0, 1e-9);
    assert_true(strongest - weakest < 1.01e-4);
}

enum { GROUPS = 3, OUTPUTS = 18, VECTORS = 267 };

static void sums_case(struct trial *trial, const void *parameters) {
    static const int32_t starts[GROUPS + 1] = {0, 130, 130, VECTORS};
    const struct shape *shape = parameters;
    int count = LESSER(shape->count, 300), features = shape->features;
    struct svm_rows a, b, queries = random_rows(trial, count, features, &a),
                          vectors = random_rows(trial, VECTORS, features, &b);
    const double *weights = trial_random(trial, SAMPLE_F64, OUTPUTS * VECTORS, -1, 1);
    double *sums =
        trial_output(trial, SAMPLE_F64, GROUPS * OUTPUTS * count, NULL, (struct tolerance){1e-4, 0});
    float *least = trial_output(trial, SAMPLE_F32, count, NULL, (struct tolerance){0, 1e-5});
    float *others = trial_output(trial, SAMPLE_F32, count, NULL, (struct tolerance){0, 1e-5});
    DEVICE_RUN(trial->stream, svm_sums, {shape->kind, 0.5F, features}, queries, vectors, GROUPS, OUTPUTS,
               trial_input(trial, starts, sizeof starts),
               trial_input(trial, weights, sizeof *weights * OUTPUTS * VECTORS), .sums = sums);
    DEVICE_RUN(trial->stream, svm_nearest, features, queries, vectors, false, least);
    DEVICE_RUN(trial->stream, svm_nearest, features, queries, queries, true, others);
    const double *found = trial_read(trial, sums);
    for (int at = 0; at < GROUPS * OUTPUTS * count; at += 7) {
        int group = at / count / OUTPUTS, output = at / count % OUTPUTS;
        double sum = 0;
        for (int j = starts[group]; j < starts[group + 1]; j++)
            sum += weights[output * VECTORS + j] * kernel_of(shape, svm_row(&a, at % count), svm_row(&b, j));
        assert_near(found[at], sum, 1e-4);
    }
    const float *distances[2] = {trial_read(trial, least), trial_read(trial, others)};
    for (int i = 0; i < 2 * count; i++) {
        const struct svm_rows *among = i % 2 ? &a : &b;
        double nearest = INFINITY;
        for (int j = 0; j < among->count; j++)
            if (among == &b || j != i / 2)
                nearest = fmin(nearest, term_sum(shape, SVM_RBF, svm_row(&a, i / 2), svm_row(among, j)));
        assert_near(distances[i % 2][i / 2], nearest, 1e-5 * nearest);
    }
}

/* Groups that are empty, that end with a tile, and that span several; with few queries, and with enough for a
 * GPU to give one block several groups. */
static void products_case(struct trial *trial, const void *parameters) {
    static const int32_t starts[] = {0, 0, 5, 64, 64, 70, 220, VECTORS, VECTORS};
    enum { KINDS = COUNT_OF(starts) - 1, WEIGHINGS = 3 };
    const struct shape *shape = parameters;
    int count = shape->count, features = shape->features;
    struct svm_rows host, queries = random_rows(trial, count, features, &host);
    const float *table = trial_random(trial, SAMPLE_F32, VECTORS * features, -1, 1);
    const double *weights = trial_random(trial, SAMPLE_F64, WEIGHINGS * VECTORS, -1, 1);
    float squares[VECTORS];
    for (int j = 0; j < VECTORS; j++)
        squares[j] = (float)term_sum(shape, SVM_LINEAR, table + j * features, table + j * features);
    double *sums =
        trial_output(trial, SAMPLE_F64, KINDS * WEIGHINGS * count, NULL, (struct tolerance){1e-4, 0});
    DEVICE_RUN(trial->stream, svm_sums, {SVM_RBF, 0.5F, features}, queries,
               {trial_input(trial, table, sizeof *table * VECTORS * features), NULL, VECTORS, features},
               KINDS, WEIGHINGS, trial_input(trial, starts, sizeof starts),
               trial_input(trial, weights, sizeof *weights * WEIGHINGS * VECTORS), sums,
               trial_input(trial, squares, sizeof squares));
    const double *found = trial_read(trial, sums);
    for (int at = 0; at < KINDS * WEIGHINGS * count; at += 1 + count / 97) {
        int group = at / count / WEIGHINGS, output = at / count % WEIGHINGS;
        double sum = 0;
        for (int j = starts[group]; j < starts[group + 1]; j++)
            sum += weights[output * VECTORS + j] *
                   kernel_of(shape, svm_row(&host, at % count), table + j * features);
        assert_near(found[at], sum, 1e-4);
    }
}

/* Decisions of -2 to 2, in whole numbers, make many cycles and ties. */
static void vote_case(struct trial *trial, const void *parameters) {
    enum { QUERIES = 37 };
    int classes = *(const int *)parameters, size = classes * (classes - 1) * QUERIES;
    double *sums = trial_random(trial, SAMPLE_F64, size, -1.5, 1.5);
    const double *biases = trial_random(trial, SAMPLE_F64, classes * (classes - 1) / 2, 0, 0);
    for (int i = 0; i < size; i++)
        sums[i] = round(sums[i]);
    int32_t *winners = trial_output(trial, SAMPLE_I32, QUERIES, NULL, EXACTLY);
    float *confidence = trial_output(trial, SAMPLE_F32, QUERIES, NULL, (struct tolerance){1e-6, 0});
    DEVICE_RUN(trial->stream, svm_vote, classes, QUERIES, trial_input(trial, sums, sizeof *sums * size),
               trial_input(trial, biases, sizeof *biases * classes * (classes - 1) / 2), winners, confidence);
    const int32_t *found = trial_read(trial, winners);
    const float *sure = trial_read(trial, confidence);
    for (int query = 0; query < QUERIES; query++) {
        int votes[SVM_MAX_CLASSES] = {0}, best = 0;
        double margins[SVM_MAX_CLASSES] = {0};
        for (int a = 0; a < classes; a++)
            margins[a] = INFINITY;
        for (int a = 0; a < classes; a++) {
            for (int b = a + 1; b < classes; b++) {
                double value = sums[(a * (classes - 1) + b - 1) * QUERIES + query] +
                               sums[(b * (classes - 1) + a) * QUERIES + query];
                votes[value > 0 ? a : b]++;
                margins[a] = fmin(margins[a], value), margins[b] = fmin(margins[b], -value);
            }
            best = votes[a] > votes[best] ? a : best;
        }
        assert_int_equal(found[query], best);
        assert_near(sure[query], 1 / (1 + exp(-2 * margins[best])), 1e-6);
    }
}

/* Two vectors a step apart, with the query on the first. Far from the origin, products would lose that step.
 */
static void cancelling_case(struct trial *trial, const void *parameters) {
    float origin = *(const float *)parameters;
    const float vectors[] = {origin, origin, origin + 0.5F, origin};
    const struct svm_model model = {
        {SVM_RBF, 1, 2},    2, 2, (const int32_t[]){0, 1, 2}, vectors, (const double[]){1, -1},
        (const double[]){0}};
    struct task task = {trial->stream, trial->scope, .end = 1};
    struct svm_predictor predictor;
    struct error err;
    int32_t *winner = trial_output(trial, SAMPLE_I32, 1, NULL, EXACTLY);
    float *confidence = trial_output(trial, SAMPLE_F32, 1, NULL, (struct tolerance){1e-5, 0});
    assert_true(svm_predictor_open(trial->stream, trial->scope, &model, 1, &predictor, &err));
    assert_int_equal(predictor.squares != NULL, origin < 10);
    assert_true(svm_predict(&task, &predictor,
                            (struct svm_rows){trial_input(trial, vectors, sizeof vectors), NULL, 1, 2},
                            winner, confidence, &err));
    assert_near(*(const float *)trial_read(trial, confidence), 1 / (1 + exp(-2 * (1 - exp(-0.25)))), 1e-5);
}

static void test_predicting(void **state) {
    (void)state;
    static const struct shape queries[] = {{1, 7, SVM_RBF}, {130, 25, SVM_RBF}, {20001, 3, SVM_RBF}};
    static const int classes[] = {2, 3, 8, 9, 33, 200, SVM_MAX_CLASSES};
    for (int i = 0; i < COUNT_OF(queries); i++)
        assert_backends_agree(products_case, &queries[i]);
    for (int i = 0; i < COUNT_OF(classes); i++)
        assert_backends_agree(vote_case, &classes[i]);
    assert_backends_agree(cancelling_case, &(float){1});
    assert_backends_agree(cancelling_case, &(float){4097});
}

static void test_svm(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        assert_backends_agree(solve_case, &shapes[i]);
        assert_backends_agree(sums_case, &shapes[i]);
    }
}

static void descend_case(struct trial *trial, const void *parameters) {
    enum { ROWS = 67, SWEEPS = 2 };
    size_t size = *(const int *)parameters;
    float *gram = trial_random(trial, SAMPLE_F32, (int64_t)(size * size), 0, 1.0 / (double)size);
    for (size_t i = 0; i < size; i++)
        for (size_t j = i; j < size; j++)
            gram[j * size + i] = gram[i * size + j] =
                i == 1 || j == 1 ? 0 : gram[i * size + j] + (float)(i == j);
    const float *products = trial_random(trial, SAMPLE_F32, (int64_t)(ROWS * size), 0, 1);
    float *expected = trial_random(trial, SAMPLE_F32, (int64_t)(ROWS * size), 0, 1);
    float *factors =
        trial_output(trial, SAMPLE_F32, (int64_t)(ROWS * size), expected, (struct tolerance){1e-5, 0});
    DEVICE_RUN(trial->stream, nmf_descend, ROWS, (int)size, SWEEPS,
               trial_input(trial, gram, sizeof *gram * size * size),
               trial_input(trial, products, sizeof *products * ROWS * size), factors);
    const float *found = trial_read(trial, factors);
    for (size_t step = 0; step < size * ROWS * SWEEPS; step++) {
        size_t at = step % (size * ROWS), k = at % size;
        double rest = products[at];
        for (size_t j = 0; j < size; j++)
            rest -= j == k ? 0 : gram[k * size + j] * expected[at - k + j];
        expected[at] = k == 1 ? 0 : (float)fmax(0, rest / gram[k * size + k]);
    }
    for (size_t at = 0; at < ROWS * size; at++)
        assert_near(found[at], expected[at], 1e-5);
}

static void test_nmf(void **state) {
    (void)state;
    static const int sizes[] = {1, 33, 96, 97, 193, NMF_MAX_COMPONENTS};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_backends_agree(descend_case, &sizes[i]);
}

static void chips_case(struct trial *trial, const void *parameters) {
    enum { CHIPS = 19, STEP = 2 };
    const struct chip_form *form = parameters;
    int side = chip_side(form), length = form->crop * form->crop, samples = CHIPS * chip_copies(form);
    const float *windows = trial_random(trial, SAMPLE_F32, CHIPS * STEP * side * side, -3, 300);
    float *out = trial_output(trial, SAMPLE_F32, samples * length, NULL, (struct tolerance){1e-6, 1e-5});
    DEVICE_RUN(trial->stream, chips_sample, *form,
               trial_input(trial, windows, sizeof *windows * CHIPS * STEP * side * side), CHIPS, STEP, out);
    const float *last = (const float *)trial_read(trial, out) + (samples - 1) * length;
    const float *corner = windows + ((CHIPS - 1) * STEP * side + 2 * form->shift) * side + form->shift;
    double squares = 0;
    for (int i = 0; i < length; i++) {
        double value = corner[i / form->crop * side + i % form->crop];
        squares += (double)last[i] * last[i];
        if (form->normalisation == CHIP_AS_IS)
            assert_near(last[i], value, 0);
    }
    if (form->normalisation != CHIP_AS_IS)
        assert_near(squares, 1, 1e-5);
}

static void test_chips(void **state) {
    (void)state;
    static const struct chip_form forms[] = {{9, 2, CHIP_AS_IS}, {64, 0, CHIP_UNIT}, {33, 3, CHIP_STANDARD}};
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_backends_agree(chips_case, &forms[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_svm), cmocka_unit_test(test_predicting),
                                       cmocka_unit_test(test_nmf), cmocka_unit_test(test_chips)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
