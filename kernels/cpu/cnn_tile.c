#include "kernels/cpu/cnn_tile.h"

#include <cblas.h>

size_t cnn_tile_floats(const struct cnn_shape *shape) {
    size_t inputs = (size_t)shape->bands * CONTEXT_SPECTRA;
    return CNN_TILE * (2 * inputs + 2 * (size_t)shape->filters + cnn_layout_of(shape).hidden.inputs);
}

void cnn_tile_place(struct cnn_tile *tile, float *memory) {
    size_t inputs = (size_t)tile->shape.bands * CONTEXT_SPECTRA;
    tile->by_sample = memory;
    tile->by_input = tile->by_sample + CNN_TILE * inputs;
    tile->pair = tile->by_input + CNN_TILE * inputs;
    tile->odd_won = tile->pair + (size_t)2 * CNN_TILE * tile->shape.filters;
}

CPU_CLONES static void interleave(float *restrict out, const half_bits *const spectra[CONTEXT_SPECTRA],
                                  int bands) {
    float wide[SPECTRA_MAX_BANDS];
    for (int spectrum = 0; spectrum < CONTEXT_SPECTRA; spectrum++) {
        for (int band = 0; band < bands; band++)
            wide[band] = half_to_float(spectra[spectrum][band]);
        for (int band = 0; band < bands; band++)
            out[band * CONTEXT_SPECTRA + spectrum] = wide[band];
    }
}

void cnn_tile_load(struct cnn_tile *tile, int sample, const half_bits *const spectra[CONTEXT_SPECTRA]) {
    interleave(tile->by_sample + (size_t)sample * tile->shape.bands * CONTEXT_SPECTRA, spectra,
               tile->shape.bands);
}

CPU_CLONES static void pool(const struct cnn_tile *tile, int place, bool has_odd) {
    const struct cnn_layer *layer = &tile->layout.filters;
    enum activation activation = tile->shape.activation;
    for (size_t filter = 0; filter < (size_t)layer->outputs; filter++) {
        const float *even = tile->pair + filter * CNN_TILE;
        const float *odd = has_odd ? even + (size_t)layer->outputs * CNN_TILE : even;
        float bias = tile->weights[filter * layer->stride + layer->inputs];
        size_t feature = filter * tile->layout.pooled + place;
        float *out = tile->features + feature * tile->stride, *odd_won = tile->odd_won + feature * CNN_TILE;
#pragma omp simd
        for (int i = 0; i < CNN_TILE; i++) {
            odd_won[i] = odd[i] > even[i] ? 1.F : 0.F;
            out[i] = cnn_activate(activation, GREATER(odd[i], even[i]) + bias);
        }
    }
}

static void convolve(const struct cnn_tile *tile) {
    const struct cnn_layer *layer = &tile->layout.filters;
    for (int position = 0; position < tile->layout.positions; position++) {
        NARROW_PRODUCT(layer->outputs, CNN_TILE, layer->inputs, tile->weights, layer->stride, 1,
                       tile->by_input + (size_t)position * 2 * CONTEXT_SPECTRA * CNN_TILE, CNN_TILE,
                       tile->pair + (size_t)(position % 2) * layer->outputs * CNN_TILE, CNN_TILE, false);
        if (position % 2 || position == tile->layout.positions - 1)
            pool(tile, position / 2, position % 2);
    }
}

static void apply_layer(const struct cnn_tile *tile, const struct cnn_layer *layer, float *in, float *out) {
    for (size_t row = layer->inputs; row < (size_t)layer->stride; row++)
        for (int i = 0; i < CNN_TILE; i++)
            in[row * tile->stride + i] = row == (size_t)layer->inputs ? 1.F : 0.F;
    NARROW_PRODUCT(layer->outputs, CNN_TILE, layer->inputs + 1, tile->weights + layer->offset, layer->stride,
                   1, in, tile->stride, out, tile->stride, false);
}

CPU_CLONES static void activate_hidden(const struct cnn_tile *tile) {
    enum activation activation = tile->shape.activation;
    for (size_t unit = 0; unit < (size_t)tile->shape.hidden; unit++) {
        float *row = tile->hidden + unit * tile->stride;
#pragma omp simd
        for (int i = 0; i < CNN_TILE; i++)
            row[i] = cnn_activate(activation, row[i]);
    }
}

CPU_CLONES static void normalise_scores(const struct cnn_tile *tile, float *restrict totals) {
    float largest[CNN_TILE];
    size_t classes = tile->shape.classes, stride = tile->stride;
    float *scores = tile->scores;
    memcpy(largest, scores, sizeof largest);
    memset(totals, 0, sizeof largest);
    for (size_t c = 1; c < classes; c++)
        for (int i = 0; i < CNN_TILE; i++)
            largest[i] = GREATER(scores[c * stride + i], largest[i]);
    for (size_t c = 0; c < classes; c++)
#pragma omp simd
        for (int i = 0; i < CNN_TILE; i++) {
            scores[c * stride + i] -= largest[i];
            totals[i] += exp_negative(scores[c * stride + i]);
        }
}

void cnn_tile_forward(struct cnn_tile *tile, float totals[CNN_TILE]) {
    int inputs = tile->shape.bands * CONTEXT_SPECTRA;
    cblas_somatcopy(CblasRowMajor, CblasTrans, CNN_TILE, inputs, 1, tile->by_sample, inputs, tile->by_input,
                    CNN_TILE);
    convolve(tile);
    apply_layer(tile, &tile->layout.hidden, tile->features, tile->hidden);
    activate_hidden(tile);
    apply_layer(tile, &tile->layout.output, tile->hidden, tile->scores);
    normalise_scores(tile, totals);
}
