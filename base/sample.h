/* Pixels as files store them. Formats read them and kernels take them, with no conversion between. */
#pragma once
#include "base/common.h"

/* Identifier, C type, name in reports. */
#define SAMPLE_TYPES(X)               \
    X(SAMPLE_U8, uint8_t, "uint8")    \
    X(SAMPLE_I8, int8_t, "int8")      \
    X(SAMPLE_U16, uint16_t, "uint16") \
    X(SAMPLE_I16, int16_t, "int16")   \
    X(SAMPLE_U32, uint32_t, "uint32") \
    X(SAMPLE_I32, int32_t, "int32")   \
    X(SAMPLE_U64, uint64_t, "uint64") \
    X(SAMPLE_I64, int64_t, "int64")   \
    X(SAMPLE_F32, float, "float32")   \
    X(SAMPLE_F64, double, "float64")

#define X(identifier, type, name) identifier,
enum sample_type { SAMPLE_TYPES(X) };
#undef X

EVERYWHERE int sample_size(enum sample_type type) {
#define X(identifier, c_type, name) type == (identifier) ? (int)sizeof(c_type):
    return SAMPLE_TYPES(X) 1;
#undef X
}

static inline const char *sample_type_name(enum sample_type type) {
#define X(identifier, c_type, name) type == (identifier) ? (name):
    return SAMPLE_TYPES(X) "";
#undef X
}

/* Where the type is a constant, this compiles to one load. */
EVERYWHERE double sample_at(const void *samples, enum sample_type type, int64_t index) {
#define X(identifier, c_type, name) type == (identifier) ? (double)((const c_type *)samples)[index]:
    return SAMPLE_TYPES(X) 0;
#undef X
}

/* Band-sequential, band-interleaved by line, band-interleaved by pixel. */
enum interleave { INTERLEAVE_BSQ, INTERLEAVE_BIL, INTERLEAVE_BIP };

/* Whole rows of all bands, densely packed, in the host's byte order. */
struct strip {
    void *data;
    enum sample_type type;
    enum interleave interleave;
    int64_t width, rows;
    int bands;
};

/* In samples: (column, row, band) is at column * x + row * y + band * band. */
struct strides {
    int64_t x, y, band;
};

EVERYWHERE struct strides strip_strides(const struct strip *strip) {
    struct strides strides = {1, strip->width * strip->bands, strip->width};
    if (strip->interleave == INTERLEAVE_BSQ) {
        strides.y = strip->width;
        strides.band = strip->width * strip->rows;
    } else if (strip->interleave == INTERLEAVE_BIP) {
        strides.x = strip->bands;
        strides.band = 1;
    }
    return strides;
}

EVERYWHERE int64_t strip_bytes(const struct strip *strip) {
    return strip->width * strip->rows * strip->bands * sample_size(strip->type);
}

/* How a band's stored samples become values: sample * scale + offset. */
struct band_coding {
    double scale, offset;
    /* Equal to the stored sample exactly, when that is widened to double; NaN where the band has none.
     * NaN and infinite samples are no-data in any case. */
    double nodata;
};

EVERYWHERE int sample_is_valid(double sample, double nodata) {
    return (sample != nodata) & (sample <= 1.7976931348623157e308) & (sample >= -1.7976931348623157e308);
}
