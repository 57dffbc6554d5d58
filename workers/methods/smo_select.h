/* Chooses the samples of a large problem that its next round optimises. */
#pragma once
#include "workers/methods/smo.h"

static inline bool smo_can_rise(const struct smo_problem *problem, int index) {
    return problem->weights[index] < (index < problem->positives ? problem->highest : 0);
}

static inline bool smo_can_fall(const struct smo_problem *problem, int index) {
    return problem->weights[index] > (index < problem->positives ? 0 : problem->lowest);
}

/* Replaces the `count` places in `chosen` by SVM_WORKING_SET others, ascending. Up to half are those of the
 * last round whose weights are off their bounds; the rest pull hardest to rise and to fall, in equal parts.
 */
bool smo_select(const struct smo_problem *problem, int round, int32_t *chosen, int count, struct error *err);
