#include "kernels/cuda/cnn_packed.cuh"

enum { THREADS = 128 };

static packed_layer next_layer(const cnn_layer &layer, int *words) {
    packed_layer packed = {DIVIDE_UP(layer.outputs, 16), layer.stride / 16, *words};
    int size = packed.output_tiles * packed.input_tiles * WARP;
    packed.transposed = packed.forward + size;
    *words += 2 * size;
    return packed;
}

cnn_plan cnn_plan_of(const cnn_shape &shape) {
    cnn_plan plan = {shape, cnn_layout_of(&shape), spectra_pitch(shape.bands),
                     DIVIDE_UP(shape.kernel_length + 2, 4)};
    plan.filter_steps = DIVIDE_UP(CONTEXT_SPECTRA * plan.fours, 4);
    plan.filter_groups = DIVIDE_UP(shape.filters, GROUP_FILTERS);
    plan.place_tiles = divisor_of(DIVIDE_UP(plan.layout.pooled, 8));
    plan.words = plan.filter_words = plan.filter_groups * plan.filter_steps * FILTER_TILES * WARP;
    plan.hidden = next_layer(plan.layout.hidden, &plan.words);
    plan.output = next_layer(plan.layout.output, &plan.words);
    return plan;
}

static __global__ void pack_kernel(const cnn_plan plan, const float *weights, uint4 *packed) {
    int thread = blockIdx.x * THREADS + threadIdx.x;
    weights += (int64_t)blockIdx.y * plan.layout.size;
    packed += (int64_t)blockIdx.y * plan.words;
    for (int odd = 0; thread < plan.layout.hidden.offset && odd < 2; odd++)
        if (int place = packed_filter_place(plan, thread, odd); place >= 0)
            ((__half *)packed)[place] = __float2half(weights[thread]);
    if (thread / WARP >= dense_tiles(plan))
        return;
    owned_tile tile = own_tile(plan, thread / WARP);
    pack_tile(packed, tile, tile.at[0] < 0 ? float4{} : *(const float4 *)(weights + tile.at[0]),
              tile.at[1] < 0 ? float4{} : *(const float4 *)(weights + tile.at[1]));
}

uint4 *cnn_pack(stream *stream, const cnn_plan &plan, const float *weights, int networks) {
    size_t bytes = sizeof(uint4) * plan.words * networks;
    uint4 *packed = (uint4 *)cuda_scratch(stream, bytes);
    if (!packed)
        return NULL;
    cudaStream_t handle = cuda_of(stream)->handle;
    (void)cuda_check(stream, cudaMemsetAsync(packed, 0, bytes, handle));
    int threads = GREATER(plan.layout.hidden.offset, dense_tiles(plan) * WARP);
    pack_kernel<<<dim3(DIVIDE_UP(threads, THREADS), networks), THREADS, 0, handle>>>(plan, weights, packed);
    (void)cuda_check(stream, cudaGetLastError());
    return packed;
}
