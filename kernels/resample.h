/* Moves rows of a raster onto another grid, through a window of the source's rows. */
#pragma once
#include "kernels/planes.h"

/* The bands of a pixel that one lane takes. They share the work on the filter's weights, and fill a CPU's
 * vectors. */
#ifdef __CUDACC__
enum { RESAMPLE_BANDS = 8 };
#else
enum { RESAMPLE_BANDS = 32 };
#endif
enum {
    RESAMPLE_FEW_BANDS = 8,
    RESAMPLE_SLACK = 32 /* samples that may be read, and ignored, after the window */
};

/* Some bands of the rows that have lately passed, interleaved by pixel. */
struct row_window {
    void *samples;
    int width, height, bands; /* the height is the whole source's */
    int row_mask;             /* row y is kept at y & row_mask */
};

EVERYWHERE int64_t row_window_place(const struct row_window *window, int x, int y) {
    return ((int64_t)(y & window->row_mask) * window->width + x) * window->bands;
}

/* An item is some bands of a run of pixels. */
struct band_run {
    struct warp_run pixels;
    int first, count;
};

EVERYWHERE int64_t band_runs(int64_t width, int64_t rows, int bands) {
    return warp_runs(width, rows) * DIVIDE_UP(bands, RESAMPLE_BANDS);
}

EVERYWHERE struct band_run band_run_of(int64_t item, int width, int bands) {
    int groups = DIVIDE_UP(bands, RESAMPLE_BANDS), first = (int)(item % groups) * RESAMPLE_BANDS;
    struct band_run run = {warp_run_of(item / groups, width), first,
                           LESSER(bands - first, (int)RESAMPLE_BANDS)};
    return run;
}

/* Puts some bands of a strip into the window: as float32 values, or else verbatim, in the strip's own type.
 */
struct window_load {
    struct strip strip;
    const struct band_coding *coding; /* for every band of the strip; NULL to copy verbatim */
    int first_band, first_row;
    struct row_window window;
};

EVERYWHERE void sample_copy(void *to, int64_t to_index, const void *from, int64_t from_index, int size) {
    if (size == 1)
        ((uint8_t *)to)[to_index] = ((const uint8_t *)from)[from_index];
    else if (size == 2)
        ((uint16_t *)to)[to_index] = ((const uint16_t *)from)[from_index];
    else if (size == 4)
        ((uint32_t *)to)[to_index] = ((const uint32_t *)from)[from_index];
    else
        ((uint64_t *)to)[to_index] = ((const uint64_t *)from)[from_index];
}

EVERYWHERE int64_t window_load_items(const struct window_load *args) {
    return band_runs(args->strip.width, args->strip.rows, args->window.bands);
}

EVERYWHERE void window_load_run(const struct window_load *args, struct band_run run, enum sample_type type) {
    struct strides strides = strip_strides(&args->strip);
    int band = args->first_band + run.first;
    double scales[RESAMPLE_BANDS], offsets[RESAMPLE_BANDS], nodata[RESAMPLE_BANDS];
    UNROLLED for (int k = 0; k < RESAMPLE_BANDS; k++) if (args->coding && k < run.count) {
        struct band_coding coding = args->coding[band + k];
        scales[k] = coding.scale, offsets[k] = coding.offset, nodata[k] = coding.nodata;
    }
    EACH_LANE(i) {
        int x = run.pixels.column + LANE_NUMBER(i);
        if (x >= args->strip.width)
            continue;
        int64_t from = x * strides.x + run.pixels.row * strides.y + band * strides.band;
        int64_t to = row_window_place(&args->window, x, args->first_row + run.pixels.row) + run.first;
        for (int k = 0; !args->coding && k < run.count; k++)
            sample_copy(args->window.samples, to + k, args->strip.data, from + k * strides.band,
                        sample_size(type));
        for (int k = 0, count = args->coding ? run.count : 0; k < count; k++) {
            double sample = sample_at(args->strip.data, type, from + k * strides.band);
            float value = (float)(sample * scales[k] + offsets[k]);
            ((float *)args->window.samples)[to + k] = sample_is_valid(sample, nodata[k]) ? value : NAN;
        }
    }
}

EVERYWHERE void window_load_item(const struct window_load *args, int64_t item) {
    struct band_run run = band_run_of(item, (int)args->strip.width, args->window.bands);
#define X(identifier, c_type, name)       \
    if (args->strip.type == (identifier)) \
        window_load_run(args, run, identifier);
    SAMPLE_TYPES(X)
#undef X
}

