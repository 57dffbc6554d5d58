/* The spectra operations on CUDA. All four are bound by memory, and move 16 bytes a thread where they can. */
#include "kernels/cuda/cuda.cuh"

enum { THREADS = 256, TILE = 64, GATHER_RUN = 32 };

union alignas(16) eight_halves {
    uint4 word;
    half_bits values[8];
};

/* A block takes TILE pixels of one row. Tiles of TILE bands are read along whichever axis the strip stores
 * contiguously, and leave through shared memory as whole spectra. */
template <typename sample> static __global__ void standardise_kernel(const spectra_standardise args) {
    __shared__ uint32_t tile[TILE][TILE / 2 + 1];
    __shared__ uint8_t valid[TILE];
    const window &window = args.window;
    const strides strides = strip_strides(&args.strip);
    int tiles = DIVIDE_UP(window.width, TILE), row = blockIdx.x / tiles, x = blockIdx.x % tiles * TILE;
    int count = min(TILE, window.width - x);
    int64_t place = window_place(&window, x, args.first_row + row);
    const sample *in = (const sample *)args.strip.data + row * strides.y + x * strides.x;
    bool by_pixel = args.strip.interleave == INTERLEAVE_BIP;
    if (threadIdx.x < TILE)
        valid[threadIdx.x] = 1;
    for (int first = 0; first < window.pitch; first += TILE) {
        enum { EACH = TILE * TILE / THREADS };
        int fast = threadIdx.x % TILE, slow = threadIdx.x / TILE * EACH;
        sample samples[EACH];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            int pixel = min(by_pixel ? slow + i : fast, count - 1);
            int band = min(first + (by_pixel ? fast : slow + i), window.bands - 1);
            samples[i] = in[pixel * strides.x + args.scaling[band].source * strides.band];
        }
        band_scaling scaling = args.scaling[min(first + fast, window.bands - 1)];
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            int pixel = by_pixel ? slow + i : fast, band = by_pixel ? fast : slow + i;
            if (!by_pixel)
                scaling = args.scaling[min(first + band, window.bands - 1)];
            bool is_valid;
            half_bits value = spectra_value((double)samples[i], &scaling, &is_valid);
            ((half_bits *)tile[pixel])[band] = first + band < window.bands ? value : 0;
            if (!is_valid)
                valid[pixel] = 0;
        }
        __syncthreads();
        for (int i = threadIdx.x; i < count * (TILE / 8); i += THREADS) {
            int pixel = i / (TILE / 8), band = i % (TILE / 8) * 8;
            const uint32_t *words = &tile[pixel][band / 2];
            if (first + band < window.pitch)
                *(uint4 *)(window.spectra + (place + pixel) * window.pitch + first + band) =
                    make_uint4(words[0], words[1], words[2], words[3]);
        }
    }
    if (threadIdx.x < count)
        window.valid[place + threadIdx.x] = valid[threadIdx.x];
}

/* A thread takes a pixel. Within the kernel above, this would cost registers that it cannot spare. */
static __global__ void fill_kernel(const spectra_standardise args) {
    const strides strides = strip_strides(&args.strip);
    int64_t pixel = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    int row = pixel / args.window.width, x = pixel % args.window.width;
    if (row < args.strip.rows && spectra_is_fill(&args, row * strides.y + x * strides.x))
        args.window.valid[window_place(&args.window, x, args.first_row + row)] = 0;
}

