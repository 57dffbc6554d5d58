/* Canvases: small, equal pictures of images under affine maps, and the filters that leave only their texture.
 *
 * A canvas has a frame of no-data, so that filters need no test for its edges. */
#pragma once
#include "kernels/planes.h"

enum {
    CANVAS_FRAME = 4,
    CANVAS_ALIGNMENT = 8, /* of both sides */
    HIGHPASS_RADIUS = 2,
    CONTRAST_RADIUS = 3,
};

struct canvases {
    float *values; /* [count][planes][height][width] */
    int count, planes, width, height;
};

EVERYWHERE int64_t canvas_size(const struct canvases *canvases) {
    return (int64_t)canvases->width * canvases->height;
}

EVERYWHERE float *canvas_plane(const struct canvases *canvases, int64_t canvas, int plane) {
    return canvases->values + (canvas * canvases->planes + plane) * canvas_size(canvases);
}

/* An item is 32 consecutive pixels of one canvas. */
EVERYWHERE int64_t canvas_runs(const struct canvases *canvases) {
    return canvas_size(canvases) / WARP_LANES;
}

EVERYWHERE bool canvas_run_is_inside(const struct canvases *canvases, int start) {
    return start >= CANVAS_FRAME * canvases->width &&
           start < (canvases->height - CANVAS_FRAME) * canvases->width;
}

struct view {
    struct planes source;
    struct affine map; /* from the canvas to the source */
    struct filter filter;
};

/* Planes that a source lacks are 0. */
struct canvas_draw {
    const struct view *views; /* one for each canvas */
    struct canvases out;
    bool paired; /* canvases 2n and 2n + 1 are valid only where both are */
};

EVERYWHERE int64_t canvas_draw_items(const struct canvas_draw *args) {
    return canvas_runs(&args->out) * (args->paired ? args->out.count / 2 : args->out.count);
}

EVERYWHERE bool view_shows(const struct view *view, int x, int y) {
    struct point at = affine_apply(&view->map, x + 0.5, y + 0.5);
    return planes_hold(&view->source, at) &&
           !isnan(view->source.values[planes_place(&view->source, 0, (int)at.x, (int)at.y)]);
}

EVERYWHERE void canvas_draw_pixel(const struct canvas_draw *args, int canvas, int x, int y, bool valid) {
    const struct view *view = &args->views[canvas];
    for (int first = 0; first < args->out.planes; first += PLANES_AT_ONCE) {
        int count = LESSER(args->out.planes, view->source.count) - first;
        float values[PLANES_AT_ONCE] = {0};
        if (valid && count > 0)
            planes_sample(&view->source, first, count, affine_apply(&view->map, x + 0.5, y + 0.5),
                          view->filter, values);
        UNROLLED for (int k = 0; k < PLANES_AT_ONCE; k++) if (first + k < args->out.planes)
            canvas_plane(&args->out, canvas, first + k)[y * args->out.width + x] = !valid      ? NAN
                                                                                   : k < count ? values[k]
                                                                                               : 0;
    }
}

EVERYWHERE void canvas_draw_item(const struct canvas_draw *args, int64_t item) {
    const struct canvases *out = &args->out;
    int group = args->paired ? 2 : 1, first = (int)(item / canvas_runs(out)) * group;
    int start = (int)(item % canvas_runs(out)) * WARP_LANES;
    EACH_LANE(i) {
        int x = (start + LANE_NUMBER(i)) % out->width, y = (start + LANE_NUMBER(i)) / out->width;
        bool valid = canvas_run_is_inside(out, start) && x >= CANVAS_FRAME && x < out->width - CANVAS_FRAME;
        for (int canvas = first; canvas < first + group; canvas++)
            valid = valid && view_shows(&args->views[canvas], x, y);
        for (int canvas = first; canvas < first + group; canvas++)
            canvas_draw_pixel(args, canvas, x, y, valid);
    }
}

/* Takes the local mean from each pixel. Neighbours count only in opposite pairs, so that a slope leaves
 * nothing, even beside no-data. What is within rounding of the pixel's own value becomes 0. */
