/* Cross-validation folds that respect space, since neighbouring pixels of one field are nearly copies. */
#pragma once
#include "workers/methods/ground_truth.h"

/* Adds fold roles to the training pixels. A fold holds out whole tiles where at least FOLDS tiles train, and
 * otherwise whole groups of a class's pixels that share edges. A class that is one group is cut across its
 * length, and pixels near the part held out do not train in that fold. */
bool folds_assign(const struct ground_truth *truth, uint64_t seed, uint8_t *roles, struct error *err);
