/* What /metrics counts as it happens. */
#pragma once
#include <stdint.h>

enum { METRICS_STATUS_CLASSES = 6 };

struct metrics {
    int64_t replies[METRICS_STATUS_CLASSES]; /* by the status's first digit */
    int64_t callbacks_delivered, callbacks_abandoned;
};
