/* The operations of kernels/warp.h: a warp to an item. */
#include "kernels/cuda/cuda.cuh"

enum { BLOCK_WARPS = 4 };

#define X(name)                                                                      \
    static __global__ void __launch_bounds__(BLOCK_WARPS *WARP_LANES)                \
        name##_kernel(const __grid_constant__ struct name args, int64_t items) {     \
        int64_t item = (int64_t)blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP_LANES; \
        if (item < items)                                                            \
            name##_item(&args, item);                                                \
    }                                                                                \
    void cuda_##name(struct stream *stream, const struct name *args) {               \
        int64_t items = name##_items(args);                                          \
        if (items == 0)                                                              \
            return;                                                                  \
        name##_kernel<<<DIVIDE_UP(items, BLOCK_WARPS), BLOCK_WARPS * WARP_LANES, 0,  \
                        cuda_of(stream)->handle>>>(*args, items);                    \
        (void)cuda_check(stream, cudaGetLastError());                                \
    }
WARP_OPERATIONS(X)
#undef X
