/* The Gaussian kernel matrix's product on tensor cores. Distances, exponentials and the product with the
 * vectors all stay in registers.
 *
 * Points are scaled so that the kernel is 2^(x.y - |x|^2 / 2 - |y|^2 / 2), and rounded to halves. The norms
 * are those of the rounded points, so that the matrix is exactly that of slightly moved points.
 *
 * A warp keeps 32 rows in registers, or 16 of many bands. The columns pass through shared memory in groups of
 * 16, which are packed beforehand as the very words that each lane will want:
 *
 *     [steps][WARP]   16 bands of the points to a step
 *     [2][WARP]       16 of the vectors to a word
 *     [4]             minus half the squared norms, as floats */
#include "kernels/cuda/kpca_fused.cuh"
#include "kernels/cuda/tensor_core.cuh"

#include <cuda_pipeline.h>

enum {
    THREADS = 256,
    WARPS = THREADS / WARP,
    GROUP = 16,
    WIDTH = 32, /* vectors in one launch */
    MOST_GROUPS = 12,
    MOST_SLICES = 32,
    VALUE_LIMIT = 64, /* the kernel is 0 long before this, and the norms stay small */
};

static __host__ __device__ constexpr int group_words(int steps) {
    return (steps + 2) * WARP + 4;
}

/* The groups of rows that a warp holds. */
static __host__ __device__ constexpr int held_groups(int steps) {
    return steps <= 16 ? 2 : 1;
}

struct packing {
    points source;
    tall vectors; /* of no columns, for rows */
    float scale, vector_scale;
    int64_t groups;
    uint4 *words;
};

/* A warp packs a group. Any order of the bands will do, so a lane takes four that are adjacent. */
template <int STEPS> static __global__ void pack_kernel(const packing args) {
    int64_t index = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP, first = index * GROUP;
    int lane = threadIdx.x % WARP, row = lane / 4, member = lane % 4;
    if (index >= args.groups)
        return;
    uint4 *words = args.words + index * group_words(STEPS);
    float squares[2] = {};
    auto pair = [&](int half, int band) {
        float values[2];
        for (int i = 0; i < 2; i++) {
            int64_t point = first + row + 8 * half;
            bool inside = point < args.source.count && band + i < args.source.values.columns;
            float value = inside ? __ldg(points_row(&args.source, point) + band + i) * args.scale : 0;
            values[i] = __half2float(__float2half_rn(fminf(fmaxf(value, -VALUE_LIMIT), VALUE_LIMIT)));
            squares[half] += values[i] * values[i];
        }
        return pack_halves(values[0], values[1]);
    };
    uint4 bands[STEPS];
#pragma unroll
    for (int step = 0, band = 4 * member; step < STEPS; step++, band += 16)
        bands[step] = {pair(0, band), pair(0, band + 2), pair(1, band), pair(1, band + 2)};
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        words[step * WARP + lane] = bands[step];
    auto entry = [&](int64_t point, int column) {
        bool inside = point < args.source.count && column < args.vectors.columns;
        return inside ? __ldg(args.vectors.data + point * args.vectors.stride + column) * args.vector_scale
                      : 0;
    };
    auto entries = [&](int64_t point, int column) {
        return pack_halves(entry(point, column), entry(point + 1, column));
    };
    for (int half = 0; half < 2; half++) {
        int64_t point = first + 2 * member;
        int column = 16 * half + row;
        words[(STEPS + half) * WARP + lane] = {entries(point, column), entries(point + 8, column),
                                               entries(point, column + 8), entries(point + 8, column + 8)};
        float norm = -lanes_sum<4>(squares[half]) / 2;
        if (member == 0)
            ((float *)(words + (STEPS + 2) * WARP))[row / 2 * 4 + half * 2 + row % 2] = norm;
    }
}

struct fused {
    const uint4 *rows, *columns;
    int groups, stages; /* the columns are `stages` times `groups` groups */
    float *partial;     /* [gridDim.y][the rows of all blocks][WIDTH] */
};

template <int STEPS, int HELD> struct warp_rows {
    uint4 bands[HELD][STEPS];
    float norms[HELD][2];
};

template <int HELD> struct exponents { float values[HELD][2][4]; };

