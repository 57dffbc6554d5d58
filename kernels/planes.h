/* Images as planes of float32, with NaN for no-data, and their interpolation. */
#pragma once
#include "base/affine.h"
#include "base/sample.h"
#include "kernels/algebra.h"
#include "kernels/warp.h"

enum {
    PLANES_AT_ONCE = 4, /* that planes_sample takes */
    PLANES_SLACK = 3,   /* values that may be read, and ignored, after the last row */
};

struct planes {
    float *values;
    int width, height, count;
    int64_t stride; /* from plane to plane */
};

EVERYWHERE int64_t planes_place(const struct planes *planes, int plane, int x, int y) {
    return plane * planes->stride + (int64_t)y * planes->width + x;
}

EVERYWHERE bool image_holds(int width, int height, struct point at) {
    return at.x >= 0 && at.y >= 0 && at.x < width && at.y < height;
}

EVERYWHERE bool planes_hold(const struct planes *planes, struct point at) {
    return image_holds(planes->width, planes->height, at);
}

enum interpolation { INTERPOLATION_NEAREST, INTERPOLATION_BILINEAR, INTERPOLATION_CUBIC };

/* An interpolation kernel, widened along the source's axes so that it filters what it shrinks. */
struct filter {
    enum interpolation kind;
    float stretch_x, stretch_y; /* at least 1 */
};

EVERYWHERE float filter_radius(enum interpolation kind) {
    return kind == INTERPOLATION_CUBIC ? 2 : 1;
}

/* The tent, or Keys's cubic with a = -1/2. */
EVERYWHERE float filter_weight(enum interpolation kind, float offset) {
    float d = fabsf(offset);
    float inner = (1.5F * d - 2.5F) * d * d + 1, outer = ((2.5F - 0.5F * d) * d - 4) * d + 2;
    float weight = kind != INTERPOLATION_CUBIC ? 1 - d : d < 1 ? inner : outer;
    return d < filter_radius(kind) ? weight : 0;
}

/* For a map into the source. */
static inline struct filter filter_for(enum interpolation kind, const struct affine *map) {
    struct filter filter = {kind, (float)fmax(hypot(map->xx, map->xy), 1),
                            (float)fmax(hypot(map->yx, map->yy), 1)};
    return filter;
}

/* The pixels that a filter takes in around a position. Places count from the pixel under that position. */
struct footprint {
    enum interpolation kind;
    int left, right, top, bottom;
    float x, y, per_x, per_y;
    float least; /* weight */
};

EVERYWHERE struct footprint footprint_at(struct filter filter, int width, int height, struct point at) {
    int column = (int)at.x, row = (int)at.y;
    float x = (float)(at.x - column) - 0.5F, y = (float)(at.y - row) - 0.5F;
    float reach_x = filter_radius(filter.kind) * filter.stretch_x,
          reach_y = filter_radius(filter.kind) * filter.stretch_y;
    struct footprint footprint = {filter.kind,
                                  GREATER(-(int)(reach_x - x), -column),
                                  LESSER((int)(reach_x + x), width - 1 - column),
                                  GREATER(-(int)(reach_y - y), -row),
                                  LESSER((int)(reach_y + y), height - 1 - row),
                                  x,
                                  y,
                                  1 / filter.stretch_x,
                                  1 / filter.stretch_y,
                                  0.2F * LESSER(filter.stretch_x, width) * LESSER(filter.stretch_y, height)};
    return footprint;
}

/* The weights of four columns from `dx` on. */
EVERYWHERE void footprint_across(const struct footprint *around, int dx, float weights[4]) {
    VECTORISED for (int i = 0; i < 4; i++) {
        float weight = filter_weight(around->kind, ((float)(dx + i) - around->x) * around->per_x);
        weights[i] = dx + i <= around->right ? weight : 0;
    }
}

EVERYWHERE float footprint_down(const struct footprint *around, int dy) {
    return filter_weight(around->kind, ((float)dy - around->y) * around->per_y);
}

/* A result is no-data just where the pixel under the position is. Other no-data pixels are left out of `sum`
 * and `weight`; if too little weight is left, that pixel stands. */
EVERYWHERE float footprint_result(const struct footprint *around, float under, float sum, float weight) {
    float mean = sum / weight;
    return ((weight > around->least) & (under == under)) ? mean : under;
}

