/* The smallest real kernel, which shows that a device works. */
#pragma once
#include "base/common.h"

/* squares[i] = i * i */
struct probe {
    int64_t *squares;
    int64_t count;
};
