/* How a classifier hands over its map. */
#pragma once
#include "base/error.h"

#include <stdint.h>

/* Rows in host memory, from top to bottom. No-data is 0 among the numbers and NaN in the confidence. */
struct map_rows {
    int first_row, rows;
    const uint16_t *numbers;
    const float *confidence;
};

typedef bool map_taker(void *context, const struct map_rows *rows, struct error *err);