/* Interpolates `count` planes from `first`. */
EVERYWHERE void planes_sample(const struct planes *planes, int first, int count, struct point at,
                              struct filter filter, float out[PLANES_AT_ONCE]) {
    for (int k = 0; k < PLANES_AT_ONCE; k++)
        out[k] = NAN;
    if (!planes_hold(planes, at))
        return;
    int column = (int)at.x, row = (int)at.y;
    bool any = false;
    UNROLLED for (int k = 0; k < PLANES_AT_ONCE; k++) if (k < count) {
        out[k] = planes->values[planes_place(planes, first + k, column, row)];
        any |= !isnan(out[k]);
    }
    if (!any || filter.kind == INTERPOLATION_NEAREST)
        return;
    struct footprint around = footprint_at(filter, planes->width, planes->height, at);
    float sums[PLANES_AT_ONCE][4] = {{0}}, totals[PLANES_AT_ONCE][4] = {{0}}, across[4];
    for (int dx = around.left; dx <= around.right; dx += 4) {
        footprint_across(&around, dx, across);
        for (int dy = around.top; dy <= around.bottom; dy++) {
            float down = footprint_down(&around, dy);
            const float *values = planes->values + planes_place(planes, first, column + dx, row + dy);
            UNROLLED for (int k = 0; k < PLANES_AT_ONCE; k++) if (k < count) {
                VECTORISED for (int i = 0; i < 4; i++) {
                    float value = values[k * planes->stride + i], weight = across[i] * down;
                    bool counts = (value == value) & (weight != 0);
                    sums[k][i] += weight * (counts ? value : 0);
                    totals[k][i] += counts ? weight : 0;
                }
            }
        }
    }
    UNROLLED for (int k = 0; k < PLANES_AT_ONCE; k++) out[k] =
        footprint_result(&around, out[k], (sums[k][0] + sums[k][1]) + (sums[k][2] + sums[k][3]),
                         (totals[k][0] + totals[k][1]) + (totals[k][2] + totals[k][3]));
}

/* Adds rows of pixels to planes that began as zeros and are `shrink` times smaller, as the means of squares.
 */
struct planes_store {
    struct tall pixels; /* a column for each plane */
    const uint8_t *valid;
    int width, first_row, rows, shrink;
    struct planes planes;
};

EVERYWHERE int64_t planes_store_items(const struct planes_store *args) {
    int end = LESSER(DIVIDE_UP(args->first_row + args->rows, args->shrink), args->planes.height);
    return warp_runs(args->planes.width, GREATER(end - args->first_row / args->shrink, 0));
}

EVERYWHERE void planes_store_item(const struct planes_store *args, int64_t item) {
    const struct planes *planes = &args->planes;
    struct warp_run run = warp_run_of(item, planes->width);
    int shrink = args->shrink, y = args->first_row / shrink + run.row, lanes = planes->width - run.column;
    int top = GREATER(y * shrink - args->first_row, 0),
        bottom = LESSER((y + 1) * shrink - args->first_row, args->rows);
    float weight = 1 / (float)(shrink * shrink);
    for (int k = 0; k < planes->count; k++)
        for (int near = top * shrink; near < bottom * shrink; near++) {
            float *out = planes->values + planes_place(planes, k, run.column, y);
            int64_t first =
                (int64_t)(near / shrink) * args->width + (int64_t)run.column * shrink + near % shrink;
            EACH_LANE(i) if (LANE_NUMBER(i) < lanes) {
                int64_t pixel = first + (int64_t)LANE_NUMBER(i) * shrink;
                out[LANE_NUMBER(i)] +=
                    args->valid[pixel] ? weight * args->pixels.data[pixel * args->pixels.stride + k] : NAN;
            }
        }
}

/* Halves both sides, through the binomial filter 1 3 3 1. A pixel needs half of its weight to be valid. */
struct planes_halve {
    struct planes from, to;
};

EVERYWHERE int64_t planes_halve_items(const struct planes_halve *args) {
    return warp_runs(args->to.width, (int64_t)args->to.count * DIVIDE_UP(args->from.height, 2));
}

