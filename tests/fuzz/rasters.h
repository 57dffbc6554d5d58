/* For the targets whose input is a raster. */
#pragma once
#include "workers/formats/raster.h"

/* Opens the file and reads it both whole and row by row, which must agree. `held` is how many bytes the
 * samples can have come from. False where the file is refused, or large. */
bool fuzz_read_raster(struct scope *scope, const struct file *file, size_t held, struct strip *whole);

/* Where a sample lies in the strip's data. */
const uint8_t *fuzz_sample(const struct strip *strip, int64_t x, int64_t y, int64_t band);
