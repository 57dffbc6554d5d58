/* Matrix products of a few rows or columns, for inner loops. OpenBLAS does them well only with AVX-512: on
 * other processors each call packs its factors under one lock, and sixteen threads run no faster than one. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { NARROW_COLUMNS = 16 };

/* c[m][n] = a[m][k] b[k][n], or that added to c. `n` is a multiple of NARROW_COLUMNS. */
struct narrow_product {
    int m, n, k;
    const float *a;
    size_t a_stride, a_step; /* from row to row, and along a row */
    const float *b;
    size_t b_stride;
    float *c;
    size_t c_stride;
    bool accumulate;
};

void narrow_product(const struct narrow_product *product);
#define NARROW_PRODUCT(...) narrow_product(&(struct narrow_product){__VA_ARGS__})