struct canvas_highpass {
    struct canvases in;
    float *out;
};

EVERYWHERE int64_t canvas_highpass_items(const struct canvas_highpass *args) {
    return canvas_runs(&args->in) * args->in.count * args->in.planes;
}

EVERYWHERE void canvas_highpass_item(const struct canvas_highpass *args, int64_t item) {
    const float *in = args->in.values + item * WARP_LANES;
    float sums[OWN_LANES] = {0}, totals[OWN_LANES] = {0};
    if (canvas_run_is_inside(&args->in, (int)(item % canvas_runs(&args->in)) * WARP_LANES))
        UNROLLED for (int dy = 0; dy <= HIGHPASS_RADIUS; dy++)
            UNROLLED for (int dx = dy ? -HIGHPASS_RADIUS : 1; dx <= HIGHPASS_RADIUS; dx++) {
            int offset = dy * args->in.width + dx;
            float weight = 1 / (2 + (float)(dx * dx + dy * dy));
            VECTORISED EACH_LANE(i) {
                const float *centre = in + LANE_NUMBER(i);
                float rise = (*centre - centre[offset]) + (*centre - centre[-offset]);
                sums[i] += weight * (rise == rise ? rise : 0);
                totals[i] += rise == rise ? weight : 0;
            }
        }
    VECTORISED EACH_LANE(i) {
        float detail = sums[i] / totals[i];
        args->out[item * WARP_LANES + LANE_NUMBER(i)] =
            fabsf(detail) < 2e-6F * fabsf(in[LANE_NUMBER(i)]) ? 0 : detail;
    }
}

/* Divides a high-passed canvas by its local contrast, so that a cloud's edge counts no more than a field's.
 * A canvas's planes share the divisor, which keeps linear relations between them. No-data becomes 0. */
struct canvas_equalise {
    struct canvases in;
    float *out;
    bool windowed; /* by Blackman's window, along both sides */
};

EVERYWHERE int64_t canvas_equalise_items(const struct canvas_equalise *args) {
    return canvas_runs(&args->in) * args->in.count;
}

EVERYWHERE float blackman(int index, int count) {
    float c = cosf(6.2831853F * ((float)index + 0.5F) / (float)count);
    return 0.34F - 0.5F * c + 0.16F * c * c;
}

EVERYWHERE void canvas_equalise_item(const struct canvas_equalise *args, int64_t item) {
    const struct canvases *in = &args->in;
    int start = (int)(item % canvas_runs(in)) * WARP_LANES;
    const float *first = canvas_plane(in, item / canvas_runs(in), 0) + start;
    float energy[OWN_LANES] = {0}, totals[OWN_LANES] = {0}, gains[OWN_LANES];
    for (int k = 0; k < in->planes && canvas_run_is_inside(in, start); k++)
        for (int dy = -CONTRAST_RADIUS; dy <= CONTRAST_RADIUS; dy++)
            UNROLLED for (int dx = -CONTRAST_RADIUS; dx <= CONTRAST_RADIUS; dx++) {
                const float *near = first + k * canvas_size(in) + (dy * in->width + dx);
                VECTORISED EACH_LANE(i) {
                    float value = near[LANE_NUMBER(i)];
                    energy[i] += value == value ? value * value : 0;
                    totals[i] += value == value ? 1.F : 0.F;
                }
            }
    VECTORISED EACH_LANE(i) gains[i] = energy[i] > 1e-30F ? sqrtf(totals[i] / energy[i]) : 0;
    if (args->windowed)
        EACH_LANE(i)
    gains[i] *= blackman((start + LANE_NUMBER(i)) % in->width, in->width) *
                blackman((start + LANE_NUMBER(i)) / in->width, in->height);
    for (int k = 0; k < in->planes; k++) {
        const float *values = first + k * canvas_size(in);
        float *out = args->out + (values - in->values);
        VECTORISED EACH_LANE(i) {
            float value = values[LANE_NUMBER(i)] * gains[i];
            out[LANE_NUMBER(i)] = value == value ? value : 0;
        }
    }
}
