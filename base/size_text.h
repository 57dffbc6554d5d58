/* A number of bytes as a message gives it, such as "1.5 GiB". */
#pragma once
#include <stdint.h>

struct size_text {
    char text[24];
};
struct size_text size_text(int64_t bytes);
