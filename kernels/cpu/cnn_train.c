/* Training on the CPU. A step has two parallel parts: each tile of samples goes forward and back, then each
 * block of weights is updated. Neither split depends on the number of threads, so the result does not. */
#include "kernels/cpu/cnn_tile.h"

#include <cblas.h>
#include <omp.h>
#include <stdlib.h>

enum { BLOCK = 64 }; /* inputs of a layer that are updated together */

/* What a network's tiles leave for its update. Rows are `columns` long: a column per sample of the batch. */
struct exchange {
    float *features, *hidden, *hidden_errors, *output_errors;
    float *losses;
    float *filter_gradients; /* [tiles][filters][stride] */
};

struct training {
    const struct cnn_train *args;
    struct cnn_layout layout;
    int tiles, columns;
    size_t exchange_floats, thread_floats;
    float *exchanges;
};

static struct exchange exchange_of(const struct training *training, int network) {
    const struct cnn_layout *layout = &training->layout;
    size_t columns = training->columns;
    struct exchange exchange = {.features = training->exchanges + network * training->exchange_floats};
    exchange.hidden = exchange.features + columns * layout->hidden.stride;
    exchange.hidden_errors = exchange.hidden + columns * layout->output.stride;
    exchange.output_errors = exchange.hidden_errors + columns * layout->hidden.outputs;
    exchange.losses = exchange.output_errors + columns * layout->output.outputs;
    exchange.filter_gradients = exchange.losses + columns;
    return exchange;
}

/* Turns the scores into the loss's derivatives, which are 0 for the samples that only fill the last tile. */
static void score_errors(const struct cnn_train *args, const struct cnn_tile *tile, const float *totals,
                         const struct cnn_draw *draws, int count, float *losses) {
    for (int i = 0; i < CNN_TILE; i++) {
        losses[i] = logf(totals[i]);
        for (int c = 0; c < args->shape.classes; c++) {
            float *score = &tile->scores[c * tile->stride + i];
            float target =
                cnn_target(i < count && c == draws[i].label, args->rule.label_smoothing, args->shape.classes);
            losses[i] -= target * *score;
            *score = i < count ? (exp_negative(*score) / totals[i] - target) / (float)args->batch : 0;
        }
    }
}

/* The errors of a layer's inputs, before their activation, from those of its outputs. */
CPU_CLONES static void pass_back(const struct cnn_tile *tile, const struct cnn_layer *layer,
                                 const float *output_errors, const float *inputs, float *errors,
                                 size_t stride) {
    enum activation activation = tile->shape.activation;
    NARROW_PRODUCT(layer->inputs, CNN_TILE, layer->outputs, tile->weights + layer->offset, 1, layer->stride,
                   output_errors, tile->stride, errors, stride, false);
    for (size_t row = 0; row < (size_t)layer->inputs; row++)
#pragma omp simd
        for (int i = 0; i < CNN_TILE; i++)
            errors[row * stride + i] *= cnn_slope(activation, inputs[row * tile->stride + i]);
}

CPU_CLONES static void filter_gradients(const struct cnn_tile *tile, const float *errors, float *gradients) {
    const struct cnn_layer *layer = &tile->layout.filters;
    size_t filters = layer->outputs, pooled = tile->layout.pooled;

    for (int position = 0; position < tile->layout.positions; position++) {
        float is_odd = (float)(position % 2);
        for (size_t filter = 0; filter < filters; filter++) {
            size_t at = (filter * pooled + position / 2) * CNN_TILE;
#pragma omp simd
            for (int i = 0; i < CNN_TILE; i++)
                tile->pair[filter * CNN_TILE + i] = tile->odd_won[at + i] == is_odd ? errors[at + i] : 0;
        }
        /* Whole vectors run on past the taps, into columns that are set below. */
        NARROW_PRODUCT(layer->outputs, layer->stride, CNN_TILE, tile->pair, CNN_TILE, 1,
                       tile->by_sample + (size_t)position * 2 * CONTEXT_SPECTRA,
                       (size_t)tile->shape.bands * CONTEXT_SPECTRA, gradients, layer->stride, position > 0);
    }
    for (size_t filter = 0; filter < filters; filter++) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < pooled * CNN_TILE; i++)
            sum += errors[filter * pooled * CNN_TILE + i];
        for (int input = layer->inputs; input < layer->stride; input++)
            gradients[filter * layer->stride + input] = input == layer->inputs ? sum : 0;
    }
}

static void run_tile(const struct training *training, int step, int network, int index, float *memory) {
    const struct cnn_train *args = training->args;
    const struct cnn_layout *layout = &training->layout;
    struct exchange exchange = exchange_of(training, network);
    int first = index * CNN_TILE, count = LESSER(CNN_TILE, args->batch - first);
    const struct cnn_draw *draws = args->draws + ((size_t)network * args->steps + step) * args->batch + first;
    struct cnn_tile tile = {args->shape,
                            *layout,
                            args->weights + (size_t)network * layout->size,
                            .features = exchange.features + first,
                            .hidden = exchange.hidden + first,
                            .scores = exchange.output_errors + first,
                            .stride = training->columns};
    cnn_tile_place(&tile, memory);
    for (int i = 0; i < CNN_TILE; i++) {
        struct cnn_draw draw = draws[LESSER(i, count - 1)];
        const half_bits *spectra[CONTEXT_SPECTRA];
        for (int spectrum = 0; spectrum < CONTEXT_SPECTRA; spectrum++)
            spectra[spectrum] =
                args->samples + ((int64_t)draw.sample * CONTEXT_SPECTRA + cnn_turned(spectrum, draw.turn)) *
                                    spectra_pitch(args->shape.bands);
        cnn_tile_load(&tile, i, spectra);
    }
    float totals[CNN_TILE], *feature_errors = memory + cnn_tile_floats(&args->shape);
    cnn_tile_forward(&tile, totals);
    score_errors(args, &tile, totals, draws, count, exchange.losses + first);
    pass_back(&tile, &layout->output, tile.scores, tile.hidden, exchange.hidden_errors + first, tile.stride);
    pass_back(&tile, &layout->hidden, exchange.hidden_errors + first, tile.features, feature_errors,
              CNN_TILE);
    filter_gradients(&tile, feature_errors,
                     exchange.filter_gradients + (size_t)index * layout->hidden.offset);
}

