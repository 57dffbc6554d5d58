#include "tests/fuzz/rasters.h"

#include "tests/fuzz/fuzz.h"
#include "workers/formats/formats.h"

#include <math.h>

enum { MOST_SAMPLES = 1 << 16 }; /* more would only slow the fuzzing */

const uint8_t *fuzz_sample(const struct strip *strip, int64_t x, int64_t y, int64_t band) {
    struct strides strides = strip_strides(strip);
    return (const uint8_t *)strip->data +
           (x * strides.x + y * strides.y + band * strides.band) * sample_size(strip->type);
}

bool fuzz_read_raster(struct scope *scope, const struct file *file, size_t held, struct strip *whole) {
    formats_start();
    struct error err;
    struct raster *raster = raster_open(scope, file, &err);
    if (!raster) {
        fuzz_check_refusal(&err, "input");
        return false;
    }
    REQUIRE(raster->width > 0 && raster->height > 0 && raster->bands > 0);
    double samples = (double)raster->width * (double)raster->height * raster->bands;
    REQUIRE(samples <= (double)held);
    if (samples > MOST_SAMPLES)
        return false;
    for (int band = 0; band < raster->bands; band++)
        REQUIRE(!(raster->info[band].wavelength <= 0) && !isinf(raster->info[band].wavelength));
    size_t sample = (size_t)sample_size(raster->type), row_bytes = sample * raster->width * raster->bands;
    *whole = raster_strip(raster, raster->height, scope_alloc(scope, raster->height, row_bytes, &err));
    struct strip row = raster_strip(raster, 1, scope_alloc(scope, 1, row_bytes, &err));
    if (!raster_read(raster, 0, raster->height, whole->data, &err)) {
        /* Only compressed samples can hide a fault from the opening. */
        REQUIRE(strcmp(raster->format, "MATLAB") == 0);
        fuzz_check_refusal(&err, "input");
        return false;
    }
    for (int64_t y = 0; y < raster->height; y++) {
        REQUIRE(raster_read(raster, y, 1, row.data, &err));
        for (int64_t x = 0; x < raster->width; x++)
            for (int band = 0; band < raster->bands; band++)
                REQUIRE(memcmp(fuzz_sample(&row, x, 0, band), fuzz_sample(whole, x, y, band), sample) == 0);
    }
    return true;
}
