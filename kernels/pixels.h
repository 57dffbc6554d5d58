/* A strip of raw samples as float32 pixels, one spectrum to a row. */
#pragma once
#include "base/fill.h"
#include "kernels/algebra.h"

#include <math.h>

/* A band of the pixels: sample of band `source` * coding.scale + coding.offset, worked out in float64. */
struct pixel_band {
    struct band_coding coding;
    int source;
};

/* A pixel is valid when every band used has data, it is not fill, and any mask has data other than 0.
 * A valid pixel's row holds its bands, then 1 if there is a column to spare, then zeros. Any other pixel's
 * row is all zeros. So tall_gram of the rows gives the count, the sums and the products of the valid pixels.
 */
struct pixels_convert {
    struct strip strip;
    int band_count;
    const struct pixel_band *bands;
    struct strip mask; /* one band of the same size, or NULL data */
    double mask_nodata;
    bool census; /* each value is 1 for data and 0 for none, and one band with data makes a pixel valid */
    struct tall pixels; /* [strip.rows * strip.width] rows of at least band_count columns */
    uint8_t *valid;     /* NULL, or 1 or 0 for each pixel */
};

/* NaN for no-data, and for a value beyond a float's range. */
EVERYWHERE float pixel_value(double sample, const struct band_coding *coding) {
    float value = (float)(sample * coding->scale + coding->offset);
    return ((sample != coding->nodata) & (fabsf(value) <= 0x1.fffffep127F)) ? value : NAN;
}

EVERYWHERE bool pixel_is_unmasked(const struct pixels_convert *args, int64_t pixel) {
    double sample = args->mask.data ? sample_at(args->mask.data, args->mask.type, pixel) : 1;
    return !args->mask.data || (sample != 0 && sample_is_valid(sample, args->mask_nodata));
}

/* As a rule its first band settles it. */
EVERYWHERE bool pixel_is_fill(const struct pixels_convert *args, int64_t pixel) {
    const struct strip *strip = &args->strip;
    struct strides strides = strip_strides(strip);
    int64_t start = strip->interleave == INTERLEAVE_BIL
                        ? pixel / strip->width * strides.y + pixel % strip->width
                        : pixel * strides.x;
    for (int band = 0; band < args->band_count; band++) {
        const struct pixel_band *own = &args->bands[band];
        if (!sample_may_be_fill(sample_at(strip->data, strip->type, start + own->source * strides.band),
                                own->coding.nodata, args->band_count))
            return false;
    }
    return true;
}

/* `missing` counts a pixel's bands of no-data. */
EVERYWHERE bool pixel_is_valid(const struct pixels_convert *args, int64_t pixel, int missing) {
    return (args->census ? missing < args->band_count : missing == 0) && pixel_is_unmasked(args, pixel) &&
           !pixel_is_fill(args, pixel);
}

/* Each pixel less its right-hand neighbour, in rows whose last column is 1 for a valid pixel. The result has
 * that form too, and is valid where both pixels are. */
struct pixels_difference {
    int64_t count, width;
    struct tall pixels, differences;
};

EVERYWHERE float pixel_difference(const struct pixels_difference *args, int64_t pixel, bool ends_row,
                                  int column) {
    const float *own = args->pixels.data + pixel * args->pixels.stride, *next = own + args->pixels.stride;
    int last = args->pixels.columns - 1;
    return ends_row || own[last] == 0 || next[last] == 0 ? 0
           : column == last                              ? 1
                                                         : own[column] - next[column];
}
