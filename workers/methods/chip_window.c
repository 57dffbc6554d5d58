#include "workers/methods/chip_window.h"

#include "base/scope.h"

enum { MOST_MOVES = 4, FILTER_DEVIATIONS = 3, MOST_TAPS = 2 * FILTER_DEVIATIONS * CHIP_MAX_DESPECKLE + 1 };

struct corner {
    int x, y;
};

/* The move that brings the bright return to the middle of a crop. A pixel's weight rises from 0 at one
 * deviation above the crop's mean to its most at two, so that neither speckle nor one strong scatterer
 * decides. */
static struct corner bright_offset(const float *crop, int side, size_t stride) {
    float sum = 0, squares = 0, total = 0, across = 0, down = 0, middle = (float)(side - 1) / 2;
    for (const float *row = crop; row < crop + side * stride; row += stride)
#pragma omp simd reduction(+ : sum, squares)
        for (int x = 0; x < side; x++) {
            sum += row[x];
            squares += row[x] * row[x];
        }
    float mean = sum / (float)(side * side), deviation = sqrtf(squares / (float)(side * side) - mean * mean);
    for (int y = 0; y < side; y++)
#pragma omp simd reduction(+ : total, across, down)
        for (int x = 0; x < side; x++) {
            float weight = crop[y * stride + x] - mean - deviation;
            weight = weight > 0 ? weight : 0;
            weight = weight < deviation ? weight : deviation;
            total += weight;
            across += weight * ((float)x - middle);
            down += weight * ((float)y - middle);
        }
    if (!(total > 0 && isfinite(total + across + down)))
        return (struct corner){0, 0};
    /* A symmetric return lies exactly between two pixels, where rounding errors must not decide. */
    return (struct corner){(int)floorf(across / total + 0.49F), (int)floorf(down / total + 0.49F)};
}

static struct corner find_crop(int crop, bool centre, const float *pixels, int width, int height) {
    struct corner at = {(width - crop) / 2, (height - crop) / 2}, move = {1, 1};
    for (int moves = 0; centre && moves < MOST_MOVES && (move.x || move.y); moves++) {
        move = bright_offset(pixels + (size_t)at.y * width + at.x, crop, width);
        at = (struct corner){CLAMP(at.x + move.x, 0, width - crop), CLAMP(at.y + move.y, 0, height - crop)};
    }
    return at;
}

static int mirrored(int index, int size) {
    while (index < 0 || index >= size)
        index = index < 0 ? -index : 2 * size - 2 - index;
    return index;
}

/* Raises the values to the power, and returns the least that there was. */
static float compress(float *values, size_t count, float power) {
    float least = 0;
    int wild = 0;
#pragma omp simd reduction(min : least) reduction(| : wild)
    for (size_t i = 0; i < count; i++) {
        wild |= !(fabsf(values[i]) <= CHIP_MAX_VALUE);
        least = values[i] < least ? values[i] : least;
    }
    if (power == 0.5F) /* the usual one, and ten times as fast */
        for (size_t i = 0; i < count; i++)
            values[i] = copysignf(sqrtf(fabsf(values[i])), values[i]);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = copysignf(powf(fabsf(values[i]), power), values[i]);
    return wild ? NAN : least;
}

static void gaussian(double deviation, int radius, float *taps) {
    double total = 0;
    for (int i = -radius; i <= radius; i++)
        total += taps[radius + i] = i ? (float)exp(-i * i / (2 * deviation * deviation)) : 1;
    for (int i = 0; i <= 2 * radius; i++)
        taps[i] /= (float)total;
}

/* out[i] = the sum of taps[t] in[i + t * step] */
static void filter(const float *taps, int radius, const float *in, size_t step, int count,
                   float *restrict out) {
    for (int i = 0; i < count; i++)
        out[i] = taps[radius] * in[i + radius * step];
    for (int t = 0; t < radius; t++)
        for (int i = 0; i < count; i++)
            out[i] += taps[t] * (in[i + t * step] + in[i + (2 * radius - t) * step]);
}

bool chip_window_cut(const struct chip_form *form, const struct chip_cut *cut, const float *pixels, int width,
                     int height, float *window, float *least, struct error *err) {
    SCOPED struct scope scope = {0};
    int radius = (int)ceil(FILTER_DEVIATIONS * cut->despeckle), margin = form->shift + radius;
    size_t side = chip_side(form), wide = form->crop + 2 * margin;
    float taps[MOST_TAPS] = {0}, *area = SCOPE_NEW(&scope, float, wide *(wide + 1), err);
    if (!area)
        return false;
    struct corner at = find_crop(form->crop, cut->centre, pixels, width, height);
    for (int y = 0; y < (int)wide; y++) {
        const float *row = pixels + (size_t)mirrored(at.y - margin + y, height) * width;
        float *out = area + y * wide;
        memcpy(out + margin, row + at.x, sizeof *row * form->crop);
        for (int x = 0; x < margin; x++) {
            out[x] = row[mirrored(at.x - margin + x, width)];
            out[margin + form->crop + x] = row[mirrored(at.x + form->crop + x, width)];
        }
    }
    *least = compress(area, wide * wide, (float)cut->power);
    gaussian(cut->despeckle, radius, taps);
    for (size_t y = 0; y < side; y++) {
        filter(taps, radius, area + y * wide, wide, (int)wide, area + wide * wide);
        filter(taps, radius, area + wide * wide, 1, (int)side, window + y * side);
    }
    return true;
}
