/* Stored numbers to physical values: the arguments of two operations, and the arithmetic of both back ends.
 */
#pragma once
#include "base/sample.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* value = gain * sample + offset; then, where k1 is above 0, kelvin = k2 / ln(k1 / value + 1). */
struct band_calibration {
    int source; /* the band of the input, from 0 */
    double gain, offset;
    double nodata, fill; /* samples that give NaN; NaN for none */
    float k1, k2;
};

/* Calibrates `rows` rows of the input from `first_row`. Whatever is not finite becomes NaN. */
struct calibrate {
    struct strip input;
    int64_t first_row, rows;
    const struct band_calibration *bands;
    int band_count;
    float *output; /* [band_count][rows][width] */
};

/* [bands][rows][width], where `rows` is that of the values, or is 1 for a line that serves every row. */
struct reference_frame {
    const float *values;
    int64_t rows;
};

/* values = (values - dark) / (white - dark), or NaN where white is not above dark. */
struct flat_field {
    float *values; /* [bands][rows][width] */
    int64_t width, rows;
    int bands;
    struct reference_frame dark, white;
};

EVERYWHERE float calibrate_or_nan(float value, int valid) {
    return (valid & (fabsf(value) <= FLT_MAX)) ? value : NAN;
}

/* Whether a float holds every sample of a type exactly. */
EVERYWHERE int calibrate_fits_float(enum sample_type type) {
    return sample_size(type) <= 2 || type == SAMPLE_F32;
}

EVERYWHERE float calibrate_float(float sample, const struct band_calibration *band) {
    return calibrate_or_nan((float)band->gain * sample + (float)band->offset,
                            (sample != (float)band->nodata) & (sample != (float)band->fill));
}

EVERYWHERE float calibrate_double(double sample, const struct band_calibration *band) {
    return calibrate_or_nan((float)(band->gain * sample + band->offset),
                            (sample != band->nodata) & (sample != band->fill));
}

#define CALIBRATE_SAMPLE(type, sample, band)                             \
    (calibrate_fits_float(type) ? calibrate_float((float)(sample), band) \
                                : calibrate_double((double)(sample), band))

/* ln x for x of 1 or more, to float precision. Unlike logf it vectorises. With x = m 2^e and m near 1,
 * ln m = 2 artanh s for s = (m - 1) / (m + 1), and |s| < 0.172, so five terms of the series are enough. */
EVERYWHERE float calibrate_log(float x) {
    const uint32_t root_half = 0x3f3504f3;
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t exponent = (bits - root_half) >> 23;
    bits -= exponent << 23;
    float m;
    memcpy(&m, &bits, sizeof m);
    float s = (m - 1) / (m + 1), z = s * s;
    float series = 2 + z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    return (float)(int32_t)exponent * 0.693147181f + s * series;
}

/* A radiance of 0 or less has no temperature. */
EVERYWHERE float calibrate_kelvin(float radiance, const struct band_calibration *band) {
    return calibrate_or_nan(band->k2 / calibrate_log(band->k1 / radiance + 1), radiance > 0);
}

/* The output is cut into runs of equal length whose samples are evenly spaced in the input: a run is a row
 * where bands are interleaved by line, and otherwise a band. */
EVERYWHERE int64_t calibrate_runs_per_band(const struct calibrate *args) {
    return args->input.interleave == INTERLEAVE_BIL ? args->rows : 1;
}

/* Where a band's run begins in the input, in samples. */
EVERYWHERE int64_t calibrate_run_start(const struct calibrate *args, const struct band_calibration *band,
                                       int64_t run) {
    struct strides strides = strip_strides(&args->input);
    return band->source * strides.band + (args->first_row + run) * strides.y;
}

EVERYWHERE float flat_field_value(float value, float dark, float white) {
    return calibrate_or_nan((value - dark) / (white - dark), white > dark);
}

/* The row of a frame for a row of the values, whose rows are counted through all bands. */
EVERYWHERE const float *flat_field_row(const struct flat_field *args, struct reference_frame frame,
                                       int64_t row) {
    return frame.values + (frame.rows == 1 ? row / args->rows : row) * args->width;
}
