#include "kernels/cpu/cnn_tile.h"

#include <stdlib.h>

static void predict_tile(const struct cnn_predict *args, struct cnn_tile *tile, int first) {
    int count = LESSER(CNN_TILE, args->pixels.count - first);
    for (int i = 0; i < CNN_TILE; i++) {
        const half_bits *spectra[CONTEXT_SPECTRA];
        for (int spectrum = 0; spectrum < CONTEXT_SPECTRA; spectrum++)
            spectra[spectrum] =
                cnn_spectra(args) + (size_t)cnn_input(args, first + LESSER(i, count - 1), spectrum) *
                                        spectra_pitch(args->shape.bands);
        cnn_tile_load(tile, i, spectra);
    }
    float totals[CNN_TILE];
    cnn_tile_forward(tile, totals);
    for (int c = 0; c < args->shape.classes; c++)
        for (int i = 0; i < count; i++)
            args->probabilities[c * args->class_stride + first + i] =
                exp_negative(tile->scores[c * CNN_TILE + i]) / totals[i];
}

void cpu_cnn_predict(struct stream *stream, const struct cnn_predict *args) {
#pragma omp parallel
    {
        struct cnn_tile tile = {args->shape, cnn_layout_of(&args->shape), args->weights, .stride = CNN_TILE};
        size_t features = (size_t)tile.layout.hidden.stride * CNN_TILE,
               hidden = (size_t)tile.layout.output.stride * CNN_TILE;
        size_t scores = (size_t)args->shape.classes * CNN_TILE;
        float *memory =
            cpu_scratch(stream, sizeof(float) * (features + hidden + scores + cnn_tile_floats(&args->shape)));
        if (memory) {
            tile.features = memory;
            tile.hidden = tile.features + features;
            tile.scores = tile.hidden + hidden;
            cnn_tile_place(&tile, tile.scores + scores);
        }
#pragma omp for schedule(dynamic)
        for (int first = 0; first < args->pixels.count; first += CNN_TILE)
            if (memory)
                predict_tile(args, &tile, first);
        free(memory);
    }
}
