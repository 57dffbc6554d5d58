/* PCA and MNF, from the scene's covariance. MNF (Green et al. 1988) is PCA after whitening the noise, whose
 * covariance is taken as half that of the differences between neighbours. */
#include "workers/methods/reduction_steps.h"

#include <cblas.h>
#include <lapack.h>

/* An eigenvalue below this share of the data's mean square is left over from rounding. */
static const double ROUNDING = 1e-13;

enum { PRODUCT_ROWS = 48 }; /* that a thread takes at a time */

struct spectrum {
    double *values, *vectors;
    int rank;
};

static double *scaled_covariance(struct scope *scope, const double *covariance, const double *scales,
                                 size_t bands, struct error *err) {
    double *scaled = SCOPE_NEW(scope, double, bands *bands, err);
    for (size_t i = 0; scaled && i < bands; i++)
        for (size_t j = 0; j < bands; j++)
            scaled[i * bands + j] = covariance[i * bands + j] * scales[i] * scales[j];
    return scaled;
}

/* The matrix may be NULL from a failure. */
static bool decompose(struct scope *scope, const struct team *team, double *matrix, int order, int count,
                      double floor, struct spectrum *spectrum, struct error *err) {
    *spectrum = (struct spectrum){SCOPE_NEW(scope, double, count, err),
                                  .vectors = SCOPE_NEW(scope, double, (size_t)count *order, err)};
    if (!matrix || !spectrum->values || !spectrum->vectors ||
        !eigenpairs_dense_agreed(team, matrix, order, count, spectrum->values, spectrum->vectors, err))
        return false;
    while (spectrum->rank < count && spectrum->values[spectrum->rank] > floor)
        spectrum->rank++;
    return true;
}

/* Replaces a covariance by the inverse of its Cholesky factor, whose rows whiten it. That inverse's squares
 * add up to the reciprocals of the eigenvalues, so it can tell whether all of them are above the floor. */
static bool invert_factor(double *matrix, int order, double floor) {
    int info = 0;
    LAPACK_dpotrf("U", &order, matrix, &order, &info);
    if (info == 0)
        LAPACK_dtrtri("U", "N", &order, matrix, &order, &info);
    for (size_t i = 0; i < (size_t)order; i++)
        memset(matrix + i * (order + 1) + 1, 0, sizeof *matrix * (order - 1 - i));
    return info == 0 && cblas_ddot(order * order, matrix, 1, matrix, 1) * floor < 1;
}

/* Directions in which the scaled noise is uncorrelated, with their variances. Only where it may lack some
 * does this take the eigenvectors, which cost far more. */
static bool decorrelate(struct scope *scope, const struct fitting *fitting, const double *units, double floor,
                        struct spectrum *noise, struct error *err) {
    const struct team *team = fitting->request->team;
    const double *covariance = fitting->differences.covariance;
    int order = fitting->fit->model.bands;
    *noise = (struct spectrum){SCOPE_NEW(scope, double, order, err),
                               scaled_covariance(scope, covariance, units, order, err), order};
    if (!noise->values || !noise->vectors)
        return false;
    bool is_full = invert_factor(noise->vectors, order, floor);
    if (!team_broadcast(team, &is_full, sizeof is_full, err))
        return false;
    if (!is_full)
        return decompose(scope, team, scaled_covariance(scope, covariance, units, order, err), order, order,
                         floor, noise, err);
    for (int k = 0; k < order; k++)
        noise->values[k] = 1;
    return team_broadcast(team, noise->vectors, sizeof *noise->vectors * order * order, err);
}

/* Leaves in `noise` the rows that take standardised pixels to noise of unit variance. They are found in units
 * of each band's own deviation, so that the result does not depend on the bands' units. */
