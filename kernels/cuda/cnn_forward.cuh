/* The Cube CNN's forward pass for one block's samples, shared by training and prediction.
 * A block's workspace is shared memory, or global memory for a network too large for that.
 *
 * Loops that run once or twice are kept rolled: the time goes to instructions more than to arithmetic. */
#pragma once
#include "kernels/cuda/cnn_packed.cuh"

#include <cuda_pipeline.h>

enum {
    AHEAD = 8,  /* tiles that a warp has on their way from memory */
    SLACK = 64, /* bytes that a tile of eight places may read past the last real one */
};

/* Packed tiles times each sample's row of inputs. Where there are fewer row tiles than warps, several warps
 * share one, and their sums meet in the workspace. */
struct product {
    int tiles; /* offset among the packed words */
    int outputs, steps;
    divisor row_tiles;
    int shares, share_steps;
};

static inline product product_of(int tiles, int outputs, int steps, int warps) {
    int row_tiles = DIVIDE_UP(outputs, 16);
    int share_steps = ROUND_UP(DIVIDE_UP(steps, GREATER(warps / row_tiles, 1)), (int)AHEAD);
    return {tiles, outputs, steps, divisor_of(row_tiles), DIVIDE_UP(steps, share_steps), share_steps};
}

/* Byte offsets into a workspace, and the lengths of rows, each of which holds one sample. */
struct workspace {
    int samples, staged; /* `staged` of them have their spectra here at one time */
    int filters, biases, four_offsets, sources, spectra, features, hidden, scores, partial_sums;
    int feature_row, hidden_row, score_row;
    product to_hidden, to_scores;
    divisor column_groups; /* of the convolution */
    int bytes;
};

static inline int workspace_take(workspace *space, size_t bytes) {
    int offset = space->bytes;
    space->bytes += ROUND_UP((int)bytes, 16);
    return offset;
}

/* Rows that start 32 bytes apart in the banks, so that a warp's operand loads do not collide. */
static inline int workspace_row(int halves) {
    return ROUND_UP(halves - 16, 64) + 16;
}

/* Everything up to the spectra and their slack. */
static inline workspace workspace_begin(const cnn_plan &plan, int samples, int staged, int warps,
                                        int column_tiles) {
    workspace space = {samples, staged};
    space.to_hidden = product_of(plan.hidden.forward, plan.shape.hidden, plan.hidden.input_tiles, warps);
    space.to_scores = product_of(plan.output.forward, plan.shape.classes, plan.output.input_tiles, warps);
    space.column_groups = divisor_of(DIVIDE_UP(staged * plan.place_tiles.value, column_tiles));
    space.filters = workspace_take(&space, sizeof(uint4) * plan.filter_words);
    space.biases = workspace_take(&space, sizeof(float) * plan.filter_groups * GROUP_FILTERS);
    space.four_offsets = workspace_take(&space, sizeof(int) * plan.filter_steps * 4);
    space.sources = workspace_take(&space, sizeof(int) * samples * CONTEXT_SPECTRA);
    space.spectra = workspace_take(&space, sizeof(__half) * staged * CONTEXT_SPECTRA * plan.pitch + SLACK);
    return space;
}

static inline void workspace_add_scores(workspace *space, const cnn_plan &plan, int warps) {
    space->score_row = plan.shape.classes | 1;
    space->scores = workspace_take(space, sizeof(float) * space->samples * space->score_row);
    space->partial_sums = workspace_take(space, sizeof(float) * warps * 16 * space->samples);
}

template <bool ON_CHIP> static __device__ __forceinline__ char *workspace_memory(char *global, int bytes) {
    extern __shared__ uint4 shared[];
    return ON_CHIP ? (char *)shared : global + ((int64_t)blockIdx.y * gridDim.x + blockIdx.x) * bytes;
}

/* To the workspace, past the first-level cache, which may hold an earlier step's weights. */
template <bool ON_CHIP> static __device__ __forceinline__ void start_copy(uint4 *to, const uint4 *from) {
#if __CUDA_ARCH__ >= 800
    if (ON_CHIP)
        return __pipeline_memcpy_async(to, from, sizeof *to);
#endif
    *to = __ldcg(from);
}

