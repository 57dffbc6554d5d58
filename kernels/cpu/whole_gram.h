/* The products of rows of whole numbers, as most sensors store. Less their means they fit 16 bits, in which a
 * processor multiplies four times as fast as in float64, and exactly. */
#pragma once
#include "kernels/algebra.h"

#include <stddef.h>

enum { WHOLE_GRAM_ROWS = 256 };

/* The bytes of `memory`. */
size_t whole_gram_room(int columns);

/* Adds the upper triangle of a' a, over `rows` rows or a half, quarter or eighth of them, to sums[][stride].
 * Returns how many rows that was, or 0 where they are not such numbers or the processor would gain nothing.
 */
int whole_gram_add(struct tall a, int rows, void *memory, double *sums, int64_t stride);
