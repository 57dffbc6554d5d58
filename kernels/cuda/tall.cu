/* Tall matrices on CUDA. A block makes a LONG x SHORT tile of a float64 product, 4 x 4 to a thread. */
#include "kernels/cuda/cuda.cuh"

enum { THREADS = 128, LONG = 64, SHORT = 32, DEPTH = 32, SUM_THREADS = 256, SUM_LANES = 8 };

struct factors {
    alignas(16) double a[DEPTH][LONG + 2], b[DEPTH][SHORT];
};

/* A thread's places are two pairs on each side, so that a warp's reads are contiguous. */
static __device__ __forceinline__ int long_place(int i) {
    return threadIdx.x / 8 * 2 + i % 2 + i / 2 * (LONG / 2);
}

static __device__ __forceinline__ int short_place(int j) {
    return threadIdx.x % 8 * 2 + j % 2 + j / 2 * (SHORT / 2);
}

/* `a(k, i)` and `b(k, j)` give the factors, and 0 beyond their ends. `a_along_k` says which way a is stored.
 * The next factors are fetched while these are multiplied. */
template <bool a_along_k, typename A, typename B>
static __device__ __forceinline__ void multiply(double (&sums)[4][4], int64_t depth, A a, B b) {
    __shared__ factors tile;
    float a_next[DEPTH * LONG / THREADS];
    decltype(b(0, 0)) b_next[DEPTH * SHORT / THREADS];
    auto a_term = [](int at) { return a_along_k ? at % DEPTH : at / LONG; };
    auto a_place = [](int at) { return a_along_k ? at / DEPTH : at % LONG; };
    for (int64_t base = 0; base < depth + DEPTH; base += DEPTH) {
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < COUNT_OF(a_next); i++, at += THREADS)
            a_next[i] = a(base + a_term(at), a_place(at));
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < COUNT_OF(b_next); i++, at += THREADS)
            b_next[i] = b(base + at / SHORT, at % SHORT);
        if (base > 0) {
#pragma unroll 8
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int i = 0; i < 16; i++)
                    sums[i / 4][i % 4] += tile.a[k][long_place(i / 4)] * tile.b[k][short_place(i % 4)];
        }
        __syncthreads();
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < COUNT_OF(a_next); i++, at += THREADS)
            tile.a[a_term(at)][a_place(at)] = a_next[i];
#pragma unroll
        for (int i = 0, at = threadIdx.x; i < COUNT_OF(b_next); i++, at += THREADS)
            tile.b[at / SHORT][at % SHORT] = b_next[i];
        __syncthreads();
    }
}

static __device__ __forceinline__ float element(const tall &tall, int64_t row, int64_t end, int64_t column) {
    return row < end && column < tall.columns ? tall.data[row * tall.stride + column] : 0;
}

/* blockIdx.z picks a slice of the rows. Tiles below the diagonal of a symmetric result are left out. */
static __global__ void __launch_bounds__(THREADS)
    gram_kernel(const tall_gram args, int64_t slice_rows, bool symmetric, double *partial) {
    int top = blockIdx.x * LONG, left = blockIdx.y * SHORT;
    if (symmetric && left + SHORT <= top)
        return;
    int64_t first = blockIdx.z * slice_rows, end = LESSER(first + slice_rows, args.rows);
    double sums[4][4] = {};
    multiply<false>(
        sums, end - first, [&](int64_t k, int i) { return element(args.a, first + k, end, top + i); },
        [&](int64_t k, int j) { return element(args.b, first + k, end, left + j); });
#pragma unroll
    for (int at = 0; at < 16; at++) {
        int64_t i = top + long_place(at / 4), j = left + short_place(at % 4);
        if (i < args.a.columns && j < args.b.columns)
            partial[((int64_t)blockIdx.z * args.a.columns + i) * args.b.columns + j] = sums[at / 4][at % 4];
    }
}