EVERYWHERE void planes_halve_item(const struct planes_halve *args, int64_t item) {
    const struct planes *from = &args->from;
    struct warp_run run = warp_run_of(item, args->to.width);
    int rows = DIVIDE_UP(from->height, 2), plane = run.row / rows, y = run.row % rows;
    float sums[OWN_LANES] = {0}, totals[OWN_LANES] = {0};
    /* A core's vectors load a row only where nothing is clamped. */
    bool is_inside = OWN_LANES > 1 && run.column > 0 && 2 * (run.column + WARP_LANES) + 2 < from->width;
    for (int dy = GREATER(-1, -2 * y); dy <= 2 && 2 * y + dy < from->height; dy++) {
        const float *row = from->values + planes_place(from, plane, 0, 2 * y + dy);
        UNROLLED for (int dx = -1; dx <= 2; dx++) {
            float weight = (dy == 0 || dy == 1 ? 3.F : 1.F) * (dx == 0 || dx == 1 ? 3.F : 1.F);
            VECTORISED EACH_LANE(i) {
                int x = 2 * (run.column + LANE_NUMBER(i)) + dx;
                float value = row[is_inside ? x : CLAMP(x, 0, from->width - 1)];
                bool counts = (value == value) & (x >= 0) & (x < from->width);
                sums[i] += weight * (counts ? value : 0);
                totals[i] += counts ? weight : 0;
            }
        }
    }
    float *out = args->to.values + planes_place(&args->to, plane, run.column, y);
    EACH_LANE(i)
    if (run.column + LANE_NUMBER(i) < args->to.width)
        out[LANE_NUMBER(i)] = totals[i] >= 32 ? sums[i] / totals[i] : NAN;
}

enum { CORNER_SIDE = 8, CORNER_SAMPLES = CORNER_SIDE * CORNER_SIDE, MOST_FILLS = 8 };

/* Of the first plane: a square at each corner, then `spread` different pixels from all over it. */
struct planes_sample {
    struct planes planes;
    int spread;
    float *samples; /* [4 * CORNER_SAMPLES + spread] */
};

EVERYWHERE int64_t planes_sample_items(const struct planes_sample *args) {
    return DIVIDE_UP(4 * CORNER_SAMPLES + args->spread, WARP_LANES);
}

EVERYWHERE float planes_sample_at(const struct planes_sample *args, int index) {
    const struct planes *planes = &args->planes;
    int corner = index / CORNER_SAMPLES, x = LESSER(index % CORNER_SIDE, planes->width - 1);
    int y = LESSER(index / CORNER_SIDE % CORNER_SIDE, planes->height - 1);
    if (corner < 4)
        return planes->values[planes_place(planes, 0, corner % 2 ? planes->width - 1 - x : x,
                                           corner / 2 ? planes->height - 1 - y : y)];
    /* An uneven place within each equal share, so as not to fall in step with the rows. */
    int64_t pixels = (int64_t)planes->width * planes->height, share = index - 4 * CORNER_SAMPLES;
    int64_t pixel =
        share * pixels / args->spread + ((uint32_t)share * 2654435761U >> 8) % (pixels / args->spread);
    return planes
        ->values[planes_place(planes, 0, (int)(pixel % planes->width), (int)(pixel / planes->width))];
}

EVERYWHERE void planes_sample_item(const struct planes_sample *args, int64_t item) {
    EACH_LANE(i) {
        int index = (int)item * WARP_LANES + LANE_NUMBER(i);
        if (index < 4 * CORNER_SAMPLES + args->spread)
            args->samples[index] = planes_sample_at(args, index);
    }
}

/* Values of the first plane that mark no-data. */
struct fills {
    int count;
    float values[MOST_FILLS];
};

EVERYWHERE bool is_fill(float value, float fill) {
    return fabsf(value - fill) <= 1e-6F * fabsf(fill);
}

/* Valid pixels lie from `left` to before `right`. */
struct row_extent {
    int left, right, valid;
};

/* Makes fill no-data in every plane, and measures what is left. */
struct planes_outline {
    struct planes planes;
    struct fills fills;
    struct row_extent *rows;
};

EVERYWHERE int64_t planes_outline_items(const struct planes_outline *args) {
    return args->planes.height;
}

EVERYWHERE void planes_outline_item(const struct planes_outline *args, int64_t y) {
    const struct planes *planes = &args->planes;
    float *row = planes->values + planes_place(planes, 0, 0, (int)y), valid[OWN_LANES] = {0};

    int from_left[OWN_LANES] = {0}, from_right[OWN_LANES] = {0};
    for (int column = 0; column < planes->width; column += WARP_LANES)
        EACH_LANE(i) {
            int x = column + LANE_NUMBER(i);
            float value = x < planes->width ? row[x] : NAN;
            bool filled = false;
            for (int k = 0; k < args->fills.count; k++)
                filled |= is_fill(value, args->fills.values[k]);
            if (filled) {
                for (int k = 0; k < planes->count; k++)
                    row[k * planes->stride + x] = NAN;
            } else if (!isnan(value)) {
                from_left[i] = x + 1;
                from_right[i] = GREATER(from_right[i], planes->width - x);
                valid[i]++;
            }
        }
    struct row_extent extent = {planes->width - warp_most(from_right), warp_most(from_left),
                                (int)warp_sum(valid)};
    EACH_LANE(i) if (LANE_NUMBER(i) == 0) args->rows[y] = extent;
}
