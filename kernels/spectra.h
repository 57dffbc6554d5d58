/* Standardised spectra of a scene, and the nine spectra that describe a pixel to the Cube CNN.
 * A spectrum is `pitch` halves: its bands, then zeros. */
#pragma once
#include "base/fill.h"
#include "kernels/arithmetic.h"

#include <stdbool.h>

enum {
    SPECTRA_MAX_BANDS = 4096,
    SPECTRA_LIMIT = 64, /* standardised values are clipped to this many deviations */
    SPECTRA_FIXED_ONE = 1 << 14,
    CONTEXT_SPECTRA = 9,
    CONTEXT_CENTRE = 4, /* among the 3x3 */
    CONTEXT_MAX_RADIUS = 15,
};

/* The convolution reads up to five values past the last band, and rows are whole 16-byte words. */
EVERYWHERE int spectra_pitch(int bands) {
    return ROUND_UP(bands + 5, 8);
}

/* The latest `capacity` rows of a scene; row y lies at y % capacity. */
struct window {
    int width, height, capacity;
    int bands, pitch;
    half_bits *spectra; /* [capacity][width][pitch] */
    uint8_t *valid;     /* [capacity][width] */
    /* NULL, or [capacity][width][pitch]: each column's valid spectra summed from the top row, in fixed point,
     * with the number of them in place of the first zero. They may wrap, as only differences are used.
     * Integers make the means exact, however the scene is cut into strips. */
    uint32_t *sums;
};

EVERYWHERE int64_t window_place(const struct window *window, int x, int y) {
    return (int64_t)(y % window->capacity) * window->width + x;
}

/* A band of the spectra: (sample of band `source` - centre) * scale. */
struct band_scaling {
    double nodata; /* as in struct band_coding */
    float centre, scale;
    int source;
};

/* Clears *valid for no-data. */
EVERYWHERE half_bits spectra_value(double sample, const struct band_scaling *scaling, bool *valid) {
    float narrow = (float)sample, value = (narrow - scaling->centre) * scaling->scale;
    *valid = (sample != scaling->nodata) & (fabsf(narrow) <= 0x1.fffffep127F);
    return half_from_float(*valid ? clamp_float(value, -SPECTRA_LIMIT, SPECTRA_LIMIT) : 0);
}

/* Fills the window's `spectra` and `valid` from a strip. A pixel is valid when all the bands used are, and
 * it is not fill. */
struct spectra_standardise {
    struct window window;
    struct strip strip;
    int first_row;
    const struct band_scaling *scaling; /* [window.bands] */
};

/* Of the pixel whose samples begin at `start`. As a rule its first band settles it. */
EVERYWHERE bool spectra_is_fill(const struct spectra_standardise *args, int64_t start) {
    int64_t stride = strip_strides(&args->strip).band;
    for (int band = 0; band < args->window.bands; band++) {
        const struct band_scaling *own = &args->scaling[band];
        if (!sample_may_be_fill(sample_at(args->strip.data, args->strip.type, start + own->source * stride),
                                own->nodata, args->window.bands))
            return false;
    }
    return true;
}

/* What a valid pixel adds to a column's sums. */
EVERYWHERE uint32_t spectra_addend(half_bits value, bool is_count) {
    return is_count ? 1 : (uint32_t)(int32_t)(half_to_float(value) * SPECTRA_FIXED_ONE);
}

/* Extends the window's `sums` over new rows. */
struct spectra_accumulate {
    struct window window;
    int first_row, rows;
};

enum { GUIDE_COMPONENTS = 6 };

/* guide[k][place] = basis[k] . spectrum, for each pixel of the rows. */
struct spectra_project {
    struct window window;
    int first_row, rows;
    const float *basis; /* [GUIDE_COMPONENTS][pitch] */
    float *guide;       /* [GUIDE_COMPONENTS][capacity * width] */
};

enum context {
    CONTEXT_3X3,   /* the pixel and its neighbours, row by row */
    CONTEXT_RINGS, /* the means of the valid pixels in nine centred squares, clipped at the edges */
};

struct position {
    int x, y;
};

/* Pixels of a window: a list, or where that is NULL, consecutive pixels in reading order from `first`. */
struct pixels {
    const struct position *list;
    struct position first;
    int count;
};

EVERYWHERE struct position pixels_at(const struct pixels *pixels, const struct window *window, int index) {
    if (pixels->list)
        return pixels->list[index];
    int along = pixels->first.x + index;
    struct position position = {along % window->width, pixels->first.y + along / window->width};
    return position;
}

