/* Swaps the two axes of a table in memory. */
#pragma once
#include <stdint.h>

struct transposition {
    char *to;
    const char *from;
    int64_t to_pitch, from_pitch; /* in bytes; either may be negative */
    int64_t rows, columns;        /* of the result */
    int64_t item;                 /* bytes that move together */
};

void transpose(const struct transposition *table);
