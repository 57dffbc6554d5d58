/* Prediction on CUDA, in one kernel. A block convolves its samples a few at a time and then applies the dense
 * layers to all of them, so that the hidden layer's weights are read once for many. Two blocks share a
 * multiprocessor, and one multiplies while the other loads. */
#include "kernels/cuda/cnn_forward.cuh"

enum { THREADS = 256, SAMPLE_TILES = 4, MOST_SAMPLES = 8 * SAMPLE_TILES, ROW_TILES = 3 };

template <bool ON_CHIP>
static __global__ void __launch_bounds__(THREADS, 2)
    predict_kernel(const __grid_constant__ cnn_predict args, const __grid_constant__ cnn_plan plan,
                   const __grid_constant__ workspace space, int staged, const uint4 *packed, char *global) {
    char *memory = workspace_memory<ON_CHIP>(global, space.bytes);
    prepare_workspace(plan, space, memory);
    load_filters(plan, space, memory, packed, args.weights);
    for (int first = blockIdx.x * space.samples; first < args.pixels.count;
         first += gridDim.x * space.samples) {
        for (int part = 0; part < space.samples; part += staged) {
            __half *features = (__half *)(memory + space.features) + part * space.feature_row;
            stage_spectra(plan, space, memory, staged * CONTEXT_SPECTRA, [&](int index) {
                return cnn_input(&args, min(first + part + index / CONTEXT_SPECTRA, args.pixels.count - 1),
                                 index % CONTEXT_SPECTRA);
            });
            __syncthreads();
            convolve<ROW_TILES>(plan, space, memory, staged, [&](int sample, int feature, float value, bool) {
                features[sample * space.feature_row + feature] = __float2half(value);
            });
            __syncthreads();
        }
        apply_dense_layers<SAMPLE_TILES>(plan, space, memory, packed);
        enum { LANES = THREADS / MOST_SAMPLES };
        int sample = threadIdx.x / LANES;
        const float *scores =
            (const float *)(memory + space.scores) + min(sample, space.samples - 1) * space.score_row;
        float total = log_total<LANES>(scores, plan.shape.classes);
        if (sample < space.samples && first + sample < args.pixels.count)
            for (int c = threadIdx.x % LANES; c < plan.shape.classes; c += LANES)
                args.probabilities[c * args.class_stride + first + sample] = exp_negative(scores[c] - total);
        __syncthreads();
    }
}

/* The most samples, and then the most staged at once, that fit in `limit` bytes; no samples if none do. */
static workspace fit_workspace(const cnn_plan &plan, int fewest, size_t limit, int *staged) {
    for (int samples = MOST_SAMPLES; samples >= fewest; samples /= 2)
        for (*staged = samples; *staged >= DIVIDE_UP(samples, 8); *staged /= 2) {
            workspace space = workspace_of(plan, samples, *staged, THREADS / WARP, false);
            if ((size_t)space.bytes <= limit)
                return space;
        }
    return workspace{};
}

void cuda_cnn_predict(stream *stream, const cnn_predict *args) {
    const cuda_stream *cuda = cuda_of(stream);
    cnn_plan plan = cnn_plan_of(args->shape);
    int staged;
    workspace space = fit_workspace(plan, 8, (cuda->shared_limit - 1024) / 2, &staged);
    if (!space.samples)
        space = fit_workspace(plan, 4, cuda->shared_limit, &staged);
    bool on_chip = space.samples;
    if (!on_chip)
        space = workspace_of(plan, 8, staged = 8, THREADS / WARP, false);
    int blocks = LESSER(DIVIDE_UP(args->pixels.count, space.samples), 2 * cuda->processors);
    uint4 *packed = cnn_pack(stream, plan, args->weights, 1);
    char *global = on_chip ? NULL : (char *)cuda_scratch(stream, (size_t)blocks * space.bytes);
    if (packed && (on_chip || global)) {
        auto kernel = on_chip ? predict_kernel<true> : predict_kernel<false>;
        (void)cuda_check(stream, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                      cuda->shared_limit));
        kernel<<<blocks, THREADS, on_chip ? space.bytes : 0, cuda->handle>>>(*args, plan, space, staged,
                                                                             packed, global);
        (void)cuda_check(stream, cudaGetLastError());
    }
    cuda_scratch_free(stream, global);
    cuda_scratch_free(stream, packed);
}
