/* Per-element arithmetic that both back ends compile. The CPU forms have no branches or calls, so that loops
 * over them vectorise. */
#pragma once
#include "base/common.h"

#include <math.h>
#include <string.h>
#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

/* Before a loop whose arrays should stay in a GPU's registers. */
#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

/* An IEEE half-precision number. */
typedef uint16_t half_bits;

EVERYWHERE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

EVERYWHERE uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* NaN gives `low`. */
EVERYWHERE float clamp_float(float value, float low, float high) {
#ifdef __CUDA_ARCH__
    return fminf(fmaxf(value, low), high);
#else
    value = value > low ? value : low;
    return value < high ? value : high;
#endif
}

/* Rounds to nearest. The value must be in range; one too small for a normal half becomes 0. */
EVERYWHERE half_bits half_from_float(float value) {
#ifdef __CUDA_ARCH__
    half_bits rounded = __half_as_ushort(__float2half_rn(value));
#else
    uint32_t bits = float_to_bits(value), size = bits & 0x7fffffffU;
    uint32_t rounded = ((bits >> 16) & 0x8000U) | ((size - (112U << 23) + 0xfffU + ((size >> 13) & 1)) >> 13);
#endif
    return fabsf(value) < 0x1p-14F ? 0 : (half_bits)rounded;
}

/* For what half_from_float made. */
EVERYWHERE float half_to_float(half_bits half) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(half));
#else
    uint32_t size = half & 0x7fffU;
    return float_from_bits(size ? ((half & 0x8000U) << 16) | ((size << 13) + (112U << 23)) : 0);
#endif
}

/* e to the x, for x <= 0, within 3e-6 of its value. It stops at e^-60, well clear of subnormal numbers. */
EVERYWHERE float exp_negative(float x) {
    x = x < -60 ? -60 : x;
#ifdef __CUDA_ARCH__
    return __expf(x);
#else
    float shifted = x * 1.44269504F + 0x1.8p23F; /* the nearest power of two lands in the low bits */
    float r = x - (shifted - 0x1.8p23F) * 0.69314718F;
    float series = 1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r / 720)))));
    return series * float_from_bits((float_to_bits(shifted) + 127) << 23);
#endif
}

/* exp(-gamma |x - y|^2) from x.y and `norms`, which is -gamma (|x|^2 + |y|^2). An overflow gives about 0. */
EVERYWHERE float gaussian_from_dot(float dot, float norms, float gamma) {
    return exp_negative(clamp_float(2 * gamma * dot + norms, -60, 0));
}

/* On a GPU it is as precise as a half. */
EVERYWHERE float tanh_fast(float x) {
#ifdef __CUDA_ARCH__
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
#else
    float e = exp_negative(-2 * fabsf(x));
    return copysignf((1 - e) / (1 + e), x);
#endif
}

/* x / (sqrt(y) + z), on a GPU to within a few units of the last place. */
EVERYWHERE float over_root(float x, float y, float z) {
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(y));
    return __fdividef(x, y + z);
#else
    return x / (sqrtf(y) + z);
#endif
}