/* From a position of the output to one of the source: `map` with its bend, then `onward`. */
struct route {
    struct affine map;
    struct bend bend;
    struct affine onward;
};

EVERYWHERE struct point route_apply(const struct route *route, double x, double y) {
    struct point middle = bend_apply(&route->bend, &route->map, x, y);
    return affine_apply(&route->onward, middle.x, middle.y);
}

struct resample {
    struct row_window window;
    struct route route;
    struct filter filter;
    int verbatim_size; /* of a sample that is copied from the nearest pixel; 0 for float32 values */
    uint64_t outside;  /* the bytes of such a sample where the source does not reach */
    int width, first_row, rows;
    void *out; /* [window.bands][rows][width] */
};

EVERYWHERE int64_t resample_items(const struct resample *args) {
    return band_runs(args->width, args->rows, args->window.bands);
}

/* Interpolates `bands`, a constant, from `first` on. Those past the window's last are
 * to be ignored. */
EVERYWHERE void resample_bands(const struct resample *args, struct point at, int first, int bands,
                               float out[RESAMPLE_BANDS]) {
    const struct row_window *window = &args->window;
    const float *samples = (const float *)window->samples + first;
    int column = (int)at.x, row = (int)at.y;
    struct footprint around = footprint_at(args->filter, window->width, window->height, at);
    float sums[RESAMPLE_BANDS] = {0}, totals[RESAMPLE_BANDS] = {0}, across[4];
    for (int dx = around.left; around.kind != INTERPOLATION_NEAREST && dx <= around.right; dx += 4) {
        footprint_across(&around, dx, across);
        for (int dy = around.top; dy <= around.bottom; dy++) {
            float down = footprint_down(&around, dy);
            const float *values = samples + row_window_place(window, column + dx, row + dy);
            UNROLLED for (int i = 0; i < 4; i++, values += window->bands) if (across[i] * down != 0) {
#ifndef __CUDACC__
                for (int ahead = bands; bands > RESAMPLE_FEW_BANDS && ahead < 2 * bands;
                     ahead += 16) /* the next item's */
                    __builtin_prefetch(values + ahead + 15, 0, 2);
#endif
                VECTORISED for (int k = 0; k < bands; k++) {
                    float value = values[k], weight = across[i] * down;
                    sums[k] += weight * (value == value ? value : 0);
                    totals[k] += value == value ? weight : 0;
                }
            }
        }
    }
    samples += row_window_place(window, column, row);
    VECTORISED for (int k = 0; k < bands; k++) out[k] =
        footprint_result(&around, samples[k], sums[k], totals[k]);
}

EVERYWHERE void resample_item(const struct resample *args, int64_t item) {
    const struct row_window *window = &args->window;
    struct band_run run = band_run_of(item, args->width, window->bands);
    int64_t plane = (int64_t)args->rows * args->width;
    EACH_LANE(i) {
        int x = run.pixels.column + LANE_NUMBER(i);
        if (x >= args->width)
            continue;
        struct point at = route_apply(&args->route, x + 0.5, args->first_row + run.pixels.row + 0.5);
        bool is_inside = image_holds(window->width, window->height, at);
        int64_t to = run.first * plane + (int64_t)run.pixels.row * args->width + x;
        if (args->verbatim_size) {
            int64_t from = is_inside ? row_window_place(window, (int)at.x, (int)at.y) + run.first : 0;
            for (int k = 0; k < run.count; k++)
                if (is_inside)
                    sample_copy(args->out, to + k * plane, window->samples, from + k, args->verbatim_size);
                else
                    for (int byte = 0; byte < args->verbatim_size; byte++)
                        ((uint8_t *)args->out)[(to + k * plane) * args->verbatim_size + byte] =
                            (uint8_t)(args->outside >> 8 * byte);
            continue;
        }
        float values[RESAMPLE_BANDS];
        VECTORISED for (int k = 0; k < RESAMPLE_BANDS; k++) values[k] = NAN;
        if (is_inside && run.count <= RESAMPLE_FEW_BANDS)
            resample_bands(args, at, run.first, RESAMPLE_FEW_BANDS, values);
        else if (is_inside)
            resample_bands(args, at, run.first, RESAMPLE_BANDS, values);
        UNROLLED for (int k = 0; k < RESAMPLE_BANDS;
                      k++) if (k < run.count)((float *)args->out)[to + k * plane] = values[k];
    }
}