static __device__ __forceinline__ void finish_copies() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
}

/* Ends each sample's row of a layer's inputs with the 1 that the bias multiplies, then zeros. */
static __device__ __forceinline__ void end_rows(char *rows, int row, int samples, const cnn_layer &layer) {
#pragma unroll 1
    for (int i = threadIdx.x; i < samples * 16; i += blockDim.x)
        if (layer.inputs + i % 16 < layer.stride)
            ((__half *)rows)[i / 16 * row + layer.inputs + i % 16] = __float2half(i % 16 ? 0.F : 1.F);
}

/* What does not depend on the weights. */
static __device__ __forceinline__ void prepare_workspace(const cnn_plan &plan, const workspace &space,
                                                         char *memory) {
#pragma unroll 1
    for (int four = threadIdx.x; four < plan.filter_steps * 4; four += blockDim.x)
        ((int *)(memory + space.four_offsets))[four] =
            four < CONTEXT_SPECTRA * plan.fours
                ? sizeof(__half) * (four / plan.fours * plan.pitch + four % plan.fours * 4)
                : 0;
    end_rows(memory + space.features, space.feature_row, space.samples, plan.layout.hidden);
}

template <bool ON_CHIP>
static __device__ __forceinline__ void start_filters(const cnn_plan &plan, const workspace &space,
                                                     char *memory, const uint4 *packed,
                                                     const float *weights) {
    const cnn_layer &layer = plan.layout.filters;
#pragma unroll 1
    for (int i = threadIdx.x; i < plan.filter_words; i += blockDim.x)
        start_copy<ON_CHIP>((uint4 *)(memory + space.filters) + i, packed + i);
#pragma unroll 1
    for (int filter = threadIdx.x; filter < plan.filter_groups * GROUP_FILTERS; filter += blockDim.x)
        ((float *)(memory + space.biases))[filter] =
            __ldcg(weights + min(filter, layer.outputs - 1) * layer.stride + layer.inputs);
}

/* Copies the spectra that the workspace's sources name, for `space.staged` samples from `first`. */
template <bool ON_CHIP>
static __device__ __forceinline__ void start_spectra(const cnn_plan &plan, const workspace &space,
                                                     char *memory, const half_bits *spectra, int first) {
    const int *sources = (const int *)(memory + space.sources) + first * CONTEXT_SPECTRA;
    int words = plan.pitch / 8, warp = warp_index();
#pragma unroll 1
    for (int word = threadIdx.x % WARP; word < words; word += WARP)
#pragma unroll 3
        for (int i = warp; i < space.staged * CONTEXT_SPECTRA; i += blockDim.x / WARP)
            start_copy<ON_CHIP>((uint4 *)(memory + space.spectra) + i * words + word,
                                (const uint4 *)spectra + word + (int64_t)sources[i] * words);
}

/* Convolves, pools and activates the staged samples. A column tile is eight pooled places of one sample, and
 * a warp takes COLUMN_TILES of them. Calls keep(sample, feature, value, odd position won). */