EVERYWHERE int mirror_index(int index, int size) {
    return index >= 0 && index < size ? index : size == 1 ? 0 : index < 0 ? 1 : size - 2;
}

/* Neighbour 0 to 8, mirrored at the edges. The pixel itself stands in for one that is no-data. */
EVERYWHERE struct position context_neighbour(const struct window *window, struct position at, int neighbour) {
    struct position other = {mirror_index(at.x + neighbour % 3 - 1, window->width),
                             mirror_index(at.y + neighbour / 3 - 1, window->height)};
    return window->valid[window_place(window, other.x, other.y)] ? other : at;
}

/* 0, 1, 2, 3, 4, 6, 8, 11 and 15 */
EVERYWHERE int context_radius(int ring) {
    return (int)(0xfb8643210ULL >> (4 * ring)) & 15;
}

/* The running sum of some bands over a square that moves from pixel to pixel. */
struct square {
    int radius, first_band;
    struct position at;
    int64_t above, bottom; /* places of the rows of sums whose difference it is; -1 above the scene */
    bool placed;
    uint32_t count;
};

EVERYWHERE void square_add_sums(struct square *square, const struct window *window, const uint32_t *sums,
                                uint32_t sign, uint32_t *__restrict sum, int bands) {
    const uint32_t *own = (const uint32_t *)__builtin_assume_aligned(sums + square->first_band, 16);
    for (int band = 0; band < bands; band++)
        sum[band] += sign * own[band];
    square->count += sign * sums[window->bands];
}

EVERYWHERE void square_add_column(struct square *square, const struct window *window, int x, uint32_t sign,
                                  uint32_t *__restrict sum, int bands) {
    if (x < 0 || x >= window->width)
        return;
    square_add_sums(square, window, window->sums + (square->bottom + x) * window->pitch, sign, sum, bands);
    if (square->above >= 0)
        square_add_sums(square, window, window->sums + (square->above + x) * window->pitch, -sign, sum,
                        bands);
}

/* Moves the square, in one step if the pixel is the next in its row, and writes the means of `bands` bands.
 */
EVERYWHERE void square_mean(struct square *square, const struct window *window, struct position at,
                            uint32_t *__restrict sum, int bands, half_bits *__restrict mean) {
    int radius = square->radius;
    if (square->placed && at.y == square->at.y && at.x == square->at.x + 1) {
        square_add_column(square, window, at.x + radius, 1, sum, bands);
        square_add_column(square, window, at.x - radius - 1, -1U, sum, bands);
    } else {
        int top = at.y - radius, bottom = LESSER(at.y + radius, window->height - 1);
        square->above = top > 0 ? window_place(window, 0, top - 1) : -1;
        square->bottom = window_place(window, 0, bottom);
        square->placed = true;
        square->count = 0;
        for (int band = 0; band < bands; band++)
            sum[band] = 0;
        for (int x = at.x - radius; x <= at.x + radius; x++)
            square_add_column(square, window, x, 1, sum, bands);
    }
    square->at = at;
    float scale = square->count ? 1.F / SPECTRA_FIXED_ONE / (float)square->count : 0;
    for (int band = 0; band < bands; band++)
        mean[band] = half_from_float(
            square->first_band + band < window->bands ? (float)(int32_t)sum[band] * scale : 0);
}

/* Writes each pixel's nine spectra. */
struct spectra_gather {
    struct window window;
    struct pixels pixels;
    enum context context;
    half_bits *samples; /* [pixels.count][CONTEXT_SPECTRA][pitch] */
    int shift;          /* centres the rings on neighbour CONTEXT_CENTRE + shift */
};

/* Some bands of one of a pixel's nine spectra. `square` and `sum` carry over from the pixel before. */
EVERYWHERE void gather_bands(const struct spectra_gather *args, struct position at, int spectrum,
                             struct square *square, uint32_t *__restrict sum, int bands,
                             half_bits *__restrict out) {
    const struct window *window = &args->window;
    if (args->context == CONTEXT_RINGS) {
        square_mean(square, window,
                    args->shift ? context_neighbour(window, at, CONTEXT_CENTRE + args->shift) : at, sum,
                    bands, out);
        return;
    }
    at = context_neighbour(window, at, spectrum);
    const half_bits *own =
        window->spectra + window_place(window, at.x, at.y) * window->pitch + square->first_band;
    for (int band = 0; band < bands; band++)
        out[band] = own[band];
}
