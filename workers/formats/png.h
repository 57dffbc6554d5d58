/* Writes PNGs in a few milliseconds, where GDAL's driver takes tens. */
#pragma once
#include "base/error.h"

#include <stdint.h>

/* A pixel of all zeros is transparent. */
struct picture {
    const uint8_t *pixels; /* [height][width][channels] */
    int width, height;
    int channels;           /* 1 or 3 */
    const uint8_t *palette; /* for one channel: 256 x RGB, or NULL for grey */
};

bool png_write(const char *path, const struct picture *picture, struct error *err);
