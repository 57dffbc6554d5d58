/* Matrix products of factors that are in the cache, for inner loops. OpenBLAS first packs both, which costs a
 * fifth of such a product; and without AVX-512 it does so under one lock, so sixteen threads run no faster
 * than one. Each element is summed in order, whatever the shape. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { NARROW_COLUMNS = 16, NARROW_DOUBLES = 8, NARROW_ROWS = 10 };

enum narrow_kind {
    NARROW_F32,
    NARROW_F64,
    /* An element of a or b is two int16s, and their product is the dot product. Those of c are int32s. */
    NARROW_PAIRS,
};

bool narrow_has_pairs(void);

/* c[m][n] = a[m][k] b[k][n], or that added to c. `n` is a multiple of NARROW_COLUMNS, or of NARROW_DOUBLES
 * for those. Rows are taken NARROW_ROWS at a time. */
struct narrow_product {
    int m, n, k;
    const void *a;
    size_t a_stride, a_step; /* from row to row, and along a row */
    const void *b;
    size_t b_stride;
    void *c;
    size_t c_stride;
    bool accumulate;
    enum narrow_kind kind;
};

void narrow_product(const struct narrow_product *product);
#define NARROW_PRODUCT(...) narrow_product(&(struct narrow_product){.m = __VA_ARGS__})
