/* The Cube CNN's weights as halves, in tiles of 16 x 16 that are stored as the tensor cores take them, so
 * that a warp loads one in one instruction. A lane holds four consecutive inputs, 4 * member onwards, of two
 * rows.
 *
 * Filters: both pooled positions come from one product. A tile's rows are eight filters, then the same eight
 * shifted by two taps. Its inputs are each spectrum's taps, padded to whole fours.
 *
 * Dense layers: forward and transposed. Rows are permuted as the inputs are, so a lane's two are
 * tile_row(group) and the one two further. */
#pragma once
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { FILTER_TILES = 3, GROUP_FILTERS = 8 * FILTER_TILES }; /* that a warp multiplies at once */

/* A step is short enough for its divisions to count, so the host turns them into multiplications. */
struct divisor {
    int value;
    uint32_t reciprocal;
};

static inline divisor divisor_of(int value) {
    return {value, (uint32_t)(0x80000000U / value + 1)};
}

/* Exact while their product is below 2^31. */
static __device__ __forceinline__ int operator/(int dividend, const divisor &by) {
    return __umulhi(2 * dividend, by.reciprocal);
}

struct packed_layer {
    int output_tiles, input_tiles;
    int forward, transposed; /* offsets, in 16-byte words */
};

struct cnn_plan {
    cnn_shape shape;
    cnn_layout layout;
    int pitch;
    int fours;                       /* of taps, in one spectrum */
    int filter_steps, filter_groups; /* tiles along the taps; groups of GROUP_FILTERS */
    divisor place_tiles;             /* of eight pooled places, in one sample */
    packed_layer hidden, output;
    int filter_words, words; /* 16-byte words: of the filters, which come first, and in all */
};

cnn_plan cnn_plan_of(const cnn_shape &shape);

/* Scratch memory, [networks][plan.words], or NULL. */
uint4 *cnn_pack(stream *stream, const cnn_plan &plan, const float *weights, int networks);

static __device__ __forceinline__ int tile_row(int group) {
    return group / 2 * 4 + group % 2;
}

/* Which half of the packed filters holds weight `index`, for the even or the odd position; -1 for a bias,
 * which stays in float32, and for padding. */
static __device__ __forceinline__ int packed_filter_place(const cnn_plan &plan, int index, int odd) {
    unsigned filter = index / plan.layout.filters.stride, input = index % plan.layout.filters.stride;
    unsigned tap = input / CONTEXT_SPECTRA + 2 * odd, four = input % CONTEXT_SPECTRA * plan.fours + tap / 4;
    unsigned tile =
        (filter / GROUP_FILTERS * plan.filter_steps + four / 4) * FILTER_TILES + filter % GROUP_FILTERS / 8;
    unsigned lane = filter % 8 * 4 + four % 4;
    return input < plan.layout.filters.inputs
               ? (int)((tile * WARP + lane) * 8 + (tap & 2) * 2 + odd * 2 + tap % 2)
               : -1;
}

/* The dense tile that a warp owns when warps are numbered through the hidden layer, then the output layer. */
struct owned_tile {
    bool is_hidden;
    int output_tile, input_tile;
    int at[2];               /* this lane's two runs of four weights, or -1 below the last output */
    int forward, transposed; /* this lane's packed words */
};

static __host__ __device__ __forceinline__ int dense_tiles(const cnn_plan &plan) {
    return plan.hidden.output_tiles * plan.hidden.input_tiles +
           plan.output.output_tiles * plan.output.input_tiles;
}

static __device__ __forceinline__ owned_tile own_tile(const cnn_plan &plan, int index) {
    int lane = threadIdx.x % WARP, hidden_tiles = plan.hidden.output_tiles * plan.hidden.input_tiles;
    owned_tile tile;
    tile.is_hidden = index < hidden_tiles;
    packed_layer packed = tile.is_hidden ? plan.hidden : plan.output;
    cnn_layer layer = tile.is_hidden ? plan.layout.hidden : plan.layout.output;
    index -= tile.is_hidden ? 0 : hidden_tiles;
    tile.output_tile = index / packed.input_tiles;
    tile.input_tile = index % packed.input_tiles;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        int row = tile.output_tile * 16 + tile_row(lane / 4) + 2 * i;
        tile.at[i] = row < layer.outputs
                         ? layer.offset + row * layer.stride + tile.input_tile * 16 + lane % 4 * 4
                         : -1;
    }
    tile.forward = packed.forward + index * WARP + lane;
    tile.transposed =
        packed.transposed + (tile.input_tile * packed.output_tiles + tile.output_tile) * WARP + lane;
    return tile;
}

/* The whole warp stores its tile. */
static __device__ __forceinline__ void pack_tile(uint4 *packed, const owned_tile &tile, float4 upper,
                                                 float4 lower) {
    uint4 a = {pack_halves(upper.x, upper.y), pack_halves(lower.x, lower.y), pack_halves(upper.z, upper.w),
               pack_halves(lower.z, lower.w)};
    packed[tile.forward] = a;
    packed[tile.transposed] = make_uint4(transpose_halves(a.x), transpose_halves(a.z), transpose_halves(a.y),
                                         transpose_halves(a.w));
}