void cuda_spectra_standardise(stream *stream, const spectra_standardise *args) {
    int64_t blocks = args->strip.rows * DIVIDE_UP(args->window.width, TILE);
    switch (args->strip.type) {
#define X(identifier, c_type, name)                                                         \
    case identifier:                                                                        \
        standardise_kernel<c_type><<<blocks, THREADS, 0, cuda_of(stream)->handle>>>(*args); \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    blocks = DIVIDE_UP(args->strip.rows * args->window.width, THREADS);
    fill_kernel<<<blocks, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

/* A thread takes four bands of one column down the rows. */
static __global__ void accumulate_kernel(const spectra_accumulate args) {
    const window &window = args.window;
    int64_t along = ((int64_t)blockIdx.x * THREADS + threadIdx.x) * 4;
    int x = along / window.pitch, band = along % window.pitch;
    if (x >= window.width)
        return;
    uint4 sum = {};
    if (args.first_row)
        sum = *(uint4 *)(window.sums + window_place(&window, x, args.first_row - 1) * window.pitch + band);
#pragma unroll 4
    for (int y = args.first_row; y < args.first_row + args.rows; y++) {
        int64_t place = window_place(&window, x, y);
        ushort4 values = __ldg((const ushort4 *)(window.spectra + place * window.pitch + band));
        uint32_t valid = __ldg(window.valid + place);
        sum.x += valid * spectra_addend(values.x, band == window.bands);
        sum.y += valid * spectra_addend(values.y, band + 1 == window.bands);
        sum.z += valid * spectra_addend(values.z, band + 2 == window.bands);
        sum.w += valid * spectra_addend(values.w, band + 3 == window.bands);
        *(uint4 *)(window.sums + place * window.pitch + band) = sum;
    }
}

void cuda_spectra_accumulate(stream *stream, const spectra_accumulate *args) {
    int64_t blocks = DIVIDE_UP((int64_t)args->window.width * args->window.pitch / 4, THREADS);
    accumulate_kernel<<<blocks, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

/* A thread takes a pixel, so that a warp reads each of the basis's values at once. */
static __global__ void project_kernel(const spectra_project args) {
    const window &window = args.window;
    int64_t pixel = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (pixel >= (int64_t)args.rows * window.width)
        return;
    int64_t place = window_place(&window, pixel % window.width, args.first_row + pixel / window.width);
    float sums[GUIDE_COMPONENTS] = {};
#pragma unroll 2
    for (int band = 0; band < window.bands; band += 8) {
        eight_halves eight = {*(const uint4 *)(window.spectra + place * window.pitch + band)};
#pragma unroll
        for (int k = 0; k < GUIDE_COMPONENTS; k++) {
            const float *basis =
                (const float *)__builtin_assume_aligned(args.basis + k * window.pitch + band, 16);
#pragma unroll
            for (int i = 0; i < 8; i++)
                sums[k] += half_to_float(eight.values[i]) * basis[i];
        }
    }
#pragma unroll
    for (int k = 0; k < GUIDE_COMPONENTS; k++)
        args.guide[(int64_t)k * window.capacity * window.width + place] = sums[k];
}

void cuda_spectra_project(stream *stream, const spectra_project *args) {
    int64_t blocks = DIVIDE_UP((int64_t)args->rows * args->window.width, THREADS);
    project_kernel<<<blocks, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

/* A thread takes four bands of one of the nine spectra through a run of pixels. */
static __global__ void gather_kernel(const spectra_gather args, int run) {
    const window &window = args.window;
    uint64_t thread = (uint64_t)blockIdx.x * THREADS + threadIdx.x, fours = window.pitch / 4;
    int band = thread % fours * 4, spectrum = thread / fours % CONTEXT_SPECTRA,
        first = thread / fours / CONTEXT_SPECTRA * run;
    square square = {context_radius(spectrum), band};
    uint32_t sum[4];
    position at = {};
    for (int i = first; i < min(first + run, args.pixels.count); i++) {
        if (args.pixels.list || i == first || ++at.x == window.width)
            at = pixels_at(&args.pixels, &window, i);
        half_bits four[4];
        gather_bands(&args, at, spectrum, &square, sum, 4, four);
        __stcs((ushort4 *)(args.samples + ((int64_t)i * CONTEXT_SPECTRA + spectrum) * window.pitch + band),
               make_ushort4(four[0], four[1], four[2], four[3]));
    }
}

void cuda_spectra_gather(stream *stream, const spectra_gather *args) {
    /* Runs save work on adjacent pixels, but a short list needs the threads more. */
    int run = CLAMP(args->pixels.count / (2 * cuda_of(stream)->processors), 1, (int)GATHER_RUN);

    int64_t threads =
        (int64_t)DIVIDE_UP(args->pixels.count, run) * CONTEXT_SPECTRA * (args->window.pitch / 4);
    gather_kernel<<<DIVIDE_UP(threads, THREADS), THREADS, 0, cuda_of(stream)->handle>>>(*args, run);
    (void)cuda_check(stream, cudaGetLastError());
}