template <int STEPS, int HELD>
static __device__ __forceinline__ exponents<HELD> find_exponents(const warp_rows<STEPS, HELD> &rows,
                                                                 const uint4 *group) {
    int lane = threadIdx.x % WARP;
    const float4 four = ((const float4 *)(group + (STEPS + 2) * WARP))[lane % 4];
    const float norms[2][2] = {{four.x, four.y}, {four.z, four.w}};
    exponents<HELD> result;
#pragma unroll
    for (int i = 0; i < 8 * HELD; i++)
        result.values[i / 8][i / 4 % 2][i % 4] = rows.norms[i / 8][i % 4 / 2] + norms[i / 4 % 2][i % 2];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        uint4 word = group[step * WARP + lane];
#pragma unroll
        for (int m = 0; m < HELD; m++) {
            multiply_add(result.values[m][0], rows.bands[m][step], {word.x, word.y});
            multiply_add(result.values[m][1], rows.bands[m][step], {word.z, word.w});
        }
    }
    return result;
}

static __device__ __forceinline__ uint32_t powers_of_two(float low, float high) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(low));
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(high));
    return pack_halves(low, high);
}

/* The sums of one product are laid out as the first factor of the next. */
template <int HELD>
static __device__ __forceinline__ void add_group(float (&sums)[HELD][4][4], const exponents<HELD> &found,
                                                 const uint4 *vectors) {
    const uint4 low = vectors[threadIdx.x % WARP], high = vectors[WARP + threadIdx.x % WARP];
#pragma unroll
    for (int m = 0; m < HELD; m++) {
        const float(&e)[2][4] = found.values[m];
        uint4 matrix = {powers_of_two(e[0][0], e[0][1]), powers_of_two(e[0][2], e[0][3]),
                        powers_of_two(e[1][0], e[1][1]), powers_of_two(e[1][2], e[1][3])};
        multiply_add(sums[m][0], matrix, {low.x, low.y});
        multiply_add(sums[m][1], matrix, {low.z, low.w});
        multiply_add(sums[m][2], matrix, {high.x, high.y});
        multiply_add(sums[m][3], matrix, {high.z, high.w});
    }
}

template <int STEPS, int HELD>
static __device__ __forceinline__ warp_rows<STEPS, HELD> load_rows(const uint4 *packed) {
    int lane = threadIdx.x % WARP, row = lane / 4;
    warp_rows<STEPS, HELD> rows;
#pragma unroll
    for (int m = 0; m < HELD; m++) {
        const uint4 *group =
            packed + (((int64_t)blockIdx.x * WARPS + threadIdx.x / WARP) * HELD + m) * group_words(STEPS);
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const uint32_t *word = (const uint32_t *)(group + step * WARP + lane);
            rows.bands[m][step] = {word[0], word[2], word[1], word[3]};
        }
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows.norms[m][half] =
                ((const float *)(group + (STEPS + 2) * WARP))[row / 2 * 4 + half * 2 + row % 2];
    }
    return rows;
}

/* blockIdx.y picks a slice of the columns. One stage of them is copied while the last is used, and one
 * group's exponentials overlap the next one's distances. Tensor cores round their sums toward zero, so each
 * stage's sums start afresh. */
template <int STEPS> static __global__ void __launch_bounds__(THREADS, 1) fused_kernel(const fused args) {
    extern __shared__ uint4 buffers[];
    constexpr int HELD = held_groups(STEPS);
    const int words = args.groups * group_words(STEPS);
    const int first = (int64_t)args.stages * blockIdx.y / gridDim.y;
    const int end = (int64_t)args.stages * (blockIdx.y + 1) / gridDim.y;
    auto fetch = [&](int stage) {
        const uint4 *from = args.columns + (int64_t)stage * words;
        for (int i = threadIdx.x; stage < end && i < words; i += THREADS)
            __pipeline_memcpy_async(buffers + stage % 2 * words + i, from + i, sizeof(uint4));
        __pipeline_commit();
    };
    fetch(first);
    const warp_rows<STEPS, HELD> rows = load_rows<STEPS, HELD>(args.rows);
    float totals[HELD][4][4] = {};
    for (int stage = first; stage < end; stage++) {
        __pipeline_wait_prior(0);
        __syncthreads();
        fetch(stage + 1);
        const uint4 *group = buffers + stage % 2 * words;
        float sums[HELD][4][4] = {};
        exponents<HELD> current = find_exponents(rows, group);
#pragma unroll 2
        for (int g = 1; g < args.groups; g++, group += group_words(STEPS)) {
            exponents<HELD> next = find_exponents(rows, group + group_words(STEPS));
            add_group(sums, current, group + STEPS * WARP);
            current = next;
        }
        add_group(sums, current, group + STEPS * WARP);
#pragma unroll
        for (int i = 0; i < 16 * HELD; i++)
            totals[i / 16][i / 4 % 4][i % 4] += sums[i / 16][i / 4 % 4][i % 4];
    }
    int lane = threadIdx.x % WARP;
    int64_t top =
        (((int64_t)blockIdx.y * gridDim.x + blockIdx.x) * WARPS + threadIdx.x / WARP) * HELD * GROUP +
        lane / 4;
#pragma unroll
    for (int i = 0; i < 8 * HELD; i++) {
        int m = i / 8, n = i / 2 % 4, half = i % 2;
        *(float2 *)(args.partial + (top + 16 * m + 8 * half) * WIDTH + 8 * n +
                    lane % 4 * 2) = {totals[m][n][2 * half], totals[m][n][2 * half + 1]};
    }
}

