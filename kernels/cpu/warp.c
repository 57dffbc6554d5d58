/* The operations of kernels/warp.h: each thread takes a batch of items at a time. */
#ifndef __clang__
/* Otherwise GCC joins two choices on one condition into a branch, and does not vectorise their loop. */
#pragma GCC optimize("no-thread-jumps")
#endif

#include "kernels/cpu/cpu.h"

#include <omp.h>

enum { BATCHES_A_THREAD = 16 };

#define X(name)                                                                                         \
    CPU_CLONES static void name##_batch(const struct name *given, int64_t begin, int64_t end) {         \
        const struct name args = *given; /* which no store can then change */                           \
        for (int64_t item = begin; item < end; item++)                                                  \
            name##_item(&args, item);                                                                   \
    }                                                                                                   \
    void cpu_##name(struct stream *stream, const struct name *args) {                                   \
        (void)stream;                                                                                   \
        int64_t items = name##_items(args),                                                             \
                batches = LESSER(items, BATCHES_A_THREAD * omp_get_max_threads());                      \
        _Pragma("omp parallel for schedule(dynamic)") for (int64_t batch = 0; batch < batches; batch++) \
            name##_batch(args, items *batch / batches, items * (batch + 1) / batches);                  \
    }
WARP_OPERATIONS(X)
#undef X
