/* Calibration on CUDA. Most of the traffic is output, so the unit is a quad: four samples, loaded at once
 * where they are adjacent and aligned, that make one aligned 16-byte store. A warp's quads are consecutive,
 * and a thread loads all of its quads before it uses any. */
#include "kernels/cuda/cuda.cuh"

enum { THREADS = 256, QUADS_PER_THREAD = 4, QUADS_PER_BLOCK = THREADS * QUADS_PER_THREAD };

template <typename Sample> struct alignas(LESSER(4 * sizeof(Sample), 16)) quad { Sample samples[4]; };

template <enum sample_type type, bool thermal, typename Sample>
static __device__ __forceinline__ float convert(Sample sample, const struct band_calibration *band) {
    float value = CALIBRATE_SAMPLE(type, sample, band);
    return thermal ? calibrate_kelvin(value, band) : value;
}

/* One block's share of a run. The run's first block also takes the odd samples at its two ends. */
template <enum sample_type type, bool thermal, typename Sample>
static __device__ __forceinline__ void convert_share(const Sample *__restrict__ input, int64_t step,
                                                     float *__restrict__ output, int64_t length,
                                                     unsigned share, const struct band_calibration *band) {
    int64_t head = LESSER((int64_t)((0 - (uintptr_t)output) % 16 / 4), length), quads = (length - head) / 4;
    if (share == 0 && threadIdx.x < length - 4 * quads) {
        int64_t i = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * quads;
        output[i] = convert<type, thermal>(input[i * step], band);
    }
    int64_t first = (int64_t)share * QUADS_PER_BLOCK + threadIdx.x;
    int left = (int)LESSER(quads - first, QUADS_PER_BLOCK);
    input += (head + 4 * first) * step;
    float4 *stores = (float4 *)(output + head) + first;

    quad<Sample> loaded[QUADS_PER_THREAD] = {};
    if (step == 1 && (uintptr_t)input % alignof(quad<Sample>) == 0) {
#pragma unroll
        for (int q = 0; q < QUADS_PER_THREAD; q++)
            if (q * THREADS < left)
                loaded[q] = ((const quad<Sample> *)input)[q * THREADS];
    } else {
#pragma unroll
        for (int i = 0; i < 4 * QUADS_PER_THREAD; i++)
            if (i / 4 * THREADS < left)
                loaded[i / 4].samples[i % 4] = input[(i / 4 * THREADS * 4 + i % 4) * step];
    }
#pragma unroll
    for (int q = 0; q < QUADS_PER_THREAD; q++) {
        const Sample *s = loaded[q].samples;
        if (q * THREADS < left)
            stores[q * THREADS] =
                make_float4(convert<type, thermal>(s[0], band), convert<type, thermal>(s[1], band),
                            convert<type, thermal>(s[2], band), convert<type, thermal>(s[3], band));
    }
}

/* The grid is [band][run][share]. */
template <enum sample_type type, typename Sample>
static __global__ void __launch_bounds__(THREADS)
    calibrate_kernel(struct calibrate args, unsigned runs, unsigned shares, int64_t length) {
    unsigned run = blockIdx.x / shares, share = blockIdx.x % shares;
    struct band_calibration band = args.bands[run / runs];
    const Sample *input = (const Sample *)args.input.data + calibrate_run_start(&args, &band, run % runs);
    int64_t step = strip_strides(&args.input).x;
    if (band.k1 > 0)
        convert_share<type, true>(input, step, args.output + run * length, length, share, &band);
    else
        convert_share<type, false>(input, step, args.output + run * length, length, share, &band);
}

void cuda_calibrate(struct stream *stream, const struct calibrate *args) {
    int64_t runs = calibrate_runs_per_band(args), length = args->rows * args->input.width / runs;
    int64_t shares = DIVIDE_UP(length, 4 * QUADS_PER_BLOCK);
    unsigned blocks = (unsigned)(args->band_count * runs * shares);
    switch (args->input.type) {
#define X(identifier, type, name)                                                            \
    case identifier:                                                                         \
        calibrate_kernel<identifier, type><<<blocks, THREADS, 0, cuda_of(stream)->handle>>>( \
            *args, (unsigned)runs, (unsigned)shares, length);                                \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    (void)cuda_check(stream, cudaGetLastError());
}

/* A block to a row. */
static __global__ void flat_field_kernel(struct flat_field args) {
    float *values = args.values + blockIdx.x * args.width;
    const float *dark = flat_field_row(&args, args.dark, blockIdx.x);
    const float *white = flat_field_row(&args, args.white, blockIdx.x);
    for (int64_t i = threadIdx.x; i < args.width; i += THREADS)
        values[i] = flat_field_value(values[i], dark[i], white[i]);
}

void cuda_flat_field(struct stream *stream, const struct flat_field *args) {
    flat_field_kernel<<<(unsigned)(args->bands * args->rows), THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
