/* Host memory that one rank sends another. */
#pragma once
#include <stdint.h>

struct parcel {
    void *data;
    int64_t bytes;
};
