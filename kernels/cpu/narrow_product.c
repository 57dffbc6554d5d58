#include "kernels/cpu/narrow_product.h"

#include "kernels/cpu/cpu.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

// clang-format off
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH(index, count) _Pragma("GCC unroll 10") for (int index = 0; index < (count); index++)

/* ROWS x WIDE vectors of c, which stay in registers. The last row repeats, to fill the block. */
#define DEFINE_BLOCK(name, type, BYTES, ROWS, WIDE, ADD)                                               \
    EVERYWHERE void name(const struct narrow_product *p, int first, int column) {                      \
        typedef type vector __attribute__((vector_size(BYTES), aligned(sizeof(type)), may_alias));     \
        const type *a = p->a, *b = (const type *)p->b + column;                                        \
        type *c = (type *)p->c + column;                                                               \
        size_t rows[ROWS];                                                                             \
        vector sums[ROWS][WIDE];                                                                       \
        EACH(i, ROWS) rows[i] = LESSER(first + i, p->m - 1);                                           \
        EACH(i, ROWS) EACH(j, WIDE)                                                                    \
            sums[i][j] = p->accumulate ? ((vector *)(c + rows[i] * p->c_stride))[j] : (vector){0};     \
        for (int k = 0; k < p->k; k++, a += p->a_step, b += p->b_stride)                               \
            EACH(i, ROWS) EACH(j, WIDE)                                                                \
                sums[i][j] = ADD(sums[i][j], a[rows[i] * p->a_stride], ((const vector *)b)[j]);        \
        EACH(i, ROWS) EACH(j, WIDE) ((vector *)(c + rows[i] * p->c_stride))[j] = sums[i][j];           \
    }

#define DEFINE_PRODUCT(clones, target, name, type, BYTES, ROWS, ADD)                                   \
    target DEFINE_BLOCK(name##_block, type, BYTES, ROWS, 2, ADD)                                       \
    target DEFINE_BLOCK(name##_last_columns, type, BYTES, ROWS, 1, ADD)                                \
    target DEFINE_BLOCK(name##_last_rows, type, BYTES, 2, 2, ADD)                                      \
    clones target static void name(const struct narrow_product p) {                                    \
        enum { LANES = (BYTES) / sizeof(type) };                                                       \
        for (int first = 0; first < p.m; first += (ROWS))                                              \
            for (int column = 0; column < p.n; column += 2 * LANES)                                    \
                if (column + LANES == p.n)                                                             \
                    name##_last_columns(&p, first, column);                                            \
                else if (first + 2 >= p.m)                                                             \
                    name##_last_rows(&p, first, column);                                               \
                else                                                                                   \
                    name##_block(&p, first, column);                                                   \
    }

#define ADD_PRODUCT(sums, a, b) (sums + a * b)
#define ADD_PAIRS_AVX2(sums, a, b) (sums + (vector)_mm256_madd_epi16(_mm256_set1_epi32(a), (__m256i)b))
#define ADD_PAIRS_VNNI(sums, a, b) (vector)_mm512_dpwssd_epi32((__m512i)sums, _mm512_set1_epi32(a), (__m512i)b)
#define TARGET(features) __attribute__((target(features)))
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_PRODUCT(CPU_CLONES, , floats_by_8, float, 32, NARROW_ROWS / 2, ADD_PRODUCT)
DEFINE_PRODUCT(CPU_CLONES, , doubles_by_4, double, 32, NARROW_ROWS / 2, ADD_PRODUCT)
#ifdef __x86_64__
DEFINE_PRODUCT(, TARGET("avx512f"), floats_by_16, float, 64, NARROW_ROWS, ADD_PRODUCT)
DEFINE_PRODUCT(, TARGET("avx512f"), doubles_by_8, double, 64, NARROW_ROWS, ADD_PRODUCT)
DEFINE_PRODUCT(, TARGET("avx2"), pairs_by_8, int32_t, 32, NARROW_ROWS / 2, ADD_PAIRS_AVX2)
DEFINE_PRODUCT(, TARGET("avx512f,avx512vnni"), pairs_by_16, int32_t, 64, NARROW_ROWS, ADD_PAIRS_VNNI)
#endif

bool narrow_has_pairs(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

void narrow_product(const struct narrow_product *product) {
    void (*run)(struct narrow_product) = product->kind == NARROW_F64 ? doubles_by_4 : floats_by_8;
#ifdef __x86_64__
    if (product->kind == NARROW_PAIRS)
        run = __builtin_cpu_supports("avx512vnni") ? pairs_by_16 : pairs_by_8;
    else if (__builtin_cpu_supports("avx512f"))
        run = product->kind == NARROW_F64 ? doubles_by_8 : floats_by_16;
#endif
    run(*product);
}
// clang-format on
