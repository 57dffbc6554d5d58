/* The largest algebraic eigenvalues of a symmetric matrix, and their vectors. They come in descending order.
 * Vectors have unit length, and their entry of greatest magnitude is positive. */
#pragma once
#include "workers/methods/team.h"

/* A matrix that is known by its products, and whose rows a team shares. */
struct eigen_problem {
    struct sharing rows; /* `items` is the order. For one rank: {NULL, order, 1}. */
    int count;           /* of eigenpairs */
    /* product[this rank's rows] = those rows of the matrix * vectors[order]. Both are on the device, with
     * strides that are multiples of 4. `task` is the pass's part of the progress. */
    bool (*multiply)(void *context, struct task *task, struct tall vectors, struct tall product,
                     struct error *err);
    /* NULL, or a cheap stand-in for `multiply` that turns random vectors into better first guesses. */
    bool (*guess)(void *context, struct task *task, struct tall vectors, struct tall product,
                  struct error *err);
    void *context;
    bool centred;           /* solve for H A H, where H takes away a vector's mean */
    double tolerance;       /* on every residual; about 1e-6 is the least that float32 allows */
    int width;              /* vectors in a pass, a multiple of 4 and at least `count`; 0 picks it */
    int most_passes;        /* then it is an error; 0 for 100 */
    int fixed_passes;       /* if not 0, make just so many, whatever the residuals */
    bool has_costly_passes; /* however few their vectors, so each should take as many as there are pairs */
    bool has_quick_passes;  /* so that a pass too many costs less than a look at the residuals */
    bool gives_up;          /* after `most_passes`, return what there is */
};

/* In host memory, which belongs to the task's scope. Every rank gets it all. */
struct eigenpairs {
    double *values;
    /* |A v - value v| / value. A value below EIGEN_FLOOR times the largest is past the rank that float32 can
     * tell: its vector means nothing, and its residual is over the largest value. */
    double *residuals;
    float *vectors; /* [order][count] */
    double *means;  /* of a centred problem: the mean entry of A v, before centring */
    int passes;
    bool converged;
};

#define EIGEN_FLOOR 1e-6

/* By block Lanczos with thick restarts, on float32 vectors with float64 sums. */
bool eigenpairs_find(struct task *task, const struct eigen_problem *problem, struct eigenpairs *pairs,
                     struct error *err);

/* For a matrix small enough to hold on the host, where one step of the above, LAPACK's, is the whole answer.
 * It overwrites matrix[order][order], and fills values[count] and vectors[count][order]. */
bool eigenpairs_dense(double *matrix, int order, int count, double *values, double *vectors,
                      struct error *err);

/* The same for a matrix that every rank has. All get the first rank's answer: where eigenvalues are close, a
 * difference in rounding would give each rank other vectors. */
bool eigenpairs_dense_agreed(const struct team *team, double *matrix, int order, int count, double *values,
                             double *vectors, struct error *err);

/* For pairs that come from elsewhere: room for all but the vectors, and the same signs. */
bool eigenpairs_alloc(struct scope *scope, int count, struct eigenpairs *pairs, struct error *err);
bool eigenpairs_fix_signs(struct eigenpairs *pairs, int64_t order, int count, struct error *err);
