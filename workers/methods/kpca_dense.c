/* Kernel PCA's Jacobi solver, which stores the matrix in float64 and finds all its eigenpairs. */
#include "workers/methods/reduction_steps.h"

#include <cblas.h>

/* The centred kernel matrix in float64, and its rows' means before centring. */
static void fill_matrix(struct kpca_kernel kernel, const double *points, size_t order, int bands,
                        double *matrix, double *means) {
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, order, bands, 1, points, bands, 0, matrix, order);
    for (size_t i = 0; i < order; i++)
        means[i] = matrix[i * order + i];
#pragma omp parallel for schedule(dynamic, 16)
    for (size_t i = 0; i < order; i++)
        for (size_t j = 0; j <= i; j++) {
            double dot = matrix[i * order + j];
            matrix[i * order + j] = matrix[j * order + i] =
                kernel.degree ? pow(kernel.gamma * dot + kernel.coef0, kernel.degree)
                              : exp(kernel.gamma * (2 * dot - means[i] - means[j]));
        }
    double mean = 0;
    for (size_t i = 0; i < order; i++) {
        means[i] = 0;
        for (size_t j = 0; j < order; j++)
            means[i] += matrix[i * order + j] / (double)order;
        mean += means[i] / (double)order;
    }
    for (size_t i = 0; i < order; i++)
        for (size_t j = 0; j < order; j++)
            matrix[i * order + j] += mean - (means[i] + means[j]);
}

/* |A v - value v| / value. `work` has room for a vector. */
static double residual_of(const double *matrix, int order, double value, const double *vector, double *work) {
    memcpy(work, vector, sizeof *work * order);
    cblas_dsymv(CblasRowMajor, CblasLower, order, 1, matrix, order, vector, 1, -value, work, 1);
    return cblas_dnrm2(order, work, 1) / fabs(value);
}

/* Solves a dense matrix on the device. `row_means` are from before centring. */
static bool decompose(struct task *task, const double *matrix, const double *row_means, size_t order,
                      size_t count, struct eigenpairs *pairs, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    double *vectors = device_upload(stream, &scope, matrix, order * order, sizeof *matrix, err);
    double *values = DEVICE_NEW(stream, &scope, double, order, err);
    double *top = SCOPE_NEW(&scope, double, (count + 2) * order, err);
    if (!vectors || !values || !top || !task_progress(task, 0.1, "solving the dense problem", err))
        return false;
    double *ascending = top + count * order;
    DEVICE_RUN(stream, symmetric_eigen, (int)order, vectors, values, .jacobi = true);
    device_copy(stream, top, vectors + (order - count) * order, sizeof *top * count * order);
    device_copy(stream, ascending, values + order - count, sizeof *values * count);
    if (!device_wait(stream, err))
        return false;
    for (size_t k = 0; k < count; k++) {
        const double *vector = top + (count - 1 - k) * order;
        pairs->values[k] = ascending[count - 1 - k];
        pairs->residuals[k] = residual_of(matrix, (int)order, pairs->values[k], vector, ascending + order);
        pairs->means[k] = cblas_ddot(order, row_means, 1, vector, 1);
        for (size_t i = 0; i < order; i++)
            pairs->vectors[i * count + k] = (float)vector[i];
    }
    return eigenpairs_fix_signs(pairs, (int64_t)order, (int)count, err);
}

static bool solve_alone(struct task *task, const struct reduction *model, struct points points, int count,
                        struct eigenpairs *pairs, struct error *err) {
    SCOPED struct scope scope = {0};
    size_t order = points.count, size = order * model->bands;
    float *narrow = SCOPE_NEW(&scope, float, size, err);
    double *matrix = SCOPE_NEW(&scope, double, order *order + order + size, err);
    if (!narrow || !matrix)
        return false;
    double *means = matrix + order * order, *wide = means + order;
    device_copy(task->stream, narrow, points.values.data, sizeof *narrow * size);
    if (!device_wait(task->stream, err))
        return false;
    for (size_t i = 0; i < size; i++)
        wide[i] = narrow[i];
    fill_matrix(model->kernel, wide, order, model->bands, matrix, means);
    return decompose(task, matrix, means, order, count, pairs, err);
}

bool kpca_solve_densely(struct task *task, const struct fitting *fitting, struct points points, int count,
                        struct eigenpairs *pairs, struct error *err) {
    const struct team *team = fitting->request->team;
    size_t bytes = sizeof(double) * count;
    return eigenpairs_alloc(task->scope, count, pairs, err) &&
           (pairs->vectors = SCOPE_NEW(task->scope, float, points.count *count, err)) &&
           (team_rank(team) > 0 || solve_alone(task, &fitting->fit->model, points, count, pairs, err)) &&
           team_broadcast(team, pairs->values, bytes, err) &&
           team_broadcast(team, pairs->means, bytes, err) &&
           team_broadcast(team, pairs->vectors, sizeof(float) * points.count * count, err);
}
