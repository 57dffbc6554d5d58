/* Exact nearest neighbours on CUDA. cuBLAS makes the dot products, and a warp takes each query along its row.
 */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { THREADS = 128, WARPS = THREADS / WARP, EACH = 8, RUN = EACH * WARP };

static const int64_t MOST_DOTS = 1 << 28;

static __device__ __forceinline__ float squared_distance(const float *a, const float *b, int bands) {
    double sum = 0;
#pragma unroll 8
    for (int band = threadIdx.x % WARP; band < bands; band += WARP) {
        double difference = a[band] - b[band];
        sum += difference * difference;
    }
    for (int distance = WARP / 2; distance; distance /= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    return (float)sum;
}

static __device__ __forceinline__ void insert(neighbour *list, int count, neighbour found) {
    for (int base = (count - 1) / WARP * WARP; base >= 0; base -= WARP) {
        int at = base + threadIdx.x % WARP;
        bool moves = at < count && list[at].rank > found.rank;
        uint64_t before = moves && at > 0 ? list[at - 1].rank : 0;
        __syncwarp();
        if (moves)
            list[at].rank = GREATER(before, found.rank);
    }
    __syncwarp();
}

/* Nearby pixels are alike, so starting among them rules the others out sooner. The worst of an unfilled list
 * is NaN, which nothing exceeds. */
static __global__ void __launch_bounds__(THREADS)
    select_kernel(const neighbours_find args, int64_t top, int rows, const float *dots, int64_t stride,
                  const float *norms) {
    extern __shared__ neighbour lists[];
    int lane = threadIdx.x % WARP, row = blockIdx.x * WARPS + threadIdx.x / WARP,
        total = (int)args.points.count;
    if (row >= rows)
        return;
    neighbour *list = lists + threadIdx.x / WARP * args.count;
    for (int at = lane; at < args.count; at += WARP)
        list[at].rank = ~0ULL;
    __syncwarp();
    int64_t query = top + row, self = args.diagonal < 0 ? -1 : args.diagonal + query;
    float own_norm = norms[total + query], worst = NAN;
    int runs = DIVIDE_UP(total, RUN), home = (int)(GREATER(self, 0) / RUN);
    for (int run = 0; run < runs; run++) {
        int first = (home + run) % runs * RUN;
        float least[EACH];
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            int point = min(first + i * WARP + lane, total - 1);
            least[i] = own_norm + norms[point] - 2 * __ldcs(dots + row * stride + point);
        }
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            int base = first + i * WARP;
            bool is_open = base + lane < total && base + lane != self;
            while (unsigned hopeful = __ballot_sync(WHOLE_WARP, is_open && !(least[i] > worst))) {
                neighbour found;
                found.is.index = base + __ffs(hopeful) - 1;
                found.is.square =
                    squared_distance(points_row(&args.queries, query),
                                     points_row(&args.points, found.is.index), args.points.values.columns);
                is_open &= base + lane != found.is.index;
                insert(list, args.count, found);
                worst = list[args.count - 1].is.square;
            }
        }
    }
    for (int at = lane; at < args.count; at += WARP)
        args.nearest[query * args.count + at] = list[at];
}

void cuda_neighbours_find(stream *stream, const neighbours_find *args) {
    int64_t queries = args->queries.count, points = args->points.count, stride = ROUND_UP(points, WARP);
    if (queries == 0)
        return;
    int64_t step = DIVIDE_UP(queries, DIVIDE_UP(queries * stride, MOST_DOTS));
    float *dots = (float *)cuda_scratch(stream, sizeof *dots * (step * stride + points + queries));
    if (!dots)
        return;
    float *norms = dots + step * stride, margin = neighbours_margin(args->points.values.columns);
    points_norms of_points = {args->points, margin, norms},
                 of_queries = {args->queries, margin, norms + points};
    cuda_points_norms(stream, &of_points);
    cuda_points_norms(stream, &of_queries);
    for (int64_t top = 0; top < queries; top += step) {
        int rows = (int)LESSER(step, queries - top);
        cuda_dots(stream, points_part(args->queries, top, rows), args->points, dots, stride);
        select_kernel<<<DIVIDE_UP(rows, WARPS), THREADS, sizeof(neighbour) * WARPS * args->count,
                        cuda_of(stream)->handle>>>(*args, top, rows, dots, stride, norms);
        (void)cuda_check(stream, cudaGetLastError());
    }
    cuda_scratch_free(stream, dots);
}
