#include "kernels/cpu/narrow_product.h"

#include "kernels/cpu/cpu.h"

enum { SUMS = 10 }; /* vectors in flight: enough to hide a multiplication's latency, in 16 registers */

/* For vectors of LANES floats. The last block of rows repeats its last row rather than branch. */
#define DEFINE_PRODUCT(name, LANES)                                                                        \
    static void name(const struct narrow_product p) {                                                      \
        typedef float vector __attribute__((vector_size(sizeof(float) * (LANES)), aligned(4), may_alias)); \
        enum { WIDE = NARROW_COLUMNS / (LANES), ROWS = SUMS / WIDE };                                      \
        for (int first = 0; first < p.m; first += ROWS) {                                                  \
            size_t rows[ROWS];                                                                             \
            for (int i = 0; i < ROWS; i++)                                                                 \
                rows[i] = LESSER(first + i, p.m - 1);                                                      \
            for (int column = 0; column < p.n; column += NARROW_COLUMNS) {                                 \
                vector sums[SUMS];                                                                         \
                _Pragma("GCC unroll 10") for (int i = 0; i < SUMS; i++) sums[i] =                          \
                    p.accumulate ? ((vector *)(p.c + rows[i / WIDE] * p.c_stride + column))[i % WIDE]      \
                                 : (vector){0};                                                            \
                const float *a = p.a, *b = p.b + column;                                                   \
                for (int k = 0; k < p.k; k++, a += p.a_step, b += p.b_stride)                              \
                    _Pragma("GCC unroll 10") for (int i = 0; i < SUMS; i++) sums[i] +=                     \
                        a[rows[i / WIDE] * p.a_stride] * ((const vector *)b)[i % WIDE];                    \
                _Pragma("GCC unroll 10") for (int i = 0; i < SUMS; i++)(                                   \
                    (vector *)(p.c + rows[i / WIDE] * p.c_stride + column))[i % WIDE] = sums[i];           \
            }                                                                                              \
        }                                                                                                  \
    }

CPU_CLONES DEFINE_PRODUCT(product_by_8, 8)
#ifdef __x86_64__
    __attribute__((target("avx512f"))) DEFINE_PRODUCT(product_by_16, 16)
#endif

        void narrow_product(const struct narrow_product *product) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) {
        product_by_16(*product);
        return;
    }
#endif
    product_by_8(*product);
}