template <int COLUMN_TILES, typename Keep>
static __device__ __forceinline__ void convolve(const cnn_plan &plan, const workspace &space, char *memory,
                                                Keep keep) {
    int lane = threadIdx.x % WARP, tiles = space.staged * plan.place_tiles.value;
#pragma unroll 1
    for (int item = warp_index(); item < space.column_groups.value * plan.filter_groups;
         item += blockDim.x / WARP) {
        int group = item / space.column_groups,
            first_tile = (item - group * space.column_groups.value) * COLUMN_TILES;
        int first_filter = group * GROUP_FILTERS + lane / 4, starts[COLUMN_TILES];
        float sums[COLUMN_TILES][FILTER_TILES][4];
#pragma unroll
        for (int i = 0; i < COLUMN_TILES; i++) {
            int tile = min(first_tile + i, tiles - 1), sample = tile / plan.place_tiles;
            int place = (tile - sample * plan.place_tiles.value) * 8 + lane / 4;
            starts[i] = space.spectra + sizeof(__half) * (sample * CONTEXT_SPECTRA * plan.pitch + place * 4);
#pragma unroll
            for (int j = 0; j < FILTER_TILES * 4; j++)
                sums[i][j / 4][j % 4] = ((const float *)(memory + space.biases))[first_filter + j / 4 * 8];
        }
        const uint4 *filters =
            (const uint4 *)(memory + space.filters) + group * plan.filter_steps * FILTER_TILES * WARP + lane;
        const int *four_offsets = (const int *)(memory + space.four_offsets) + lane % 4;
#pragma unroll 2
        for (int step = 0; step < plan.filter_steps; step++) {
            const char *taps = memory + four_offsets[step * 4];
            uint4 a[FILTER_TILES];
#pragma unroll
            for (int j = 0; j < FILTER_TILES; j++)
                a[j] = filters[(step * FILTER_TILES + j) * WARP];
#pragma unroll
            for (int i = 0; i < COLUMN_TILES; i++) {
                uint2 b = *(const uint2 *)(taps + starts[i]);
#pragma unroll
                for (int j = 0; j < FILTER_TILES; j++)
                    multiply_add(sums[i][j], a[j], b);
            }
        }
#pragma unroll
        for (int i = 0; i < COLUMN_TILES * 2; i++) {
            int tile = first_tile + i / 2, sample = tile / plan.place_tiles;
            int place = (tile - sample * plan.place_tiles.value) * 8 + lane % 4 * 2 + i % 2;
            bool exists = tile < tiles && place < plan.layout.pooled,
                 has_odd = 2 * place + 1 < plan.layout.positions;
#pragma unroll
            for (int j = 0; j < FILTER_TILES; j++) {
                float even = sums[i / 2][j][i % 2], odd = sums[i / 2][j][i % 2 + 2];
                bool odd_won = has_odd & (odd > even);
                float value = cnn_activate(plan.shape.activation, odd_won ? odd : even);
                if (exists & (first_filter + j * 8 < plan.shape.filters))
                    keep(sample, (first_filter + j * 8) * plan.layout.pooled + place, value, odd_won);
            }
        }
    }
}

/* Adds `count` tiles, from `tiles` on, times the inputs from `inputs` on. So that no load waits on a
 * branch, the last run of AHEAD is filled up with spare tiles times zeros. */
template <int SAMPLE_TILES>
static __device__ __forceinline__ void multiply_tiles(float (&sums)[SAMPLE_TILES][4], const uint4 *tiles,
                                                      int count, const uint2 *(&inputs)[SAMPLE_TILES]) {
    uint4 ahead[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; i++)
        ahead[i] = i < count ? __ldcg(tiles + i * WARP) : uint4{};
#pragma unroll 1
    for (; count > AHEAD; count -= AHEAD) {
        tiles += AHEAD * WARP;
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
#pragma unroll
            for (int tile = 0; tile < SAMPLE_TILES; tile++)
                multiply_add(sums[tile], ahead[i], inputs[tile][i * 4]);
            if (i + AHEAD < count)
                ahead[i] = __ldcg(tiles + i * WARP);
        }
#pragma unroll
        for (int tile = 0; tile < SAMPLE_TILES; tile++)
            inputs[tile] += AHEAD * 4;
    }
#pragma unroll
    for (int i = 0; i < AHEAD * SAMPLE_TILES; i++) {
        int step = i / SAMPLE_TILES, tile = i % SAMPLE_TILES;
        multiply_add(sums[tile], ahead[step], step < count ? inputs[tile][step * 4] : uint2{});
    }
}

/* For up to 8 * SAMPLE_TILES samples, calls finish(sample, output, sum) for each of the product's outputs.
 * The whole block calls it, and it ends with a barrier. */
