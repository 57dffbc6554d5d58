/* Small arithmetic and the clock. */
#pragma once
#include <stdint.h>
#include <time.h>

/* Marks a function that the CPU code and the CUDA kernels both compile. */
#ifdef __CUDACC__
#define EVERYWHERE static __host__ __device__ __forceinline__
#else
#define EVERYWHERE static inline __attribute__((always_inline))
#endif

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) LESSER(GREATER(value, low), high)
#define DIVIDE_UP(value, step) (((value) + (step)-1) / (step))
#define ROUND_UP(value, step) (DIVIDE_UP(value, step) * (step))

/* The greatest power of two up to `most`, and at least 1. Strips of such heights nest in one another, so a
 * job that cuts its rows by this writes whole strips of its result. */
static inline int64_t nesting_rows(int64_t most) {
    return (int64_t)1 << (63 - __builtin_clzll(GREATER(most, 1)));
}

/* Seconds on a clock that never steps. */
static inline double clock_seconds(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* A simple loop over fewer values is not worth waking a team of threads for. One that only copies or counts
 * a map's labels needs more of them. */
enum { PARALLEL_VALUES = 16384, PARALLEL_LABELS = 131072 };
