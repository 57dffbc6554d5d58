/* Moments on the wall clock, as microseconds since 1970 and as RFC 3339 text. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { TIMESTAMP_SECOND = 1000000 };

struct timestamp_text {
    char text[40];
};

int64_t timestamp_now(void);

/* In UTC, to the microsecond, so that the text of a moment finds that moment again. */
struct timestamp_text timestamp_format(int64_t moment);

bool timestamp_parse(const char *text, int64_t *moment);
