/* Holds labelled pixels out of training. */
#pragma once
#include "workers/methods/ground_truth.h"

enum split_kind { SPLIT_NONE, SPLIT_RANDOM, SPLIT_BLOCKS };

struct split_rule {
    enum split_kind kind;
    double fraction;   /* of the labelled pixels, to train on */
    int64_t per_class; /* in place of `fraction`, when above 0; random splits only */
    int block_size, gap;
};

/* Of the pixels that have ROLE_TRAIN, gives some ROLE_TEST instead, and those in a gap no role.
 *
 * A random split draws from each class apart: at least one pixel, and never all of several. A class with no
 * more than `per_class` pixels gives half. A block split draws whole squares until they hold the fraction. */
bool split_apply(const struct ground_truth *truth, const struct split_rule *rule, uint64_t seed,
                 uint8_t *roles, struct error *err);

/* Pixels of each class that have a role; `counts` is [classes]. Returns their sum. */
int64_t split_count(const struct ground_truth *truth, const uint8_t *roles, int role, int64_t *counts);
