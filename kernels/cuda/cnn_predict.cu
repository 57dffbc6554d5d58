/* Prediction on CUDA, in one kernel. A block convolves its samples a few at a time and then applies the dense
 * layers to all of them, so that the hidden layer's weights are read once for many. Two blocks share a
 * multiprocessor, and one multiplies while the other loads. */
#include "kernels/cuda/cnn_forward.cuh"

enum { THREADS = 256, SAMPLE_TILES = 4, MOST_SAMPLES = 8 * SAMPLE_TILES, COLUMN_TILES = 6 };

template <bool ON_CHIP>
static __global__ void __launch_bounds__(THREADS, 2)
    predict_kernel(const __grid_constant__ cnn_predict args, const __grid_constant__ cnn_plan plan,
                   const __grid_constant__ workspace space, const uint4 *packed, char *global) {
    char *memory = workspace_memory<ON_CHIP>(global, space.bytes);
    prepare_workspace(plan, space, memory);
    start_filters<ON_CHIP>(plan, space, memory, packed, args.weights);
#pragma unroll 1
    for (int first = blockIdx.x * space.samples; first < args.pixels.count;
         first += gridDim.x * space.samples) {
#pragma unroll 1
        for (int i = threadIdx.x; i < space.samples * CONTEXT_SPECTRA; i += THREADS)
            ((int *)(memory + space.sources))[i] = cnn_input(
                &args, min(first + i / CONTEXT_SPECTRA, args.pixels.count - 1), i % CONTEXT_SPECTRA);
        __syncthreads();
#pragma unroll 1
        for (int part = 0; part < space.samples; part += space.staged) {
            start_spectra<ON_CHIP>(plan, space, memory, cnn_spectra(&args), part);
            finish_copies();
            convolve<COLUMN_TILES>(plan, space, memory, [&](int sample, int feature, float value, bool) {
                ((__half *)(memory + space.features))[(part + sample) * space.feature_row + feature] =
                    __float2half(value);
            });
            __syncthreads();
        }
        end_rows(memory + space.hidden, space.hidden_row, space.samples, plan.layout.output);
        apply_dense_layers<SAMPLE_TILES>(plan, space, memory, packed);
        enum { LANES = THREADS / MOST_SAMPLES };
        int sample = threadIdx.x / LANES;
        const float *scores =
            (const float *)(memory + space.scores) + min(sample, space.samples - 1) * space.score_row;
        float total = log_total<LANES>(scores, plan.shape.classes);
        if (sample < space.samples && first + sample < args.pixels.count)
#pragma unroll 1
            for (int c = threadIdx.x % LANES; c < plan.shape.classes; c += LANES)
                args.probabilities[c * args.class_stride + first + sample] = exp_negative(scores[c] - total);
    }
}

/* The dense layers reuse the spectra's room. */
static workspace workspace_of(const cnn_plan &plan, int samples, int staged) {
    workspace space = workspace_begin(plan, samples, staged, THREADS / WARP, COLUMN_TILES);
    int after_spectra = space.bytes;
    space.bytes = space.spectra;
    space.hidden_row = workspace_row(plan.layout.output.stride);
    space.hidden = workspace_take(&space, sizeof(__half) * samples * space.hidden_row);
    workspace_add_scores(&space, plan, THREADS / WARP);
    space.bytes = GREATER(space.bytes, after_spectra);
    space.feature_row = workspace_row(plan.layout.hidden.stride);
    space.features = workspace_take(&space, sizeof(__half) * samples * space.feature_row);
    return space;
}

/* The most samples, and then the most staged at once, that fit in `limit` bytes while giving most warps a
 * share of the convolution; no samples if none do. */
static workspace fit_workspace(const cnn_plan &plan, int fewest, size_t limit) {
    for (int samples = MOST_SAMPLES; samples >= fewest; samples /= 2)
        for (int staged = samples; staged; staged /= 2) {
            workspace space = workspace_of(plan, samples, staged);
            if (staged < samples && space.column_groups.value * plan.filter_groups < THREADS / WARP / 2)
                break;
            if ((size_t)space.bytes <= limit)
                return space;
        }
    return workspace{};
}

void cuda_cnn_predict(stream *stream, const cnn_predict *args) {
    const cuda_stream *cuda = cuda_of(stream);
    cnn_plan plan = cnn_plan_of(args->shape);
    workspace space = fit_workspace(plan, 16, (cuda->shared_limit - 1024) / 2);
    if (!space.samples)
        space = fit_workspace(plan, 4, cuda->shared_limit);
    bool on_chip = space.samples;
    if (!on_chip)
        space = workspace_of(plan, 8, 8);
    int blocks = LESSER(DIVIDE_UP(args->pixels.count, space.samples), 2 * cuda->processors);
    uint4 *packed = cnn_pack(stream, plan, args->weights, 1);
    char *global = on_chip ? NULL : (char *)cuda_scratch(stream, (size_t)blocks * space.bytes);
    if (packed && (on_chip || global)) {
        auto kernel = on_chip ? predict_kernel<true> : predict_kernel<false>;
        (void)cuda_check(stream, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                      cuda->shared_limit));
        kernel<<<blocks, THREADS, on_chip ? space.bytes : 0, cuda->handle>>>(*args, plan, space, packed,
                                                                             global);
        (void)cuda_check(stream, cudaGetLastError());
    }
    cuda_scratch_free(stream, global);
    cuda_scratch_free(stream, packed);
}