static bool whiten_noise(struct scope *scope, const struct fitting *fitting, struct spectrum *noise,
                         struct error *err) {
    const struct reduction *model = &fitting->fit->model;
    size_t bands = model->bands;
    double *units = SCOPE_NEW(scope, double, bands, err), mean_square = 0;
    if (!units)
        return false;
    for (size_t band = 0; band < bands; band++) {
        double variance = fitting->moments.covariance[band * (bands + 1)];
        units[band] = variance > 0 ? 1 / sqrt(variance) : 0;
        mean_square += 1 + pow(fitting->moments.means[band] * units[band], 2);
    }
    if (!decorrelate(scope, fitting, units, ROUNDING * mean_square, noise, err))
        return false;
    for (int k = 0; k < noise->rank; k++)
        for (size_t band = 0; band < bands; band++)
            noise->vectors[k * bands + band] *=
                units[band] > 0 ? units[band] / model->scales[band] / sqrt(noise->values[k] / 2) : 0;
    return noise->rank > 0 ||
           FAIL(err, ERROR_INPUT, "image",
                "MNF estimates noise from the differences between valid pixels that are side by side in a "
                "row, and this image has none that vary. Use pca.");
}

/* out[rows][columns] = a[rows][depth] b, where b is [depth][columns] or its transpose. */
static double *multiply(struct scope *scope, const double *a, const double *b, bool b_transposed, int rows,
                        int columns, int depth, struct error *err) {
    double *out = a ? SCOPE_NEW(scope, double, (size_t)rows *columns, err) : NULL;
    if (!out)
        return NULL;
#pragma omp parallel for schedule(dynamic) if (rows > 2 * PRODUCT_ROWS)
    for (int64_t row = 0; row < rows; row += PRODUCT_ROWS)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, b_transposed ? CblasTrans : CblasNoTrans,
                    (int)LESSER(PRODUCT_ROWS, rows - row), columns, depth, 1, a + row * depth, depth, b,
                    b_transposed ? depth : columns, 0, out + row * columns, columns);
    return out;
}

static int count_for_share(const struct spectrum *spectrum, double variance) {
    int count = 0;
    for (double sum = 0; count < spectrum->rank && sum < variance; count++)
        sum += spectrum->values[count];
    return count;
}

static bool store_weights(struct scope *scope, struct reduction *model, const double *values,
                          const double *rows, struct error *err) {
    size_t bands = model->bands, count = model->components;
    double *weights = rows ? SCOPE_NEW(scope, double, (bands + 1) * count, err) : NULL;
    if (!weights)
        return false;
    for (size_t k = 0; k < count; k++, rows += bands) {
        double sign = rows[cblas_idamax(model->bands, rows, 1)] < 0 ? -1 : 1;
        for (size_t band = 0; band < bands; band++)
            weights[band * count + k] = sign * rows[band];
    }
    model->weights = weights;
    model->eigenvalues = memcpy(weights + bands * count, values, sizeof *values * count);
    return true;
}

bool pca_fit(struct task *task, const struct fitting *fitting, struct error *err) {
    SCOPED struct scope scope = {0};
    struct reduction_fit *fit = fitting->fit;
    int bands = fit->model.bands, order = bands;
    bool is_mnf = fitting->request->method == REDUCTION_MNF;
    struct spectrum noise = {0}, signal;
    double *matrix = scaled_covariance(&scope, fitting->moments.covariance, fit->model.scales, bands, err);
    if (matrix && is_mnf) {
        if (!whiten_noise(&scope, fitting, &noise, err))
            return false;
        order = noise.rank;
        matrix = multiply(&scope, multiply(&scope, noise.vectors, matrix, false, order, bands, bands, err),
                          noise.vectors, true, order, order, bands, err);
    }
    for (size_t i = 0; matrix && i < (size_t)order; i++)
        fit->variance += matrix[i * (order + 1)];
    double asked = fitting->request->components;
    bool is_share = asked > 0 && asked < 1;
    int count = is_share ? order : asked > 0 ? (int)asked : REDUCTION_DEFAULT_COMPONENTS;
    if (!decompose(&scope, fitting->request->team, matrix, order, LESSER(count, order),
                   is_mnf ? 0 : ROUNDING * fitting->mean_square, &signal, err) ||
        !reduction_settle(fitting, is_share ? count_for_share(&signal, asked * fit->variance) : count,
                          signal.rank, err))
        return false;
    const double *rows = is_mnf ? multiply(&scope, signal.vectors, noise.vectors, false,
                                           fit->model.components, bands, order, err)
                                : signal.vectors;
    return store_weights(task->scope, &fit->model, signal.values, rows, err);
}
