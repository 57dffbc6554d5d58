/* The whole GPU computes the sets' kernel matrices; then a block solves each set. Its pulls stay in
 * registers, so an iteration costs two barriers and two reads of a kernel row. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/svm_tile.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { THREADS = 256, WARPS = THREADS / WARP };

/* A tile on or above the diagonal, and its mirror image. */
static __global__ void __launch_bounds__(TILE_THREADS)
    matrix_kernel(const svm_working_set *sets, float *matrices) {
    const svm_working_set *set = &sets[blockIdx.z];
    const svm_rows rows = set->rows;
    const svm_kernel kernel = set->kernel;
    if (blockIdx.x < blockIdx.y || (int)blockIdx.x * TILE >= rows.count)
        return;
    float k[4][4], *matrix = matrices + set->kernel_start;
    tile_terms(kernel, rows, blockIdx.y * TILE, rows, blockIdx.x * TILE, k);
    UNROLLED for (int i = 0; i < 16; i++) k[i / 4][i % 4] = svm_kernel_value(&kernel, k[i / 4][i % 4]);
    int pitch = ROUND_UP(rows.count, 32);
    int row = blockIdx.y * TILE + threadIdx.x / 16 * 4, column = blockIdx.x * TILE + threadIdx.x % 16 * 4;
    UNROLLED for (int i = 0; i < 4; i++) {
        if (row + i < rows.count && column < pitch)
            *(float4 *)&matrix[(row + i) * pitch + column] = make_float4(k[i][0], k[i][1], k[i][2], k[i][3]);
        if (blockIdx.x > blockIdx.y && column + i < rows.count)
            *(float4 *)&matrix[(column + i) * pitch + row] = make_float4(k[0][i], k[1][i], k[2][i], k[3][i]);
    }
}

/* The best sample of a thread, a warp or the block. */
struct choice {
    double pull, room;
    int32_t key;
};

static __device__ __forceinline__ int32_t warp_greatest(int32_t key) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(WHOLE_WARP, key);
#else
    for (int distance = WARP / 2; distance; distance /= 2)
        key = max(key, __shfl_xor_sync(WHOLE_WARP, key, distance));
    return key;
#endif
}

/* Thread t owns samples t, t + THREADS and so on; only it touches their weights. `open` is whether any thread
 * says so. The two kinds of choice alternate, so neither's slots are overwritten while they are being read.
 */
template <bool RISES>
static __device__ __forceinline__ choice choose(const svm_working_set &set, const double *weights,
                                                choice *slots, int32_t key, double pull, bool &open) {
    if (key == warp_greatest(key) && (key != SVM_NO_KEY || threadIdx.x % WARP == 0)) {
        int index = svm_key_index(key);
        double room = key == SVM_NO_KEY ? 0
                      : RISES           ? svm_ceiling(&set, index) - weights[index]
                                        : weights[index] - svm_floor(&set, index);
        slots[threadIdx.x / WARP] = {pull, room, key};
    }
    open = __syncthreads_or(open);
    key = warp_greatest(slots[threadIdx.x % WARPS].key);
    return slots[svm_key_index(key) % THREADS / WARP];
}

/* Bit e of each is for a thread's sample e. */
struct freedom {
    unsigned rises, falls;
};

static __device__ __forceinline__ void set_weight(const svm_working_set &set, double *weights, int index,
                                                  double weight, freedom &free) {
    unsigned bit = 1U << (index / THREADS);
    weights[index] = weight;
    free.rises = weight < svm_ceiling(&set, index) ? free.rises | bit : free.rises & ~bit;
    free.falls = weight > svm_floor(&set, index) ? free.falls | bit : free.falls & ~bit;
}

