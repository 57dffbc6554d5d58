/* The Cube CNN's forward pass on the CPU, for a tile of samples. Arrays have a row per unit and a column per
 * sample, so that each layer is a matrix product and vectors run across samples whatever the network's shape.
 */
#pragma once
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"

enum { CNN_TILE = NARROW_COLUMNS };

struct cnn_tile {
    struct cnn_shape shape;
    struct cnn_layout layout;
    const float *weights;
    /* The thread's own. An input is band * 9 + spectrum, so that a filter's reach is contiguous. */
    float *by_sample; /* [CNN_TILE][inputs] */
    float *by_input;  /* [inputs][CNN_TILE] */
    float *pair;      /* [2][filters][CNN_TILE]: the two positions that are pooled */
    float *odd_won;   /* [features][CNN_TILE]: 1 where pooling took the second, else 0 */
    /* Rows of `stride`, as many as the next layer's stride: the values, a row of ones, then zeros. */
    float *features, *hidden;
    float *scores; /* [classes] rows */
    int stride;
};

/* Floats that cnn_tile_place needs. */
size_t cnn_tile_floats(const struct cnn_shape *shape);

/* Points the thread's own arrays into `memory`. */
void cnn_tile_place(struct cnn_tile *tile, float *memory);

void cnn_tile_load(struct cnn_tile *tile, int sample, const half_bits *const spectra[CONTEXT_SPECTRA]);

/* Once every sample is loaded. Leaves the scores less their largest, and for each sample the sum of their
 * exponentials. */
void cnn_tile_forward(struct cnn_tile *tile, float totals[CNN_TILE]);