static __global__ void sum_kernel(const float *partial, int slices, int64_t slice_size, float scale,
                                  points out) {
    int64_t at = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    float sum = 0;
    for (int slice = 0; slice < slices; slice++)
        sum += partial[slice * slice_size + at];
    if (at / WIDTH < out.count && at % WIDTH < out.values.columns)
        out.values.data[at / WIDTH * out.values.stride + at % WIDTH] = sum * scale;
}

/* The fewest waves of blocks, counting a block's start as one more stage. */
static int choose_slices(int64_t blocks, int stages, int processors) {
    auto cost = [&](int slices) {
        return DIVIDE_UP(blocks * slices, processors) * (DIVIDE_UP(stages, slices) + 1);
    };
    int best = 1;
    for (int slices = 2; slices <= LESSER(stages, (int)MOST_SLICES) && blocks * slices <= 32 * processors;
         slices++)
        if (cost(slices) < 0.99 * cost(best))
            best = slices;
    return best;
}

template <int STEPS> static void multiply(stream *stream, const kpca_product &args) {
    const cuda_stream *own = cuda_of(stream);
    size_t group_bytes = sizeof(uint4) * group_words(STEPS);
    int groups = (int)LESSER(own->shared_limit / 2 / group_bytes, (size_t)MOST_GROUPS);
    groups -= groups % 2 == 0; /* the loop takes two at a time, after the first */
    int stages = (int)DIVIDE_UP(args.columns.count, groups * GROUP);
    int block_rows = WARPS * held_groups(STEPS) * GROUP;
    int64_t blocks = DIVIDE_UP(args.rows.count, block_rows), slice_size = blocks * block_rows * WIDTH;
    int slices = choose_slices(blocks, stages, own->processors);
    /* A unit vector's entries are scaled to about 1, where halves are at their best. */
    float scale = (float)sqrt(2 * args.kernel.gamma * M_LOG2E),
          vector_scale = sqrtf((float)args.columns.count);
    packing rows = {args.rows, {}, scale, 0, blocks * block_rows / GROUP};
    packing columns = {args.columns, {}, scale, vector_scale, (int64_t)stages * groups};
    rows.words = (uint4 *)cuda_scratch(stream, group_bytes * (rows.groups + columns.groups) +
                                                   sizeof(float) * slices * slice_size);
    if (!rows.words)
        return;
    columns.words = rows.words + rows.groups * group_words(STEPS);
    float *partial = (float *)(columns.words + columns.groups * group_words(STEPS));
    (void)cuda_check(stream,
                     cudaFuncSetAttribute(fused_kernel<STEPS>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          (int)(2 * groups * group_bytes)));
    pack_kernel<STEPS><<<DIVIDE_UP(rows.groups, WARPS), THREADS, 0, own->handle>>>(rows);
    for (int first = 0; first < args.vectors.columns; first += WIDTH) {
        int width = LESSER((int)WIDTH, args.vectors.columns - first);
        columns.vectors = tall_columns(args.vectors, first, width);
        pack_kernel<STEPS><<<DIVIDE_UP(columns.groups, WARPS), THREADS, 0, own->handle>>>(columns);
        fused_kernel<STEPS><<<dim3(blocks, slices), THREADS, 2 * groups * group_bytes, own->handle>>>(
            {rows.words, columns.words, groups, stages, partial});
        sum_kernel<<<slice_size / THREADS, THREADS, 0, own->handle>>>(
            partial, slices, slice_size, 1 / vector_scale,
            {tall_columns(args.product, first, width), args.rows.count});
    }
    (void)cuda_check(stream, cudaGetLastError());
    cuda_scratch_free(stream, rows.words);
}

void kpca_fused(stream *stream, const kpca_product &args) {
    int steps = DIVIDE_UP(args.rows.values.columns, 16);
    (steps <= 3    ? multiply<3>
     : steps <= 7  ? multiply<7>
     : steps <= 10 ? multiply<10>
     : steps <= 13 ? multiply<13>
     : steps <= 14 ? multiply<14>
     : steps <= 16 ? multiply<16>
     : steps <= 20 ? multiply<20>
     : steps <= 27 ? multiply<27>
                   : multiply<KPCA_HALF_MAX_BANDS / 16>)(stream, args);
}
