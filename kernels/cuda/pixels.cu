/* Raw strips to float32 pixels on CUDA. */
#include "kernels/cuda/cuda.cuh"

enum { THREADS = 256, TILE = 32, LINES = THREADS / TILE };

/* A block takes TILE pixels. Tiles of TILE bands are read along whichever axis the strip stores contiguously,
 * and leave through shared memory. The rows of pixels that prove invalid are then cleared. */
template <typename sample> static __global__ void convert_kernel(const pixels_convert args) {
    __shared__ float tile[TILE][TILE + 1];
    __shared__ int64_t starts[TILE];
    const strides strides = strip_strides(&args.strip);
    int64_t first = (int64_t)blockIdx.x * TILE, width = args.strip.width;
    int count = (int)LESSER((int64_t)TILE, args.strip.rows * width - first);
    int fast = threadIdx.x % TILE, slow = threadIdx.x / TILE, missing[TILE / LINES] = {};
    bool by_pixel = args.strip.interleave == INTERLEAVE_BIP;
    if (threadIdx.x < count)
        starts[fast] = (first + fast) / width * strides.y + (first + fast) % width * strides.x;
    for (int base = 0; base < args.band_count; base += TILE) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE / LINES; i++) {
            int pixel = by_pixel ? slow + i * LINES : fast, band = by_pixel ? fast : slow + i * LINES;
            const pixel_band own = args.bands[min(base + band, args.band_count - 1)];
            int64_t at = starts[min(pixel, count - 1)] + own.source * strides.band;
            tile[pixel][band] = pixel_value((double)((const sample *)args.strip.data)[at], &own.coding);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE / LINES; i++) {
            int pixel = slow + i * LINES;
            float value = tile[pixel][fast];
            bool inside = pixel < count && base + fast < args.band_count;
            missing[i] += __popc(__ballot_sync(~0U, inside && isnan(value)));
            if (inside)
                args.pixels.data[(first + pixel) * args.pixels.stride + base + fast] =
                    args.census ? !isnan(value) : value;
        }
    }
#pragma unroll
    for (int i = 0; i < TILE / LINES; i++) {
        int64_t pixel = first + slow + i * LINES;
        if (pixel >= first + count)
            break;
        bool valid = pixel_is_valid(&args, pixel, missing[i]);
        for (int column = (valid ? args.band_count : 0) + fast; column < args.pixels.columns; column += TILE)
            args.pixels.data[pixel * args.pixels.stride + column] = valid && column == args.band_count;
        if (args.valid && fast == 0)
            args.valid[pixel] = valid;
    }
}

void cuda_pixels_convert(stream *stream, const pixels_convert *args) {
    int64_t blocks = DIVIDE_UP(args->strip.rows * args->strip.width, TILE);
    switch (args->strip.type) {
#define X(identifier, c_type, name)                                                     \
    case identifier:                                                                    \
        convert_kernel<c_type><<<blocks, THREADS, 0, cuda_of(stream)->handle>>>(*args); \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    (void)cuda_check(stream, cudaGetLastError());
}

static __global__ void difference_kernel(const pixels_difference args) {
    int64_t pixel = (int64_t)blockIdx.x * LINES + threadIdx.x / TILE;
    bool ends_row = (pixel + 1) % args.width == 0;
    for (int column = threadIdx.x % TILE; pixel < args.count && column < args.pixels.columns; column += TILE)
        args.differences.data[pixel * args.differences.stride + column] =
            pixel_difference(&args, pixel, ends_row, column);
}

void cuda_pixels_difference(stream *stream, const pixels_difference *args) {
    difference_kernel<<<DIVIDE_UP(args->count, LINES), THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
