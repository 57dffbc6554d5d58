/* Moves rows of a raster onto another grid, through a window of the source's rows. */
#pragma once
#include "kernels/planes.h"

/* Puts some bands of a strip into the window: as float32 values, or else verbatim, in the strip's own type.
 */
struct window_load {
    struct strip strip;
    const struct band_coding *coding; /* for every band of the strip; NULL to copy verbatim */
    int first_band, first_row;
    struct planes window;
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
    return warp_runs(args->strip.width, args->strip.rows) * args->window.count;
}

EVERYWHERE void window_load_item(const struct window_load *args, int64_t item) {
    const struct strip *strip = &args->strip;
    struct strides strides = strip_strides(strip);
    struct warp_run run = warp_run_of(item / args->window.count, (int)strip->width);
    int plane = (int)(item % args->window.count), band = args->first_band + plane;
    int64_t from = run.column * strides.x + run.row * strides.y + band * strides.band;
    int64_t to = planes_place(&args->window, plane, run.column, args->first_row + run.row);
    EACH_LANE(i) {
        int lane = LANE_NUMBER(i);
        if (run.column + lane >= strip->width)
            continue;
        if (!args->coding) {
            sample_copy(args->window.values, to + lane, strip->data, from + lane * strides.x,
                        sample_size(strip->type));
            continue;
        }
        const struct band_coding *coding = &args->coding[band];
        double sample = sample_at(strip->data, strip->type, from + lane * strides.x);
        args->window.values[to + lane] =
            sample_is_valid(sample, coding->nodata) ? (float)(sample * coding->scale + coding->offset) : NAN;
    }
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
    struct planes window;
    struct route route;
    struct filter filter;
    int verbatim_size; /* of a sample that is copied from the nearest pixel; 0 for float32 values */
    uint64_t outside;  /* the bytes of such a sample where the source does not reach */
    int width, first_row, rows;
    void *out; /* [window.count][rows][width] */
};

EVERYWHERE int64_t resample_items(const struct resample *args) {
    return warp_runs(args->width, (int64_t)args->rows * DIVIDE_UP(args->window.count, PLANES_AT_ONCE));
}

EVERYWHERE void resample_item(const struct resample *args, int64_t item) {
    const struct planes *window = &args->window;
    struct warp_run run = warp_run_of(item, args->width);
    int row = run.row % args->rows, first = run.row / args->rows * PLANES_AT_ONCE,
        count = window->count - first;
    EACH_LANE(i) {
        int x = run.column + LANE_NUMBER(i);
        if (x >= args->width)
            continue;
        struct point at = route_apply(&args->route, x + 0.5, args->first_row + row + 0.5);
        float values[PLANES_AT_ONCE] = {0};
        if (!args->verbatim_size)
            planes_sample(window, first, count, at, args->filter, values);
        UNROLLED for (int k = 0; k < PLANES_AT_ONCE; k++) if (k < count) {
            int64_t to = ((int64_t)(first + k) * args->rows + row) * args->width + x;
            if (!args->verbatim_size)
                ((float *)args->out)[to] = values[k];
            else if (planes_hold(window, at))
                sample_copy(args->out, to, window->values,
                            planes_place(window, first + k, (int)at.x, (int)at.y), args->verbatim_size);
            else
                for (int byte = 0; byte < args->verbatim_size; byte++)
                    ((uint8_t *)args->out)[to * args->verbatim_size + byte] =
                        (uint8_t)(args->outside >> 8 * byte);
        }
    }
}
