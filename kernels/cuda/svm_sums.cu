/* A block takes a tile of queries, as columns, past the vectors. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/svm_tile.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum {
    SUMS_AT_ONCE = 4,
    OUTPUTS_AT_ONCE = SUMS_AT_ONCE * TILE_THREADS / TILE,
    BLOCKS_A_PROCESSOR = 4,
    VOTE_THREADS = 64,
    NEAREST_SHARE = 4 * TILE
};

/* Of a tile: its kernel values, and its vectors' weights in the outputs in hand. */
struct factors {
    float values[TILE][TILE];
    alignas(16) double weights[TILE][OUTPUTS_AT_ONCE + 2];
};

/* Adds a group's vectors in the tile that starts at `first`. A thread carries a query's sums of a few
 * outputs. They are added in order, so where the tiles start does not matter. */
static __device__ __forceinline__ void add_group(const svm_sums &args, const factors &tile, int first,
                                                 int group, int first_output) {
    int lane = threadIdx.x % TILE, query = blockIdx.x * TILE + lane, part = threadIdx.x / TILE * SUMS_AT_ONCE;
    int begin = svm_group_start(&args, group) - first,
        end = min(svm_group_start(&args, group + 1) - first, TILE);
    int64_t count = args.queries.count, output = first_output + part;
    if (output >= args.outputs || query >= count)
        return;
    double own[SUMS_AT_ONCE], *sums = args.sums + ((int64_t)group * args.outputs + output) * count + query;
    UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) own[k] =
        begin < 0 && output + k < args.outputs ? sums[k * count] : 0;
#pragma unroll 4
    for (int i = max(begin, 0); i < end; i++)
        UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) own[k] +=
            tile.weights[i][part + k] * tile.values[i][lane];
    UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) if (output + k < args.outputs) sums[k * count] = own[k];
}

/* Adds the tile to every group that it meets, from `group` on. Returns the first that is not finished. */
static __device__ __forceinline__ int add_tile(const svm_sums &args, factors &tile, int first, int group,
                                               int end_group) {
    int next = group, vector = first + threadIdx.x % TILE;
    for (int output = 0; output < args.outputs; output += OUTPUTS_AT_ONCE) {
        double weights[SUMS_AT_ONCE];
        int64_t part = threadIdx.x / TILE * SUMS_AT_ONCE;
        UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) weights[k] =
            vector < args.vectors.count && output + part + k < args.outputs
                ? args.weights[(output + part + k) * args.vectors.count + vector]
                : 0;
        __syncthreads();
        UNROLLED for (int k = 0; k < SUMS_AT_ONCE; k++) tile.weights[threadIdx.x % TILE][part + k] =
            weights[k];
        __syncthreads();
        for (next = group; next < end_group; next++) {
            add_group(args, tile, first, next, output);
            if (svm_group_start(&args, next + 1) > first + TILE)
                break;
        }
    }
    return next;
}

/* Sixteen threads measure each query. */
static __device__ __forceinline__ void measure_queries(const svm_sums &args, float *squares) {
    for (int i = threadIdx.x / 16; i < TILE; i += TILE_THREADS / 16) {
        const float *query = svm_row(&args.queries, min(blockIdx.x * TILE + i, args.queries.count - 1));
        float sum = 0;
        for (int k = threadIdx.x % 16; k < args.kernel.features; k += 16)
            sum += query[k] * query[k];
        sum = lanes_sum<16>(sum);
        if (threadIdx.x % 16 == 0)
            squares[i] = sum;
    }
}

/* blockIdx.y picks some groups, whose vectors share tiles. */
static __global__ void __launch_bounds__(TILE_THREADS) sums_kernel(const __grid_constant__ svm_sums args) {
    __shared__ factors tile;
    __shared__ float squares[TILE];
    int group = args.groups * blockIdx.y / gridDim.y, end_group = args.groups * (blockIdx.y + 1) / gridDim.y;
    const svm_kernel kernel = {args.squares ? SVM_LINEAR : args.kernel.kind, args.kernel.gamma,
                               args.kernel.features};
    if (args.squares)
        measure_queries(args, squares);
    for (int first = svm_group_start(&args, group); group < end_group; first += TILE) {
        if (first < svm_group_start(&args, end_group)) {
            float terms[4][4];
            tile_terms(kernel, args.vectors, first, args.queries, blockIdx.x * TILE, terms);
            UNROLLED for (int i = 0; i < 16; i++) {
                int row = threadIdx.x / 16 * 4 + i / 4, column = threadIdx.x % 16 * 4 + i % 4;
                tile.values[row][column] =
                    args.squares
                        ? gaussian_from_dot(
                              terms[i / 4][i % 4],
                              -kernel.gamma *
                                  (squares[column] + args.squares[min(first + row, args.vectors.count - 1)]),
                              kernel.gamma)
                        : svm_kernel_value(&kernel, terms[i / 4][i % 4]);
            }
        }
        group = add_tile(args, tile, first, group, end_group);
    }
}

void cuda_svm_sums(stream *stream, const svm_sums *args) {
    int tiles = DIVIDE_UP(args->queries.count, TILE);
    dim3 blocks(
        tiles, min(args->groups, DIVIDE_UP(BLOCKS_A_PROCESSOR * cuda_of(stream)->processors, max(tiles, 1))));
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

static __global__ void vote_kernel(const svm_vote args, int lanes) {
    int64_t query = ((int64_t)blockIdx.x * VOTE_THREADS + threadIdx.x) / lanes;
    if (query < args.count)
        svm_vote_one(&args, (int)query, threadIdx.x % lanes, lanes);
}

void cuda_svm_vote(stream *stream, const svm_vote *args) {
    int lanes = 1;
    while (lanes * (SVM_MAX_CLASSES / WARP) < args->classes)
        lanes *= 2;
    vote_kernel<<<DIVIDE_UP((int64_t)args->count * lanes, VOTE_THREADS), VOTE_THREADS, 0,
                  cuda_of(stream)->handle>>>(*args, lanes);
    (void)cuda_check(stream, cudaGetLastError());
}
