/* The range, sum and count of each band's valid samples, as they are stored. */
#pragma once
#include "base/sample.h"
#include "base/scope.h"

/* A scene is summed in this many shares, whatever the number of threads, so that the rounding is always the
 * same. */
enum { TALLY_SHARES = 32 };

struct tally *tally_create(struct scope *scope, int bands, const struct band_coding *coding,
                           struct error *err);

/* Adds the strip's pixels from `first` to before `end`. Threads may add to different shares at once. */
void tally_add(const struct tally *tally, int share, const struct strip *strip, int64_t first, int64_t end);

struct band_tally {
    double least, most, sum, count;
};

struct band_tally tally_of_band(const struct tally *tally, int band);
