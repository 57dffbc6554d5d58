/* Cuts the square window around a chip's target, and tames its speckle. Chips are never resized: a target's
 * size tells what it is. */
#pragma once
#include "base/error.h"
#include "kernels/chips.h"

enum { CHIP_MAX_DESPECKLE = 4 };

struct chip_cut {
    bool centre;      /* on the bright return, as far as the chip allows; otherwise on the chip's middle */
    double power;     /* of the magnitudes, at most 1; signs are kept */
    double despeckle; /* the deviation of a Gaussian filter, in pixels, or 0 */
};

/* Fills window[chip_side][chip_side] from pixels[height][width], which is at least the crop on both sides.
 * What the margin and the filter need beyond the chip mirrors it. `least` is the least of 0 and the pixels
 * used, or NaN if any is not a number or lies beyond CHIP_MAX_VALUE. */
bool chip_window_cut(const struct chip_form *form, const struct chip_cut *cut, const float *pixels, int width,
                     int height, float *window, float *least, struct error *err);
