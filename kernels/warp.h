/* Operations whose one body serves both back ends. Such an operation NAME has NAME_items(args) independent
 * items, and NAME_item(args, item) does one of them on 32 lanes: a GPU's warp, or the vectors of one core.
 *
 * A value that differs by lane is an array of OWN_LANES, indexed inside EACH_LANE. */
#pragma once
#include "kernels/arithmetic.h"

enum { WARP_LANES = 32 };

#ifdef __CUDA_ARCH__
#define OWN_LANES 1
#define LANE_NUMBER(own) ((int)(threadIdx.x % WARP_LANES))
#define VECTORISED _Pragma("unroll")
#else
#define OWN_LANES WARP_LANES
#define LANE_NUMBER(own) (own)
#ifdef __CUDACC__
#define VECTORISED
#else
#define VECTORISED _Pragma("omp simd")
#endif
#endif

#define EACH_LANE(own) for (int own = 0; own < OWN_LANES; own++) /* NOLINT(bugprone-macro-parentheses) */

/* Every lane gets the same result. */
EVERYWHERE float warp_sum(const float values[OWN_LANES]) {
#ifdef __CUDA_ARCH__
    float sum = values[0];
    UNROLLED for (int distance = WARP_LANES / 2; distance; distance /= 2) sum +=
        __shfl_xor_sync(~0U, sum, distance);
    return sum;
#else
    float folded[8];
    for (int i = 0; i < 8; i++)
        folded[i] = (values[i] + values[i + 16]) + (values[i + 8] + values[i + 24]);
    return ((folded[0] + folded[4]) + (folded[2] + folded[6])) +
           ((folded[1] + folded[5]) + (folded[3] + folded[7]));
#endif
}

EVERYWHERE int warp_most(const int values[OWN_LANES]) {
    int most = values[0];
#ifdef __CUDA_ARCH__
    UNROLLED for (int distance = WARP_LANES / 2; distance; distance /= 2) most =
        max(most, __shfl_xor_sync(~0U, most, distance));
#else
    EACH_LANE(i) most = GREATER(most, values[i]);
#endif
    return most;
}

/* Items for rows that are taken 32 columns at a time. */
EVERYWHERE int64_t warp_runs(int64_t columns, int64_t rows) {
    return DIVIDE_UP(columns, WARP_LANES) * rows;
}

struct warp_run {
    int column; /* of the first lane */
    int row;
};

EVERYWHERE struct warp_run warp_run_of(int64_t item, int columns) {
    int runs = DIVIDE_UP(columns, WARP_LANES);
    struct warp_run run = {(int)(item % runs) * WARP_LANES, (int)(item / runs)};
    return run;
}
