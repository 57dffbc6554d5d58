/* The Cube CNN's forward pass for one block's samples, shared by training and prediction.
 * A block's workspace is shared memory, or global memory for a network too large for that. */
#pragma once
#include "kernels/cuda/cnn_packed.cuh"

/* Byte offsets into a workspace, and the lengths of rows, each of which holds one sample. */
struct workspace {
    int samples;
    int spectra, filters, biases, four_offsets, features, hidden, scores, partial_sums;
    int feature_row, hidden_row, score_row;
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

/* `staged` of the samples have their spectra there at one time. Unless `keeps_spectra`, the dense layers
 * reuse that room. */
static inline workspace workspace_of(const cnn_plan &plan, int samples, int staged, int warps,
                                     bool keeps_spectra) {
    workspace space = {samples};
    space.feature_row = workspace_row(plan.layout.hidden.stride);
    space.hidden_row = workspace_row(plan.layout.output.stride);
    space.score_row = plan.shape.classes | 1;
    space.filters = workspace_take(&space, sizeof(uint4) * plan.filter_words);
    space.biases = workspace_take(&space, sizeof(float) * plan.filter_groups * FILTER_TILES * 4);
    space.four_offsets = workspace_take(&space, sizeof(int) * plan.filter_steps * 4);
    space.features = workspace_take(&space, sizeof(__half) * samples * space.feature_row);
    space.spectra = workspace_take(&space, sizeof(__half) * staged * CONTEXT_SPECTRA * plan.pitch);
    int with_spectra = space.bytes;
    space.bytes = keeps_spectra ? space.bytes : space.spectra;
    space.hidden = workspace_take(&space, sizeof(__half) * samples * space.hidden_row);
    space.scores = workspace_take(&space, sizeof(float) * samples * space.score_row);
    space.partial_sums = workspace_take(&space, sizeof(float) * warps * 16 * samples);
    space.bytes = GREATER(space.bytes, with_spectra);
    return space;
}

template <bool ON_CHIP> static __device__ __forceinline__ char *workspace_memory(char *global, int bytes) {
    extern __shared__ uint4 shared[];
    return ON_CHIP ? (char *)shared : global + ((int64_t)blockIdx.y * gridDim.x + blockIdx.x) * bytes;
}

/* Ends each sample's row of a layer's inputs with the 1 that the bias multiplies, then zeros. */
static __device__ __forceinline__ void end_rows(__half *rows, int row, int samples, const cnn_layer &layer) {
    for (int i = threadIdx.x; i < samples * 16; i += blockDim.x)
        if (layer.inputs + i % 16 < layer.stride)
            rows[i / 16 * row + layer.inputs + i % 16] = __float2half(i % 16 ? 0.F : 1.F);
}

/* What does not depend on the weights. */
static __device__ __forceinline__ void prepare_workspace(const cnn_plan &plan, const workspace &space,
                                                         char *memory) {
    for (int four = threadIdx.x; four < plan.filter_steps * 4; four += blockDim.x)
        ((int *)(memory + space.four_offsets))[four] =
            four < CONTEXT_SPECTRA * plan.fours ? four / plan.fours * plan.pitch + four % plan.fours * 4 : 0;
    end_rows((__half *)(memory + space.features), space.feature_row, space.samples, plan.layout.hidden);
}

/* Weights are read past the first-level cache, which may hold an earlier step's. */
static __device__ __forceinline__ void load_filters(const cnn_plan &plan, const workspace &space,
                                                    char *memory, const uint4 *packed, const float *weights) {
    const cnn_layer &layer = plan.layout.filters;
    for (int filter = blockDim.x - 1 - threadIdx.x; filter < layer.outputs; filter += blockDim.x)
        ((float *)(memory + space.biases))[filter] = __ldcg(weights + filter * layer.stride + layer.inputs);
#pragma unroll 4
    for (int i = threadIdx.x; i < plan.filter_words; i += blockDim.x)
        ((uint4 *)(memory + space.filters))[i] = __ldcg(packed + i);
}

/* Copies `count` spectra to the workspace, from where source(index) says. */
template <typename Source>
static __device__ __forceinline__ void stage_spectra(const cnn_plan &plan, const workspace &space,
                                                     char *memory, int count, Source source) {
    enum { AT_ONCE = 9 };
    int lane = threadIdx.x % WARP, warps = blockDim.x / WARP, words = plan.pitch / 8;
    for (int first = threadIdx.x / WARP; first < count; first += warps * AT_ONCE) {
        /* Lanes find the addresses side by side, and all loads are under way before the first store. */
        int own = first + lane * warps;
        uintptr_t address = lane < AT_ONCE && own < count ? (uintptr_t)source(own) : 0;
        for (int start = 0; start < words; start += WARP) {
            uint4 loaded[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const uint4 *spectrum = (const uint4 *)__shfl_sync(WHOLE_WARP, address, i);
                if (first + i * warps < count && start + lane < words)
                    loaded[i] = __ldg(spectrum + start + lane);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (first + i * warps < count && start + lane < words)
                    ((uint4 *)(memory + space.spectra))[(first + i * warps) * words + start + lane] =
                        loaded[i];
        }
    }
}

/* Convolves, pools and activates `samples` staged samples. A row of the product is a (sample, pooled place),
 * and a warp takes ROW_TILES tiles of them. Calls keep(sample, feature, value, odd position won). */
template <int ROW_TILES, typename Keep>
static __device__ __forceinline__ void convolve(const cnn_plan &plan, const workspace &space, char *memory,
                                                int samples, Keep keep) {
    int lane = threadIdx.x % WARP, pooled = plan.layout.pooled, rows = samples * pooled;
    int row_groups = DIVIDE_UP(rows, 16 * ROW_TILES);
    const __half *spectra = (const __half *)(memory + space.spectra);
    for (int item = threadIdx.x / WARP; item < row_groups * plan.filter_groups; item += blockDim.x / WARP) {
        int group = item / row_groups, first_row = item % row_groups * 16 * ROW_TILES + lane / 4;
        int sample[2 * ROW_TILES], start[2 * ROW_TILES];
#pragma unroll
        for (int i = 0; i < 2 * ROW_TILES; i++) {
            int row = min(first_row + 8 * i, rows - 1);
            sample[i] = __fdividef(row + 0.5F, pooled);
            start[i] = sample[i] * CONTEXT_SPECTRA * plan.pitch + (row - sample[i] * pooled) * 4;
        }
        float sums[ROW_TILES][FILTER_TILES][4] = {};
        const uint2 *filters =
            (const uint2 *)(memory + space.filters) + group * plan.filter_steps * FILTER_TILES * WARP + lane;
#pragma unroll 2
        for (int step = 0; step < plan.filter_steps; step++) {
            const __half *taps = spectra + ((const int *)(memory + space.four_offsets))[step * 4 + lane % 4];
            uint4 a[ROW_TILES];
#pragma unroll
            for (int i = 0; i < ROW_TILES; i++) {
                uint2 upper = *(const uint2 *)(taps + start[2 * i]),
                      lower = *(const uint2 *)(taps + start[2 * i + 1]);
                a[i] = make_uint4(upper.x, lower.x, upper.y, lower.y);
            }
#pragma unroll
            for (int tile = 0; tile < FILTER_TILES; tile++) {
                uint2 b = filters[(step * FILTER_TILES + tile) * WARP];
#pragma unroll
                for (int i = 0; i < ROW_TILES; i++)
                    multiply_add(sums[i][tile], a[i], b);
            }
        }
#pragma unroll
        for (int tile = 0; tile < FILTER_TILES; tile++) {
            int filter = (group * FILTER_TILES + tile) * 4 + lane % 4;
            float bias = ((const float *)(memory + space.biases))[min(filter, plan.shape.filters - 1)];
#pragma unroll
            for (int i = 0; i < 2 * ROW_TILES; i++) {
                int row = first_row + 8 * i, place = row - sample[i] * pooled;
                float even = sums[i / 2][tile][i % 2 * 2], odd = sums[i / 2][tile][i % 2 * 2 + 1];
                bool odd_won = odd > even && 2 * place + 1 < plan.layout.positions;
                float value = cnn_activate(plan.shape.activation, (odd_won ? odd : even) + bias);
                if (row < rows && filter < plan.shape.filters)
                    keep(sample[i], filter * pooled + place, value, odd_won);
            }
        }
    }
}

/* Multiplies packed tiles by each sample's row of `inputs`, for up to 8 * SAMPLE_TILES samples, and calls
 * finish(sample, output, sum) for each output below `outputs`. Where there are fewer row tiles than warps,
 * several warps share one. The whole block calls it, and it ends with a barrier. */
template <int SAMPLE_TILES, typename Finish>
static __device__ __forceinline__ void apply_tiles(const workspace &space, char *memory, const uint4 *tiles,
                                                   int outputs, int steps, const __half *inputs,
                                                   int input_row, Finish finish) {
    enum { AHEAD = 8 };
    int lane = threadIdx.x % WARP, warps = blockDim.x / WARP, row_tiles = DIVIDE_UP(outputs, 16);
    int shares = CLAMP(warps / row_tiles, 1, DIVIDE_UP(steps, AHEAD)), share_steps = DIVIDE_UP(steps, shares);
    float *partial_sums = (float *)(memory + space.partial_sums);
    for (int item = threadIdx.x / WARP; item < row_tiles * shares; item += warps) {
        int share = shares > 1 ? item / row_tiles : 0, row_tile = item - share * row_tiles;
        int end = min(steps, (share + 1) * share_steps);
        const uint4 *own = tiles + row_tile * steps * WARP + lane;
        float sums[SAMPLE_TILES][4] = {};
        uint4 ahead[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++)
            if (share * share_steps + i < end)
                ahead[i] = __ldcg(own + (share * share_steps + i) * WARP);
        for (int first = share * share_steps; first < end; first += AHEAD)
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                int step = first + i;
                if (step >= end)
                    break;
#pragma unroll
                for (int tile = 0; tile < SAMPLE_TILES; tile++) {
                    const __half *row = inputs + min(tile * 8 + lane / 4, space.samples - 1) * input_row;
                    multiply_add(sums[tile], ahead[i], *(const uint2 *)(row + step * 16 + lane % 4 * 4));
                }
                if (step + AHEAD < end)
                    ahead[i] = __ldcg(own + (step + AHEAD) * WARP);
            }
#pragma unroll
        for (int i = 0; i < SAMPLE_TILES * 4; i++) {
            int sample = i / 4 * 8 + lane % 4 * 2 + i % 2,
                output = row_tile * 16 + tile_row(lane / 4) + (i & 2);
            if (sample < space.samples && shares > 1)
                partial_sums[(share * space.samples + sample) * row_tiles * 16 + output] = sums[i / 4][i % 4];
            else if (sample < space.samples && output < outputs)
                finish(sample, output, sums[i / 4][i % 4]);
        }
    }
    __syncthreads();
    if (shares == 1)
        return;
    for (int i = threadIdx.x; i < space.samples * outputs; i += blockDim.x) {
        int sample = i / outputs, output = i % outputs;
        float sum = 0;
        for (int share = 0; share < shares; share++)
            sum += partial_sums[(share * space.samples + sample) * row_tiles * 16 + output];
        finish(sample, output, sum);
    }
    __syncthreads();
}

/* From the workspace's features to its hidden units and scores. */
template <int SAMPLE_TILES>
static __device__ __forceinline__ void apply_dense_layers(const cnn_plan &plan, const workspace &space,
                                                          char *memory, const uint4 *packed) {
    __half *hidden = (__half *)(memory + space.hidden);
    float *scores = (float *)(memory + space.scores);
    end_rows(hidden, space.hidden_row, space.samples, plan.layout.output);
    apply_tiles<SAMPLE_TILES>(
        space, memory, packed + plan.hidden.forward, plan.shape.hidden, plan.hidden.input_tiles,
        (const __half *)(memory + space.features), space.feature_row, [&](int sample, int unit, float sum) {
            hidden[sample * space.hidden_row + unit] = __float2half(cnn_activate(plan.shape.activation, sum));
        });
    apply_tiles<SAMPLE_TILES>(
        space, memory, packed + plan.output.forward, plan.shape.classes, plan.output.input_tiles, hidden,
        space.hidden_row, [&](int sample, int c, float sum) { scores[sample * space.score_row + c] = sum; });
}

/* The logarithm of the sum of the scores' exponentials, found by LANES adjacent lanes of a whole warp. */
template <int LANES> static __device__ __forceinline__ float log_total(const float *scores, int classes) {
    float largest = -INFINITY, total = 0;
    for (int c = threadIdx.x % LANES; c < classes; c += LANES)
        largest = fmaxf(largest, scores[c]);
    largest = lanes_max<LANES>(largest);
    for (int c = threadIdx.x % LANES; c < classes; c += LANES)
        total += exp_negative(scores[c] - largest);
    return largest + __logf(lanes_sum<LANES>(total));
}
