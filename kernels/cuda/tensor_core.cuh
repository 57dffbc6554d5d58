/* Warp-wide products of halves, for compute capability 7.5 and later.
 *
 * A warp's lane is (group, member) = (lane / 4, lane % 4). In a 16 x 16 by 16 x 8 product a lane holds:
 *   a    x: row group, places 2 member and the next    y: the same of row group + 8    z, w: places 8 further
 * on b    x: column group, places 2 member and the next                                 y: places 8 further
 * on sum  [0], [1]: row group, columns 2 member and the next                            [2], [3]: row group +
 * 8 */
#pragma once
#include <cuda_fp16.h>
#include <stdint.h>

enum { WARP = 32 };
static const unsigned WHOLE_WARP = 0xffffffffU;

/* The shuffle tells the compiler that all lanes agree, so that what follows from it is worked out once. */
static __device__ __forceinline__ int warp_index() {
    return __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0);
}

static __device__ __forceinline__ void multiply_add(float (&sum)[4], uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

/* Of an 8 x 8 matrix of which a lane holds row group, places 2 member and the next. */
static __device__ __forceinline__ uint32_t transpose_halves(uint32_t pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

static __device__ __forceinline__ uint32_t pack_halves(float low, float high) {
    __half2 pair = __floats2half2_rn(low, high);
    return *(uint32_t *)&pair;
}

/* Over each LANES adjacent lanes of a whole warp, in a fixed order, with the result in all of them. */
template <int LANES> static __device__ __forceinline__ float lanes_sum(float value) {
    for (int distance = LANES / 2; distance; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

template <int LANES> static __device__ __forceinline__ float lanes_max(float value) {
    for (int distance = LANES / 2; distance; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}