/* Updates `count` consecutive weights, from place `at` among all networks' weights. */
CPU_CLONES static void descend(const struct cnn_train *args, struct cnn_step step, float rate, size_t at,
                               const float *gradients, int count) {
    float *weights = args->weights + at, *first = args->first_moments + at,
          *second = args->second_moments + at;
    /* A loop for each optimizer, as a constant, so that each vectorises. */
#define DESCEND(chosen)                                                                \
    if (step.optimizer == (chosen)) {                                                  \
        step.optimizer = (chosen);                                                     \
        _Pragma("omp simd") for (int i = 0; i < count; i++) weights[i] =               \
            cnn_descend(&step, rate, weights[i], gradients[i], &first[i], &second[i]); \
    }
    DESCEND(OPTIMIZER_ADAMW)
    DESCEND(OPTIMIZER_SGD)
#undef DESCEND
}

static int blocks_of(const struct cnn_layer *layer) {
    return DIVIDE_UP(layer->stride, BLOCK);
}

/* Blocks are those of the hidden layer, then those of the output layer, then one for the filters. */
static void update_block(const struct training *training, int step, int network, int block,
                         float *gradients) {
    const struct cnn_train *args = training->args;
    const struct cnn_layout *layout = &training->layout;
    struct exchange exchange = exchange_of(training, network);
    struct cnn_step shared = cnn_step_at(&args->rule, args->steps_before + step);
    size_t turn = (size_t)step * args->networks + network, base = (size_t)network * layout->size;
    if (block == blocks_of(&layout->hidden) + blocks_of(&layout->output)) {
        int count = layout->hidden.offset;
        for (size_t tile = 1; tile < (size_t)training->tiles; tile++)
            cblas_saxpy(count, 1, exchange.filter_gradients + tile * count, 1, exchange.filter_gradients, 1);
        descend(args, shared, args->rates[turn], base, exchange.filter_gradients, count);
        args->losses[turn] = 0;
        for (int i = 0; i < args->batch; i++)
            args->losses[turn] += exchange.losses[i] / (float)args->batch;
        return;
    }
    bool is_hidden = block < blocks_of(&layout->hidden);
    const struct cnn_layer *layer = is_hidden ? &layout->hidden : &layout->output;
    int first = (is_hidden ? block : block - blocks_of(&layout->hidden)) * BLOCK;
    int count = LESSER(BLOCK, layer->stride - first), columns = training->columns;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, layer->outputs, count, columns, 1,
                is_hidden ? exchange.hidden_errors : exchange.output_errors, columns,
                (is_hidden ? exchange.features : exchange.hidden) + (size_t)first * columns, columns, 0,
                gradients, BLOCK);
    for (size_t row = 0; row < (size_t)layer->outputs; row++)
        descend(args, shared, args->rates[turn], base + layer->offset + row * layer->stride + first,
                gradients + row * BLOCK, count);
}

static void run_steps(const struct training *training, float *memory) {
    const struct cnn_train *args = training->args;
    int blocks = blocks_of(&training->layout.hidden) + blocks_of(&training->layout.output) + 1;
    for (int step = 0; step < args->steps; step++) {
#pragma omp for collapse(2) schedule(dynamic)
        for (int network = 0; network < args->networks; network++)
            for (int tile = 0; tile < training->tiles; tile++)
                run_tile(training, step, network, tile, memory);
#pragma omp for collapse(2) schedule(dynamic)
        for (int network = 0; network < args->networks; network++)
            for (int block = 0; block < blocks; block++)
                update_block(training, step, network, block, memory);
    }
}

void cpu_cnn_train(struct stream *stream, const struct cnn_train *args) {
    struct cnn_layout layout = cnn_layout_of(&args->shape);
    struct training training = {args, layout, .tiles = DIVIDE_UP(args->batch, CNN_TILE)};
    training.columns = training.tiles * CNN_TILE;
    size_t rows = (size_t)layout.hidden.stride + layout.output.stride + layout.hidden.outputs +
                  layout.output.outputs + 1;
    training.exchange_floats = rows * training.columns + (size_t)training.tiles * layout.hidden.offset;
    training.thread_floats = cnn_tile_floats(&args->shape) + (size_t)layout.hidden.inputs * CNN_TILE +
                             (size_t)BLOCK * GREATER(args->shape.hidden, args->shape.classes);
    int threads = LESSER(omp_get_max_threads(), args->networks * training.tiles);
    size_t exchanges = args->networks * training.exchange_floats;
    training.exchanges = cpu_scratch(stream, sizeof(float) * (exchanges + threads * training.thread_floats));
    if (!training.exchanges)
        return;
#pragma omp parallel num_threads(threads)
    run_steps(&training, training.exchanges + exchanges + omp_get_thread_num() * training.thread_floats);
    free(training.exchanges);
}
