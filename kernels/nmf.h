/* Non-negative least squares by coordinate descent, the step of hierarchical alternating least squares. */
#pragma once
#include "base/common.h"

enum { NMF_MAX_COMPONENTS = 512 };

/* For each row x of data and a basis B, moves the row's factors w towards the least |x - B w| with w >= 0. */
struct nmf_descend {
    int rows, components, sweeps;
    const float *gram;     /* B'B, [components][components] */
    const float *products; /* B'x, [rows][components] */
    float *factors;        /* [rows][components] */
};

/* A component that has died out stays at 0. */
EVERYWHERE float nmf_inverse(float diagonal) {
    return diagonal > 1e-30F ? 1 / diagonal : 0;
}

/* `slope` is the factor's entry in B'x - B'B w. */
EVERYWHERE float nmf_best(float factor, float slope, float inverse) {
    float best = factor + slope * inverse;
    return best > 0 && inverse > 0 ? best : 0;
}
