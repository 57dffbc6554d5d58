/* Copies runs of bytes that lie at even steps. */
#pragma once
#include "base/common.h"

/* Either side may also be host memory, as in device_copy. */
struct lines_copy {
    void *to;
    const void *from;
    int64_t to_step, from_step, bytes, count;
};
