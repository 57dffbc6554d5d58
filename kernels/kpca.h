/* The product of a kernel matrix with a few vectors. The matrix is made in tiles, and need not be stored. */
#pragma once
#include "kernels/arithmetic.h"
#include "kernels/points.h"

enum {
    KPCA_TILE = 256,
    KPCA_TILE_STRIDE = KPCA_TILE + 16, /* on the CPU, so that a column does not crowd into a few cache sets */
    KPCA_TILE_FLOATS = KPCA_TILE * KPCA_TILE_STRIDE,
    KPCA_HALF_MAX_BANDS = 512,
};

/* exp(-gamma |x - y|^2) for a degree of 0, and otherwise (gamma x.y + coef0)^degree. */
struct kpca_kernel {
    double gamma, coef0;
    int degree;
};

/* product[i] = the sum over j of kernel(row i, column j) * vectors[j].
 * It takes `parts` calls of about equal cost, with `part` counting from 0, so that a job can stop between. */
struct kpca_product {
    struct kpca_kernel kernel;
    struct points rows, columns;
    struct tall vectors, product;
    /* Where the rows are whole tiles of the columns, their first, so that symmetry can save work; or -1. */
    int64_t diagonal;
    /* Lets a GPU round the points, the matrix and the vectors to half precision. The kernel must be Gaussian,
     * the bands at most KPCA_HALF_MAX_BANDS, and the vectors' entries at most 1. */
    bool half;
    int part, parts;
    /* For the CPU, with a diagonal: NULL, or zeroed room for [columns.count][vectors.columns]. Of each tile
     * in other rows' columns and its mirror image, the product then takes only one, and adds here what that
     * gives the other rows. Callers who share out the rows then make each tile once among them. */
    float *mirrored;
    /* Where the rows are all the columns: room for `kept_tiles` tiles, which on the CPU are some of one
     * triangle, and on a GPU none or the whole square. A product leaves them there, and one that `has_kept`
     * takes them from there. On the CPU its result is the same. */
    float *kept;
    int64_t kept_tiles;
    bool has_kept;
};

static inline int64_t kpca_triangle_tiles(int64_t order) {
    int64_t side = DIVIDE_UP(order, KPCA_TILE);
    return side * (side + 1) / 2;
}

static inline int64_t kpca_square_side(int64_t order) {
    return ROUND_UP(order, KPCA_TILE);
}
