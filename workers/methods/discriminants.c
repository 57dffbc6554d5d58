#include "workers/methods/discriminants.h"

#include "workers/methods/eigenpairs.h"

#include <cblas.h>
#include <lapack.h>

enum { ROWS_AT_ONCE = 256 };

/* As a share of the mean total variance. It keeps the within-class scatter invertible. */
static const double RIDGE = 1e-6;

struct scatter {
    const struct svm_samples *samples;
    const float *table;
    const uint8_t *roles;
    int role, order;
    double total, *counts, *means; /* [classes] and [classes][order] */
    double *within, *between;      /* [order][order] */
    double *rows;                  /* [ROWS_AT_ONCE][order] */
};

static void find_means(struct scatter *self) {
    size_t order = self->order;
    for (int i = 0; i < self->samples->count; i++) {
        int label = self->samples->labels[i];
        if (!(self->roles[i] & self->role))
            continue;
        self->counts[label]++;
        self->total++;
        for (size_t k = 0; k < order; k++)
            self->means[label * order + k] += self->table[i * order + k];
    }
    for (int c = 0; c < self->samples->classes; c++)
        cblas_dscal(self->order, 1 / GREATER(self->counts[c], 1), self->means + c * order, 1);
}

/* Its lower triangle, in LAPACK's column-major terms. */
static void scatter_within(const struct scatter *self) {
    size_t order = self->order;
    for (int i = 0, held = 0, count = self->samples->count; i < count; i++) {
        const double *mean = self->means + self->samples->labels[i] * order;
        for (size_t k = 0; k < order; k++)
            self->rows[held * order + k] = self->table[i * order + k] - mean[k];
        held += (self->roles[i] & self->role) != 0;
        if (held == ROWS_AT_ONCE || i == count - 1) {
            cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, self->order, held, 1 / self->total,
                        self->rows, self->order, 1, self->within, self->order);
            held = 0;
        }
    }
}

static void scatter_between(const struct scatter *self) {
    int order = self->order, classes = self->samples->classes;
    cblas_dgemv(CblasRowMajor, CblasTrans, classes, order, 1 / self->total, self->means, order, self->counts,
                1, 0, self->rows, 1);
    for (int c = 0; c < classes; c++) {
        double *offset = self->means + (size_t)c * order;
        cblas_daxpy(order, -1, self->rows, 1, offset, 1);
        cblas_dsyr(CblasColMajor, CblasLower, order, self->counts[c] / self->total, offset, 1, self->between,
                   order);
    }
}

/* With within = L L', the directions are L^-T times the leading eigenvectors of L^-1 between L^-T. */
bool discriminants_find(const struct svm_samples *samples, const float *table, const uint8_t *roles, int role,
                        int count, float *directions, struct error *err) {
    SCOPED struct scope scope = {0};
    int order = samples->features, info = 0, kind = 1;
    size_t square = (size_t)order * order;
    struct scatter self = {samples,
                           table,
                           roles,
                           role,
                           order,
                           0,
                           SCOPE_NEW(&scope, double, samples->classes, err),
                           SCOPE_NEW(&scope, double, (size_t)samples->classes *order, err),
                           SCOPE_NEW(&scope, double, square, err),
                           SCOPE_NEW(&scope, double, square, err),
                           SCOPE_NEW(&scope, double, (size_t)ROWS_AT_ONCE *order, err)};
    double *values = SCOPE_NEW(&scope, double, (size_t)count *(1 + order), err), variance = 1e-300;
    if (!self.counts || !self.means || !self.within || !self.between || !self.rows || !values)
        return false;
    double *vectors = values + count;
    find_means(&self);
    scatter_within(&self);
    scatter_between(&self);
    for (size_t i = 0; i < square; i += order + 1)
        variance += (self.within[i] + self.between[i]) / order;
    for (size_t i = 0; i < square; i += order + 1)
        self.within[i] += RIDGE * variance;
    LAPACK_dpotrf("L", &order, self.within, &order, &info);
    if (info)
        return FAIL(err, ERROR_INPUT, "features",
                    "The scatter within the classes cannot be inverted. Try `pca`.");
    LAPACK_dsygst(&kind, "L", &order, self.between, &order, self.within, &order, &info);
    for (size_t i = 0; i < (size_t)order; i++)
        cblas_dcopy(order - (int)i, self.between + i * (order + 1), 1, self.between + i * (order + 1), order);
    if (!eigenpairs_dense(self.between, order, count, values, vectors, err))
        return false;
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasTrans, CblasNonUnit, order, count, 1, self.within,
                order, vectors, order);
    for (size_t i = 0; i < (size_t)order; i++)
        for (size_t k = 0; k < (size_t)count; k++)
            directions[i * count + k] = (float)vectors[k * order + i];
    return true;
}
