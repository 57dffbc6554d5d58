/* Dense linear algebra. Matrices are row-major, and a stride is the distance between rows, in elements. */
#pragma once
#include "base/common.h"

#include <stdbool.h>

enum precision {
    PRECISION_F32,
    PRECISION_TF32, /* floats, whose factors a GPU may round to 11 bits, for several times the speed */
    PRECISION_F64,
};

/* c[m][n] = alpha * a[m][k] b[k][n] + beta * c. A transposed factor is stored as a[k][m] or b[n][k].
 * With a beta of 0, c is not read. On CUDA a worker's first call loads cuBLAS. */
struct gemm {
    enum precision precision;
    int64_t m, n, k;
    double alpha, beta;
    const void *a, *b;
    void *c;
    int64_t a_stride, b_stride, c_stride; /* 0 for densely packed rows */
    bool a_transposed, b_transposed;
    int batch;                      /* products in all; 0 means 1 */
    int64_t a_step, b_step, c_step; /* elements from one product's matrix to the next's */
};

/* The same arguments with the defaults filled in. */
static inline struct gemm gemm_complete(struct gemm args) {
    args.a_stride = args.a_stride ? args.a_stride : args.a_transposed ? args.m : args.k;
    args.b_stride = args.b_stride ? args.b_stride : args.b_transposed ? args.k : args.n;
    args.c_stride = args.c_stride ? args.c_stride : args.n;
    args.batch = GREATER(args.batch, 1);
    return args;
}

/* Every eigenpair of a symmetric matrix. On CUDA a worker's first call loads cuSOLVER, and each call waits
 * for the stream. Below an order of some hundreds, eigenpairs_dense on the host is faster. */
struct symmetric_eigen {
    int order;
    double *matrix; /* [order][order]; its rows become the unit eigenvectors, of either sign */
    double *values; /* [order], ascending */
    bool jacobi;    /* on CUDA, two-sided Jacobi in place of divide and conquer */
};

#define SYMMETRIC_EIGEN_FAILURE "The dense eigensolver did not converge. Check the data for extreme values."

/* A float matrix of many rows and few columns. The operations on it work in float64 unless they are told that
 * they may round, and need no library. */
struct tall {
    float *data;
    int columns;
    int64_t stride;
};

EVERYWHERE struct tall tall_columns(struct tall whole, int first, int columns) {
    struct tall part = {whole.data + first, columns, whole.stride};
    return part;
}

/* sums[a.columns][b.columns] = a' b, added to what is there if `accumulate`. Where a is b it costs half. */
struct tall_gram {
    int64_t rows;
    struct tall a, b;
    double *sums;
    bool accumulate;
};

/* out = in * weights[in.columns][out.columns]. `out` may be some of the columns of `in`. */
struct tall_combine {
    int64_t rows;
    struct tall in, out;
    const double *weights;
    bool may_round; /* the weights and sums may be float32 */
};
