/* From class probabilities to a map, through a joint bilateral filter if wanted. */
#pragma once
#include "kernels/spectra.h"

enum { SMOOTHING_RADIUS = 2, SMOOTHING_SIDE = 2 * SMOOTHING_RADIUS + 1 };
#define SMOOTHING_SIGMA 1.5F /* pixels */

struct decide_classes {
    struct window window;
    int first_row, rows, classes;
    const float *probabilities; /* [classes][capacity * width] */
    const float *guide;         /* as spectra_project writes it; NULL for no smoothing */
    const uint16_t *numbers;    /* [classes] */
    uint16_t *map;              /* [rows][width]; 0 for no-data */
    float *confidence;          /* [rows][width]: the winner's probability; NaN for no-data */
};

/* The weight of the pixel at `other`, which is (dx, dy) from the one at `place`. */
EVERYWHERE float decide_weight(const struct decide_classes *args, int64_t plane, int64_t place, int64_t other,
                               int dx, int dy) {
    float difference = 0;
    for (int k = 0; k < GUIDE_COMPONENTS; k++) {
        float step = args->guide[k * plane + place] - args->guide[k * plane + other];
        difference += step * step;
    }
    return exp_negative(-(float)(dx * dx + dy * dy) / (2 * SMOOTHING_SIGMA * SMOOTHING_SIGMA) -
                        difference / (2 * GUIDE_COMPONENTS));
}

/* A radius of 0 leaves the probabilities as they are. */
EVERYWHERE void decide_within(const struct decide_classes *args, int x, int row, int radius) {
    const struct window *window = &args->window;
    int y = args->first_row + row, side = 2 * radius + 1;
    int64_t plane = (int64_t)window->capacity * window->width, place = window_place(window, x, y);
    float weights[SMOOTHING_SIDE * SMOOTHING_SIDE], total = 0;
    int offsets[SMOOTHING_SIDE * SMOOTHING_SIDE];
    UNROLLED for (int i = 0; i < side * side; i++) {
        int dx = i % side - radius, dy = i / side - radius;
        bool inside = x + dx >= 0 && x + dx < window->width && y + dy >= 0 && y + dy < window->height;
        int64_t other = inside ? window_place(window, x + dx, y + dy) : place;
        offsets[i] = (int)(other - place);
        weights[i] = !inside || !window->valid[other] ? 0
                     : radius                         ? decide_weight(args, plane, place, other, dx, dy)
                                                      : 1;
        total += weights[i];
    }
    int best = 0;
    float best_sum = -1;
    for (int c = 0; c < args->classes; c++) {
        const float *probability = args->probabilities + c * plane + place;
        float sum = 0;
        UNROLLED for (int i = 0; i < side * side; i++) sum += weights[i] * probability[offsets[i]];
        best = sum > best_sum ? c : best;
        best_sum = sum > best_sum ? sum : best_sum;
    }
    int64_t out = (int64_t)row * window->width + x;
    args->map[out] = window->valid[place] ? args->numbers[best] : 0;
    args->confidence[out] = window->valid[place] ? best_sum / total : NAN;
}

EVERYWHERE void decide_pixel(const struct decide_classes *args, int x, int row) {
    if (args->guide)
        decide_within(args, x, row, SMOOTHING_RADIUS);
    else
        decide_within(args, x, row, 0);
}