/* For a set of at most EACH * THREADS samples. Returns the iterations taken. */
template <int EACH>
static __device__ __forceinline__ int solve(const svm_working_set &set, const float *__restrict__ matrix,
                                            double *weights, choice (*slots)[WARPS]) {
    int count = set.rows.count, pitch = ROUND_UP(count, 32), own = threadIdx.x, taken = 0;
    double pulls[EACH], near = set.strongest;
    float diagonal[EACH], excess[EACH], risen[EACH], tolerance = (float)set.tolerance;
    freedom free = {0, 0};
    UNROLLED for (int e = 0, t = own; e < EACH; e++, t += THREADS) {
        pulls[e] = t < count ? set.pulls[t] : 0;
        diagonal[e] = t < count ? matrix[t * pitch + t] : 0;
        if (t < count)
            set_weight(set, weights, t, set.weights[t], free);
    }
    for (; taken < set.iterations; taken++) {
        int32_t best = SVM_NO_KEY;
        double pull = 0;
        UNROLLED for (int e = 0; e < EACH; e++) {
            excess[e] = (float)(pulls[e] - near);
            int32_t key = svm_key(excess[e], own + e * THREADS);
            if ((free.rises >> e & 1) && key > best)
                best = key, pull = pulls[e];
        }
        bool open = best != SVM_NO_KEY;
        choice riser = choose<true>(set, weights, slots[0], best, pull, open);
        if (!open)
            break;
        int i = svm_key_index(riser.key);
        UNROLLED for (int e = 0; e < EACH; e++) risen[e] =
            matrix[i * pitch + min(own + e * THREADS, count - 1)];
        float own_value = matrix[i * pitch + i], strongest = (float)(riser.pull - near);
        best = SVM_NO_KEY;
        open = false;
        UNROLLED for (int e = 0; e < EACH; e++) {
            float difference = free.falls >> e & 1 ? strongest - excess[e] : 0;
            int32_t key =
                svm_key(svm_gain(difference, own_value + diagonal[e] - 2 * risen[e]), own + e * THREADS);
            if (difference > 0 && key > best)
                best = key, pull = pulls[e];
            open |= difference >= tolerance;
        }
        choice faller = choose<false>(set, weights, slots[1], best, pull, open);
        if (!open)
            break;
        int j = svm_key_index(faller.key);
        float fallen[EACH];
        UNROLLED for (int e = 0; e < EACH; e++) fallen[e] =
            matrix[j * pitch + min(own + e * THREADS, count - 1)];
        double step = svm_step(riser.pull - faller.pull,
                               (double)own_value + matrix[j * pitch + j] - 2.0 * matrix[i * pitch + j],
                               riser.room, faller.room);
        UNROLLED for (int e = 0; e < EACH; e++) pulls[e] -= step * ((double)risen[e] - (double)fallen[e]);
        if (own == i % THREADS)
            set_weight(set, weights, i, svm_move(weights[i], step, riser.room, svm_ceiling(&set, i)), free);
        if (own == j % THREADS)
            set_weight(set, weights, j, svm_move(weights[j], -step, faller.room, svm_floor(&set, j)), free);
        near = riser.pull;
    }
    UNROLLED for (int e = 0, t = own; e < EACH; e++, t += THREADS) if (t < count) {
        set.pulls[t] = pulls[e];
        set.weights[t] = weights[t];
    }
    return taken;
}

static __global__ void __launch_bounds__(THREADS) solve_kernel(svm_working_set *sets, const float *matrices) {
    __shared__ double weights[SVM_WORKING_SET];
    __shared__ choice slots[2][WARPS];
    const svm_working_set set = sets[blockIdx.x];
    const float *matrix = matrices + set.kernel_start;
    int each = DIVIDE_UP(set.rows.count, THREADS);
    int taken = each <= 1    ? solve<1>(set, matrix, weights, slots)
                : each <= 3  ? solve<3>(set, matrix, weights, slots)
                : each <= 7  ? solve<7>(set, matrix, weights, slots)
                : each <= 12 ? solve<12>(set, matrix, weights, slots)
                             : solve<SVM_WORKING_SET / THREADS>(set, matrix, weights, slots);
    __syncthreads();
    if (threadIdx.x == 0)
        sets[blockIdx.x].iterations = taken;
}

void cuda_svm_solve(stream *stream, const svm_solve *args) {
    cudaStream_t handle = cuda_of(stream)->handle;
    float *matrices = (float *)cuda_scratch(stream, sizeof(float) * args->kernel_size);
    if (!matrices)
        return;
    int tiles = DIVIDE_UP(args->largest, TILE);
    matrix_kernel<<<dim3(tiles, tiles, args->count), TILE_THREADS, 0, handle>>>(args->sets, matrices);
    solve_kernel<<<args->count, THREADS, 0, handle>>>(args->sets, matrices);
    (void)cuda_check(stream, cudaGetLastError());
    cuda_scratch_free(stream, matrices);
}
