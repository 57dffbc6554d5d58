/* Sets of spectra on the device, one to a row. */
#pragma once
#include "kernels/algebra.h"

#include <math.h>

struct points {
    struct tall values;
    int64_t count;
};

EVERYWHERE struct points points_part(struct points whole, int64_t first, int64_t count) {
    struct points part = {
        {whole.values.data + first * whole.values.stride, whole.values.columns, whole.values.stride}, count};
    return part;
}

EVERYWHERE const float *points_row(const struct points *points, int64_t index) {
    return points->values.data + index * points->values.stride;
}

/* Row i of `out` = the first columns of row indices[i] of `in`. */
struct points_gather {
    struct tall in;
    const int32_t *indices;
    struct points out;
};

/* norms[i] = scale * |point i|^2 */
struct points_norms {
    struct points points;
    float scale;
    float *norms;
};

/* planes[k][i] = scores[i][k] * scales[k] + offsets[k], or NaN where point i is not valid. */
struct points_planes {
    struct points scores;
    const double *scales, *offsets;
    const uint8_t *valid;
    float *planes;
};

EVERYWHERE float points_plane_value(const struct points_planes *args, int64_t i, int k) {
    return args->valid[i] ? (float)(points_row(&args->scores, i)[k] * args->scales[k] + args->offsets[k])
                          : NAN;
}
