/* The top eigenpairs of a matrix on the host, by way of its tridiagonal form. */
#include "workers/methods/eigenpairs.h"

#include <cblas.h>
#include <lapack.h>

struct tridiagonal {
    int order, work_size;
    double *diagonal, *beside, *work;
};

/* Both of these fill the top `count` values and vectors, ascending, and return LAPACK's status or -1.
 * Relatively robust representations are the faster for a few pairs, but on rare matrices give up. */
static int solve_for_few(const struct tridiagonal *form, int count, double *values, double *vectors,
                         struct error *err) {
    SCOPED struct scope scope = {0};
    int order = form->order, lowest = order - count + 1, integer_size = 10 * order, found = 0, info = 0,
        no = 0;
    double *copy = SCOPE_NEW(&scope, double, 3 * (size_t)order, err), unused = 0;
    int *integers = SCOPE_NEW(&scope, int, integer_size + 2 * count, err);
    if (!copy || !integers)
        return -1;
    double *beside = copy + order, *ascending = beside + order;
    memcpy(copy, form->diagonal, sizeof *copy * order);
    memcpy(beside, form->beside, sizeof *copy * order);
    LAPACK_dstemr("V", "I", &order, copy, beside, &unused, &unused, &lowest, &order, &found, ascending,
                  vectors, &order, &count, integers + integer_size, &no, form->work, &form->work_size,
                  integers, &integer_size, &info);
    memcpy(values, ascending, sizeof *values * count);
    return found == count ? info : 1;
}

static int solve_for_all(const struct tridiagonal *form, int count, double *values, double *vectors,
                         struct error *err) {
    SCOPED struct scope scope = {0};
    int order = form->order, work_size = 1 + order * (order + 4), integer_size = 3 + 5 * order, info = 0;
    size_t size = (size_t)order * order, wanted = (size_t)order * count;
    double *all = SCOPE_NEW(&scope, double, size + work_size, err);
    int *integers = SCOPE_NEW(&scope, int, integer_size, err);
    if (!all || !integers)
        return -1;
    LAPACK_dstedc("I", &order, form->diagonal, form->beside, all, &order, all + size, &work_size, integers,
                  &integer_size, &info);
    memcpy(values, form->diagonal + order - count, sizeof *values * count);
    memcpy(vectors, all + size - wanted, sizeof *vectors * wanted);
    return info;
}

bool eigenpairs_dense(double *matrix, int order, int count, double *values, double *vectors,
                      struct error *err) {
    SCOPED struct scope scope = {0};
    int work_size = 64 * order + 4160, info = 0; /* what LAPACK's blocked routines ask for */
    double *reflectors = SCOPE_NEW(&scope, double, 3 * (size_t)order + work_size, err);
    if (!reflectors)
        return false;
    struct tridiagonal form = {order, work_size, reflectors + order, reflectors + 2 * (size_t)order,
                               reflectors + 3 * (size_t)order};
    LAPACK_dsytrd("L", &order, matrix, &order, form.diagonal, form.beside, reflectors, form.work, &work_size,
                  &info);
    if (4 * count > order || solve_for_few(&form, count, values, vectors, err) != 0)
        info = solve_for_all(&form, count, values, vectors, err);
    if (info)
        return info > 0 && FAIL(err, ERROR_INPUT, NULL, SYMMETRIC_EIGEN_FAILURE);
    LAPACK_dormtr("L", "L", "N", &order, &count, matrix, &order, reflectors, vectors, &order, form.work,
                  &work_size, &info);
    for (int k = 0; k < count; k++) {
        double *vector = vectors + (size_t)k * order;
        if (k < count / 2) {
            cblas_dswap(1, values + k, 1, values + count - 1 - k, 1);
            cblas_dswap(order, vector, 1, vectors + (size_t)(count - 1 - k) * order, 1);
        }
        if (vector[cblas_idamax(order, vector, 1)] < 0)
            cblas_dscal(order, -1, vector, 1);
    }
    return true;
}

bool eigenpairs_dense_agreed(const struct team *team, double *matrix, int order, int count, double *values,
                             double *vectors, struct error *err) {
    return eigenpairs_dense(matrix, order, count, values, vectors, err) &&
           team_broadcast(team, values, sizeof *values * count, err) &&
           team_broadcast(team, vectors, sizeof *vectors * count * order, err);
}
