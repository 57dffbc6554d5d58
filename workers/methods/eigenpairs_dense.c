/* The top eigenpairs of a matrix on the host, by way of its tridiagonal form. */
#include "workers/methods/eigenpairs.h"

#include <cblas.h>
#include <lapack.h>

enum { GROUP = 8 };
static const double LEAST_GAP = 1e-7; /* of the matrix's norm */

struct tridiagonal {
    int order;
    double *diagonal, *beside; /* the last of `beside` is 0 */
};

/* Fills `count` values and vectors, ascending from the one of rank `lowest`, by relatively robust
 * representations. On rare matrices they give up. */
static bool solve_for_range(const struct tridiagonal *form, int lowest, int count, double *values,
                            double *vectors) {
    SCOPED struct scope scope = {0};
    struct error unheard;
    int order = form->order, highest = lowest + count - 1, work_size = 18 * order, integer_size = 10 * order,
        found = 0, info = 0, no = 0;
    double *copy = SCOPE_NEW(&scope, double, 3 * (size_t)order + work_size, &unheard), unused = 0;
    int *integers = SCOPE_NEW(&scope, int, integer_size + 2 * count, &unheard);
    if (!copy || !integers)
        return false;
    double *beside = copy + order, *ascending = beside + order;
    memcpy(copy, form->diagonal, sizeof *copy * order);
    memcpy(beside, form->beside, sizeof *copy * order);
    LAPACK_dstemr("V", "I", &order, copy, beside, &unused, &unused, &lowest, &highest, &found, ascending,
                  vectors, &order, &count, integers + integer_size, &no, ascending + order, &work_size,
                  integers, &integer_size, &info);
    memcpy(values, ascending, sizeof *values * count);
    return found == count && info == 0;
}

/* The top `count`, in groups that threads share. Vectors of different groups are orthogonal only if their
 * values are well apart. */
static bool solve_for_few(const struct tridiagonal *form, int count, double *values, double *vectors) {
    int order = form->order, lowest = order - count + 1;
    bool is_solved = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : is_solved) if (count > GROUP)
    for (int first = 0; first < count; first += GROUP)
        is_solved = is_solved && solve_for_range(form, lowest + first, LESSER(GROUP, count - first),
                                                 values + first, vectors + (size_t)first * order);
    double size = fabs(form->diagonal[cblas_idamax(order, form->diagonal, 1)]) +
                  2 * fabs(form->beside[cblas_idamax(order, form->beside, 1)]);
    for (int first = GROUP; is_solved && first < count; first += GROUP)
        if (!(values[first] - values[first - 1] > LEAST_GAP * size))
            return solve_for_range(form, lowest, count, values, vectors);
    return is_solved;
}

/* The same by divide and conquer. Returns LAPACK's status, or -1. */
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
    struct tridiagonal form = {order, reflectors + order, reflectors + 2 * (size_t)order};
    double *work = reflectors + 3 * (size_t)order;
    LAPACK_dsytrd("L", &order, matrix, &order, form.diagonal, form.beside, reflectors, work, &work_size,
                  &info);
    if (3 * count > order || !solve_for_few(&form, count, values, vectors))
        info = solve_for_all(&form, count, values, vectors, err);
    if (info)
        return info > 0 && FAIL(err, ERROR_INPUT, NULL, SYMMETRIC_EIGEN_FAILURE);
    LAPACK_dormtr("L", "L", "N", &order, &count, matrix, &order, reflectors, vectors, &order, work,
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
