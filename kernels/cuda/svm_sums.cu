/* A block takes a tile of queries, as columns, past the vectors. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/svm_tile.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { SUMS_AT_ONCE = 4, NEAREST_SHARE = 4 * TILE };

/* Each thread carries a query's running sums of a quarter of the outputs. */
static __global__ void __launch_bounds__(TILE_THREADS) sums_kernel(const svm_sums args) {
    __shared__ double values[TILE][TILE];
    int group = blockIdx.y, lane = threadIdx.x % TILE, query = blockIdx.x * TILE + lane;
    int begin = args.starts ? args.starts[group] : 0;
    int end = args.starts ? args.starts[group + 1] : args.vectors.count;
    int64_t count = args.queries.count;
    double *sums = args.sums + (int64_t)group * args.outputs * count + query;
    for (int first = begin; first < end || first == begin; first += TILE) {
        if (first < end) {
            float terms[4][4];
            tile_terms(args.kernel, args.vectors, first, args.queries, blockIdx.x * TILE, terms);
            UNROLLED for (int i = 0; i < 16; i++)
                values[threadIdx.x / 16 * 4 + i / 4][threadIdx.x % 16 * 4 + i % 4] =
                    svm_kernel_value(&args.kernel, terms[i / 4][i % 4]);
            __syncthreads();
        }
        for (int output = threadIdx.x / TILE * SUMS_AT_ONCE; output < args.outputs && query < count;
             output += TILE_THREADS / TILE * SUMS_AT_ONCE) {
            const double *weights[SUMS_AT_ONCE];
            double own[SUMS_AT_ONCE] = {};
            UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) weights[k] =
                args.weights + (int64_t)min(output + k, args.outputs - 1) * args.vectors.count + first;
#pragma unroll 4
            for (int i = 0; i < min(TILE, end - first); i++)
                UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) own[k] +=
                    __ldg(weights[k] + i) * values[i][lane];
            UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) if (output + k < args.outputs)
                sums[(output + k) * count] = own[k] + (first > begin ? sums[(output + k) * count] : 0);
        }
    }
}

void cuda_svm_sums(stream *stream, const svm_sums *args) {
    dim3 blocks(DIVIDE_UP(args->queries.count, TILE), args->groups);
    sums_kernel<<<blocks, TILE_THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

static __global__ void far_kernel(float *distances, int count) {
    int query = blockIdx.x * blockDim.x + threadIdx.x;
    if (query < count)
        distances[query] = INFINITY;
}

/* Blocks share the vectors too, so that a single query fills the GPU. A minimum does not depend on order, and
 * floats that are not negative are ordered as their bits are. */
static __global__ void __launch_bounds__(TILE_THREADS) nearest_kernel(const svm_nearest args) {
    const svm_kernel kernel = {SVM_RBF, 0, args.features};
    int first_query = blockIdx.x * TILE + threadIdx.x / 16 * 4;
    int end = min((int)(blockIdx.y + 1) * NEAREST_SHARE, args.vectors.count);
    float least[4] = {INFINITY, INFINITY, INFINITY, INFINITY}, terms[4][4];
    for (int first = blockIdx.y * NEAREST_SHARE; first < end; first += TILE) {
        tile_terms(kernel, args.queries, blockIdx.x * TILE, args.vectors, first, terms);
        UNROLLED for (int i = 0; i < 16; i++) if (terms[i / 4][i % 4] > 0 || !args.skips_equal) least[i / 4] =
            fminf(least[i / 4], terms[i / 4][i % 4]);
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        float distance = -lanes_max<16>(-least[i]);
        if (threadIdx.x % 16 == 0 && first_query + i < args.queries.count)
            atomicMin((int *)args.distances + first_query + i, __float_as_int(distance));
    }
}

void cuda_svm_nearest(stream *stream, const svm_nearest *args) {
    cudaStream_t handle = cuda_of(stream)->handle;
    int count = args->queries.count;
    dim3 blocks(DIVIDE_UP(count, TILE), DIVIDE_UP(args->vectors.count, NEAREST_SHARE));
    far_kernel<<<DIVIDE_UP(count, 256), 256, 0, handle>>>(args->distances, count);
    nearest_kernel<<<blocks, TILE_THREADS, 0, handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

static __global__ void vote_kernel(const svm_vote args) {
    int query = blockIdx.x * blockDim.x + threadIdx.x;
    if (query < args.count)
        svm_vote_one(&args, query);
}

void cuda_svm_vote(stream *stream, const svm_vote *args) {
    vote_kernel<<<DIVIDE_UP(args->count, 64), 64, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
