/* A parsed JSON value takes up to a hundred times the bytes of its text, so a limit on the text alone bounds
 * little. Users' JSON is measured before it is parsed. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { JSON_MOST_DEPTH = 100, JSON_MOST_VALUES = 200000 };

/* Whether the text stays within both limits. It need not be valid. */
bool json_within_bounds(const char *text, size_t size);
