/* How near held-out pixels lie to training pixels of their tile. Time is linear in the tile's pixels. */
#pragma once
#include "workers/methods/ground_truth.h"

/* Takes ROLE_TEST from pixels within `gap` rows and columns of a training pixel. */
bool proximity_clear_gap(const struct tile *tile, uint8_t *roles, int gap, struct error *err);

/* The share of test pixels that the nearest training pixel labels rightly, with no look at the spectra.
 * Tiles with no training pixel are left out; NaN if that leaves nothing. */
bool proximity_accuracy(const struct ground_truth *truth, const uint8_t *roles, double *accuracy,
                        struct error *err);