template <int SAMPLE_TILES, typename Finish>
static __device__ __forceinline__ void apply_product(const workspace &space, char *memory,
                                                     const uint4 *packed, const product &product, int inputs,
                                                     int input_row, Finish finish) {
    int lane = threadIdx.x % WARP, warps = blockDim.x / WARP, rows = product.row_tiles.value * 16;
    float *partial_sums = (float *)(memory + space.partial_sums);
#pragma unroll 1
    for (int item = warp_index(); item < product.row_tiles.value * product.shares; item += warps) {
        int share = item / product.row_tiles, row_tile = item - share * product.row_tiles.value,
            first = share * product.share_steps;
        const uint2 *own_inputs[SAMPLE_TILES];
#pragma unroll
        for (int tile = 0; tile < SAMPLE_TILES; tile++)
            own_inputs[tile] = (const uint2 *)(memory + inputs) +
                               min(tile * 8 + lane / 4, space.samples - 1) * (input_row >> 2) + first * 4 +
                               lane % 4;
        float sums[SAMPLE_TILES][4] = {};
        multiply_tiles(sums, packed + (product.tiles + (row_tile * product.steps + first) * WARP + lane),
                       min(product.steps - first, product.share_steps), own_inputs);
        int first_sample = lane % 4 * 2, first_output = row_tile * 16 + tile_row(lane / 4);
        if (product.shares > 1) {
#pragma unroll
            for (int i = 0; i < SAMPLE_TILES * 4; i++)
                if (int sample = first_sample + i / 4 * 8 + i % 2; sample < space.samples)
                    partial_sums[(share * space.samples + sample) * rows + first_output + (i & 2)] =
                        sums[i / 4][i % 4];
        } else {
#pragma unroll
            for (int i = 0; i < SAMPLE_TILES * 4; i++)
                if (int sample = first_sample + i / 4 * 8 + i % 2;
                    (sample < space.samples) & (first_output + (i & 2) < product.outputs))
                    finish(sample, first_output + (i & 2), sums[i / 4][i % 4]);
        }
    }
    __syncthreads();
    if (product.shares == 1)
        return;
#pragma unroll 1
    for (int i = threadIdx.x; i < space.samples * rows; i += blockDim.x) {
        int sample = i / 16 / product.row_tiles, output = i - sample * rows;
        float sum = 0;
#pragma unroll 1
        for (int share = 0; share < product.shares; share++)
            sum += partial_sums[share * space.samples * rows + i];
        if (output < product.outputs)
            finish(sample, output, sum);
    }
    __syncthreads();
}

/* From the workspace's features to its hidden units, whose rows must be ended, and on to its scores. */
template <int SAMPLE_TILES>
static __device__ __forceinline__ void apply_dense_layers(const cnn_plan &plan, const workspace &space,
                                                          char *memory, const uint4 *packed) {
    apply_product<SAMPLE_TILES>(space, memory, packed, space.to_hidden, space.features, space.feature_row,
                                [&](int sample, int unit, float sum) {
                                    ((__half *)(memory + space.hidden))[sample * space.hidden_row + unit] =
                                        __float2half(cnn_activate(plan.shape.activation, sum));
                                });
    apply_product<SAMPLE_TILES>(space, memory, packed, space.to_scores, space.hidden, space.hidden_row,
                                [&](int sample, int c, float sum) {
                                    ((float *)(memory + space.scores))[sample * space.score_row + c] = sum;
                                });
}

/* The logarithm of the sum of the scores' exponentials, found by LANES adjacent lanes of a whole warp. */
template <int LANES> static __device__ __forceinline__ float log_total(const float *scores, int classes) {
    float largest = -INFINITY, total = 0;
#pragma unroll 1
    for (int c = threadIdx.x % LANES; c < classes; c += LANES)
        largest = fmaxf(largest, scores[c]);
    largest = lanes_max<LANES>(largest);
#pragma unroll 1
    for (int c = threadIdx.x % LANES; c < classes; c += LANES)
        total += exp_negative(scores[c] - largest);
    return largest + __logf(lanes_sum<LANES>(total));
}
