/* Shortest paths on CUDA. A block takes a batch of sources, and a warp a vertex, with a source to each lane.
 * Floats of one sign order as their bits do, so integer atomics serve. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { THREADS = 512, WARPS = THREADS / WARP, LIST = 4096, IN_FLIGHT = 8, EXTEND_THREADS = 256 };

static const unsigned NEVER = 0x7f800000; /* infinity */

/* Lane i holds the arc i of up to 32, and IN_FLIGHT of their ends are read at once. */
static __device__ __forceinline__ void relax(const graph &graph, float *distances, unsigned *due,
                                             int vertex) {
    int lane = threadIdx.x % WARP, end = graph.starts[vertex + 1];
    float own = __ldcg(distances + (size_t)vertex * WARP + lane);
    float farthest = lanes_max<WARP>(own < INFINITY ? own : 0);
    for (int first = graph.starts[vertex]; first < end; first += WARP) {
        int count = min((int)WARP, end - first);
        const arc mine = lane < count ? graph.arcs[first + lane] : arc{vertex, 0};
        unsigned fell = 0;
        for (int base = 0; base < count; base += IN_FLIGHT) {
            float before[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                unsigned to = __shfl_sync(WHOLE_WARP, mine.to, base + i);
                before[i] = base + i < count ? __ldcg(distances + (to * WARP + lane)) : 0;
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                unsigned to = __shfl_sync(WHOLE_WARP, mine.to, base + i);
                float through = own + __shfl_sync(WHOLE_WARP, mine.length, base + i);
                if (through < before[i])
                    atomicMin((unsigned *)distances + (to * WARP + lane), __float_as_uint(through));
                fell |= __any_sync(WHOLE_WARP, through < before[i]) << (base + i);
            }
        }
        if (fell >> lane & 1)
            atomicMin(due + mine.to, min(__float_as_uint(farthest + mine.length), NEVER - 1));
    }
}

/* A vertex's turn is cleared before the barrier and its distances are read after it, so no fall is missed.
 * What does not fit in the list stays due for the next round. */
static __device__ __forceinline__ void travel(const graph &graph, float *distances, unsigned *due,
                                              int *list) {
    __shared__ unsigned listed, next, soonest;
    for (float horizon = 0;;) {
        if (threadIdx.x == 0)
            listed = 0, next = WARPS, soonest = NEVER;
        __syncthreads();
        unsigned least = NEVER;
        for (int base = threadIdx.x; base < graph.vertices; base += IN_FLIGHT * THREADS) {
            unsigned turns[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                turns[i] = base + i * THREADS < graph.vertices ? __ldcg(due + base + i * THREADS) : NEVER;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                least = min(least, turns[i]);
                unsigned at =
                    turns[i] < NEVER && __uint_as_float(turns[i]) <= horizon ? atomicAdd(&listed, 1) : LIST;
                if (at < LIST) {
                    list[at] = base + i * THREADS;
                    __stcg(due + base + i * THREADS, NEVER);
                }
            }
        }
        if (least < NEVER)
            atomicMin(&soonest, least);
        __syncthreads();
        if (soonest == NEVER)
            return;
        if (listed <= LIST)
            horizon = fmaxf(horizon, __uint_as_float(soonest)) + graph.step;
        for (unsigned at = threadIdx.x / WARP; at < min(listed, (unsigned)LIST);) {
            relax(graph, distances, due, list[at]);
            at = __shfl_sync(WHOLE_WARP, threadIdx.x % WARP == 0 ? atomicAdd(&next, 1) : 0, 0);
        }
        __syncthreads();
    }
}

/* Tiles of targets turn over in shared memory when they, and not the sources, are adjacent in the result. */
static __device__ __forceinline__ void write_out(const paths_find &args, const float *distances, int first,
                                                 float (*tile)[WARP + 1]) {
    enum { TARGETS = 2 * WARP };
    int count = min((int)WARP, args.source_count - first);
    for (int start = 0; start < args.target_count; start += TARGETS) {
        __syncthreads();
#pragma unroll
        for (int at = threadIdx.x; at < TARGETS * WARP; at += THREADS) {
            int t = min(start + at / WARP, args.target_count - 1);
            tile[at / WARP][at % WARP] =
                __ldcg(distances + (size_t)(args.targets ? args.targets[t] : t) * WARP + at % WARP);
        }
        __syncthreads();
#pragma unroll
        for (int at = threadIdx.x; at < TARGETS * WARP; at += THREADS) {
            int s = args.target_stride == 1 ? at / TARGETS : at % WARP;
            int t = args.target_stride == 1 ? at % TARGETS : at / WARP;
            if (s < count && start + t < args.target_count)
                args.distances[(first + s) * args.source_stride + (start + t) * args.target_stride] =
                    args.squared ? tile[t][s] * tile[t][s] : tile[t][s];
        }
    }
}

static __global__ void __launch_bounds__(THREADS, 2)
    paths_kernel(const paths_find args, float *scratch, size_t each) {
    __shared__ union {
        int list[LIST];
        float tile[2 * WARP][WARP + 1];
    } shared;
    float *distances = scratch + blockIdx.x * each;
    unsigned *due = (unsigned *)distances + (size_t)args.graph.vertices * WARP;
    for (size_t at = threadIdx.x; at < each / 4; at += THREADS)
        __stcg((uint4 *)distances + at, make_uint4(NEVER, NEVER, NEVER, NEVER));
    __syncthreads();
    int first = blockIdx.x * WARP;
    if (threadIdx.x < WARP && first + (int)threadIdx.x < args.source_count) {
        size_t source = args.sources[first + threadIdx.x];
        __stcg(distances + source * WARP + threadIdx.x, 0.F);
        __stcg(due + source, 0U);
    }
    travel(args.graph, distances, due, shared.list);
    write_out(args, distances, first, shared.tile);
}

void cuda_paths_find(stream *stream, const paths_find *args) {
    static_assert((int)PATHS_BATCH == WARP, "a source to each lane");
    size_t each = ROUND_UP((size_t)args->graph.vertices * (WARP + 1), WARP);
    int batches = DIVIDE_UP(args->source_count, WARP);
    float *scratch = batches ? (float *)cuda_scratch(stream, sizeof *scratch * each * batches) : NULL;
    if (!scratch)
        return;
    paths_kernel<<<batches, THREADS, 0, cuda_of(stream)->handle>>>(*args, scratch, each);
    (void)cuda_check(stream, cudaGetLastError());
    cuda_scratch_free(stream, scratch);
}

static __global__ void extend_kernel(const paths_extend args) {
    int source = blockIdx.y * EXTEND_THREADS + threadIdx.x;
    const tall &out = args.squares.values;
    if (source >= out.columns)
        return;
    float shortest = INFINITY;
#pragma unroll 5
    for (int i = 0; i < args.neighbours; i++) {
        neighbour through = args.nearest[(int64_t)blockIdx.x * args.neighbours + i];
        shortest = fminf(shortest, args.distances.data[through.is.index * args.distances.stride + source] +
                                       sqrtf(through.is.square));
    }
    out.data[blockIdx.x * out.stride + source] = shortest * shortest;
}

void cuda_paths_extend(stream *stream, const paths_extend *args) {
    dim3 grid(args->squares.count, DIVIDE_UP(args->squares.values.columns, EXTEND_THREADS));
    extend_kernel<<<grid, EXTEND_THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
