/* The Range header, as RFC 9110 defines it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Sets [first, end), which is empty when the range lies past the file's `size`. False for a header that a
 * server may pass over: a malformed one, or several ranges. */
bool range_parse(const char *header, uint64_t size, uint64_t *first, uint64_t *end);
