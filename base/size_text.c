#include "base/size_text.h"

#include "base/common.h"

#include <stdio.h>

struct size_text size_text(int64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    struct size_text size;
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit < COUNT_OF(units) - 1; unit++)
        value /= 1024;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, value, units[unit]);
    return size;
}