static __global__ void gram_sum_kernel(const tall_gram args, int slices, bool symmetric,
                                       const double *partial) {
    int64_t at = ((int64_t)blockIdx.x * SUM_THREADS + threadIdx.x) / SUM_LANES, b = args.b.columns;
    int64_t size = args.a.columns * b, source = symmetric && at % b < at / b ? at % b * b + at / b : at;
    double sum = 0;
    for (int slice = threadIdx.x % SUM_LANES; at < size && slice < slices; slice += SUM_LANES)
        sum += partial[slice * size + source];
    for (int distance = SUM_LANES / 2; distance; distance /= 2)
        sum += __shfl_xor_sync(~0U, sum, distance);
    if (at < size && threadIdx.x % SUM_LANES == 0)
        args.sums[at] = (args.accumulate ? args.sums[at] : 0) + sum;
}

void cuda_tall_gram(stream *stream, const tall_gram *args) {
    bool symmetric = args->a.data == args->b.data && args->a.columns == args->b.columns;
    dim3 grid(DIVIDE_UP(args->a.columns, LONG), DIVIDE_UP(args->b.columns, SHORT));
    int64_t wanted = DIVIDE_UP((symmetric ? 12 : 3) * cuda_of(stream)->processors, (int)(grid.x * grid.y));
    int64_t slice_rows = ROUND_UP(GREATER(DIVIDE_UP(args->rows, wanted), 4 * DEPTH), DEPTH);
    int64_t size = (int64_t)args->a.columns * args->b.columns;
    grid.z = GREATER(DIVIDE_UP(args->rows, slice_rows), 1);
    double *partial = (double *)cuda_scratch(stream, sizeof *partial * grid.z * size);
    if (!partial)
        return;
    cudaStream_t handle = cuda_of(stream)->handle;
    gram_kernel<<<grid, THREADS, 0, handle>>>(*args, slice_rows, symmetric, partial);
    gram_sum_kernel<<<DIVIDE_UP(size * SUM_LANES, SUM_THREADS), SUM_THREADS, 0, handle>>>(*args, grid.z,
                                                                                          symmetric, partial);
    (void)cuda_check(stream, cudaGetLastError());
    cuda_scratch_free(stream, partial);
}

static __global__ void __launch_bounds__(THREADS) combine_kernel(const tall_combine args) {
    int64_t top = (int64_t)blockIdx.x * LONG;
    int left = blockIdx.y * SHORT, columns = args.out.columns;
    double sums[4][4] = {};
    multiply<true>(
        sums, args.in.columns, [&](int64_t k, int i) { return element(args.in, top + i, args.rows, k); },
        [&](int64_t k, int j) {
            return k < args.in.columns && left + j < columns ? args.weights[k * columns + left + j] : 0;
        });
#pragma unroll
    for (int at = 0; at < 16; at++) {
        int64_t i = top + long_place(at / 4), j = left + short_place(at % 4);
        if (i < args.rows && j < columns)
            args.out.data[i * args.out.stride + j] = (float)sums[at / 4][at % 4];
    }
}

/* One block reads all of its rows before it writes. Where several share them, they write elsewhere first. */
void cuda_tall_combine(stream *stream, const tall_combine *args) {
    if (args->rows == 0)
        return;
    dim3 grid(DIVIDE_UP(args->rows, LONG), DIVIDE_UP(args->out.columns, SHORT));
    bool detours =
        grid.y > 1 && args->out.data >= args->in.data && args->out.data < args->in.data + args->in.stride;
    size_t row_bytes = sizeof(float) * args->out.columns;
    tall_combine own = *args;
    if (detours)
        own.out = {(float *)cuda_scratch(stream, row_bytes * args->rows), own.out.columns, own.out.columns};
    if (!own.out.data)
        return;
    combine_kernel<<<grid, THREADS, 0, cuda_of(stream)->handle>>>(own);
    (void)cuda_check(stream, cudaGetLastError());
    if (detours) {
        (void)cuda_check(stream, cudaMemcpy2DAsync(args->out.data, sizeof(float) * args->out.stride,
                                                   own.out.data, row_bytes, row_bytes, args->rows,
                                                   cudaMemcpyDeviceToDevice, cuda_of(stream)->handle));
        cuda_scratch_free(stream, own.out.data);
    }
}
