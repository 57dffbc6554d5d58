/* The Cube CNN's weights as halves, stored as the tensor cores take them, so that a warp loads an operand
 * in one instruction.
 *
 * Filters: both pooled positions come from one product. Its columns are (filter, even or odd position), and
 * its places are each spectrum's taps, in fours, with the odd position's weights shifted by two taps.
 *
 * Dense layers: tiles of 16 x 16, forward and transposed. Within a tile, rows and places are permuted alike,
 * so that a lane holds four consecutive inputs, 4 member onwards, of rows tile_row(group) and two further. */
#pragma once
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { FILTER_TILES = 5 }; /* column tiles, of four filters each, that a warp multiplies at once */

struct packed_layer {
    int output_tiles, input_tiles;
    int forward, transposed; /* offsets, in 16-byte words */
};

struct cnn_plan {
    cnn_shape shape;
    cnn_layout layout;
    int pitch;
    int fours;                       /* of taps, in one spectrum */
    int filter_steps, filter_groups; /* products along the taps; groups of FILTER_TILES */
    packed_layer hidden, output;
    int filter_words, words; /* 16-byte words: of the filters, which come first, and in all */
};

cnn_plan cnn_plan_of(const cnn_shape &shape);

/* Scratch memory, [networks][plan.words], or NULL. */
uint4 *cnn_pack(stream *stream, const cnn_plan &plan, const float *weights, int networks);

static __device__ __forceinline__ int tile_row(int group) {
    return group / 2 * 4 + group % 2;
}

/* The whole warp stores a tile. */
static __device__ __forceinline__ void pack_tile(uint4 *packed, const packed_layer &layer, int output_tile,
                                                 int input_tile, float4 upper, float4 lower) {
    int lane = threadIdx.x % WARP;
    uint4 a = {pack_halves(upper.x, upper.y), pack_halves(lower.x, lower.y), pack_halves(upper.z, upper.w),
               pack_halves(lower.z, lower.w)};
    packed[layer.forward + (output_tile * layer.input_tiles + input_tile) * WARP + lane] = a;
    packed[layer.transposed + (input_tile * layer.output_tiles + output_tile) * WARP + lane] = make_uint4(
        transpose_halves(a.x), transpose_halves(a.z), transpose_halves(a.y), transpose_halves(a.w));
}

/* Stores weight `index` of the filter layer, in both its places. Biases stay in float32. */
static __device__ __forceinline__ void pack_filter_weight(uint4 *packed, const cnn_plan &plan, int index,
                                                          float weight) {
    int filter = index / plan.layout.filters.stride, input = index % plan.layout.filters.stride;
    if (input >= plan.layout.filters.inputs)
        return;
    for (int odd = 0; odd < 2; odd++) {
        int tap = input / CONTEXT_SPECTRA + 2 * odd, four = input % CONTEXT_SPECTRA * plan.fours + tap / 4;
        int tile = filter / 4, lane = (filter % 4 * 2 + odd) * 4 + four % 4;
        int operand =
            (tile / FILTER_TILES * plan.filter_steps + four / 4) * FILTER_TILES + tile % FILTER_TILES;
        ((__half *)packed)[(operand * WARP + lane) * 4 + tap % 4] = __float2half(weight);
    }
}

/* The dense tile that a warp owns when warps are numbered through the hidden layer, then the output layer. */
struct owned_tile {
    bool is_hidden;
    packed_layer packed;
    int output_tile, input_tile;
    int at[2]; /* this lane's two runs of four weights, or -1 below the last output */
};

static __host__ __device__ __forceinline__ int dense_tiles(const cnn_plan &plan) {
    return plan.hidden.output_tiles * plan.hidden.input_tiles +
           plan.output.output_tiles * plan.output.input_tiles;
}

static __device__ __forceinline__ owned_tile own_tile(const cnn_plan &plan, int index) {
    int lane = threadIdx.x % WARP, hidden_tiles = plan.hidden.output_tiles * plan.hidden.input_tiles;
    owned_tile tile;
    tile.is_hidden = index < hidden_tiles;
    tile.packed = tile.is_hidden ? plan.hidden : plan.output;
    cnn_layer layer = tile.is_hidden ? plan.layout.hidden : plan.layout.output;
    index -= tile.is_hidden ? 0 : hidden_tiles;
    tile.output_tile = index / tile.packed.input_tiles;
    tile.input_tile = index % tile.packed.input_tiles;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        int row = tile.output_tile * 16 + tile_row(lane / 4) + 2 * i;
        tile.at[i] = row < layer.outputs
                         ? layer.offset + row * layer.stride + tile.input_tile * 16 + lane % 4 * 4
                         : -1;
    }
    return tile;
}
