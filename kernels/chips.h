/* From the square windows cut around SAR targets to the vectors that features are made from. */
#pragma once
#include "kernels/arithmetic.h"

enum chip_normalisation {
    CHIP_UNIT,     /* length 1 */
    CHIP_STANDARD, /* mean 0 and length 1 */
    CHIP_AS_IS,
};

struct chip_form {
    int crop, shift;
    enum chip_normalisation normalisation;
};

/* Beyond this a vector's length might not fit a float. */
#define CHIP_MAX_VALUE 1e15F

/* A window has a margin of `shift` around the crop. */
EVERYWHERE int chip_side(const struct chip_form *form) {
    return form->crop + 2 * form->shift;
}

EVERYWHERE int chip_copies(const struct chip_form *form) {
    return form->shift ? 5 : 1;
}

/* Where a copy begins in its window: in the middle, then to the left, to the right, above and below. */
EVERYWHERE int chip_copy_start(const struct chip_form *form, int copy) {
    return form->shift * ((1 + (copy == 4) - (copy == 3)) * chip_side(form) + 1 + (copy == 2) - (copy == 1));
}

/* What multiplies a vector, given its squared length after any mean is taken off. */
EVERYWHERE float chip_scale(const struct chip_form *form, float squares) {
    return form->normalisation == CHIP_AS_IS ? 1 : squares > 0 ? 1 / sqrtf(squares) : 0;
}

/* samples[chip][copy][crop * crop], from every `step`th window. */
struct chips_sample {
    struct chip_form form;
    const float *windows;
    int count, step;
    float *samples;
};
