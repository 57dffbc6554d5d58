/* A warp to a row. Lane l holds the factors and slopes of components l, l + 32 and so on. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { WARPS = 4 };

/* Tells the slopes that factor k has grown by `change`. */
template <int EACH>
static __device__ __forceinline__ void tilt(const nmf_descend &args, int k, float change,
                                            float (&slopes)[EACH]) {
    UNROLLED for (int e = 0, own = threadIdx.x % WARP; e < EACH; e++, own += WARP) slopes[e] -=
        change * __ldg(&args.gram[k * args.components + min(own, args.components - 1)]);
}

template <int EACH> static __global__ void descend_kernel(const nmf_descend args) {
    int64_t row = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    int lane = threadIdx.x % WARP, components = args.components;
    if (row >= args.rows)
        return;
    float factors[EACH], slopes[EACH], inverses[EACH];
    UNROLLED for (int e = 0, k = lane; e < EACH; e++, k += WARP) {
        factors[e] = k < components ? args.factors[row * components + k] : 0;
        slopes[e] = k < components ? args.products[row * components + k] : 0;
        inverses[e] = k < components ? nmf_inverse(args.gram[k * components + k]) : 0;
    }
    UNROLLED for (int e = 0; e < EACH; e++) for (int owner = 0; owner < min(WARP, components - e * WARP);
                                                 owner++)
        tilt(args, e * WARP + owner, __shfl_sync(WHOLE_WARP, factors[e], owner), slopes);
    for (int sweep = 0; sweep < args.sweeps; sweep++)
        UNROLLED for (int e = 0; e < EACH; e++) {
            for (int owner = 0; owner < min(WARP, components - e * WARP); owner++) {
                float best = nmf_best(factors[e], slopes[e], inverses[e]);
                tilt(args, e * WARP + owner, __shfl_sync(WHOLE_WARP, best - factors[e], owner), slopes);
                factors[e] = lane == owner ? best : factors[e];
            }
        }
    UNROLLED for (int e = 0, k = lane; e < EACH; e++, k += WARP) if (k < components)
        args.factors[row * components + k] = factors[e];
}

void cuda_nmf_descend(stream *stream, const nmf_descend *args) {
    auto kernel = args->components <= 3 * WARP   ? descend_kernel<3>
                  : args->components <= 6 * WARP ? descend_kernel<6>
                                                 : descend_kernel<NMF_MAX_COMPONENTS / WARP>;
    kernel<<<DIVIDE_UP(args->rows, WARPS), WARPS * WARP, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
