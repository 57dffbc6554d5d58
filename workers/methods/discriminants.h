/* Fisher's linear discriminants, from the within-class and between-class scatter matrices. */
#pragma once
#include "workers/methods/svm_fit.h"

/* From the samples of table[samples->count][samples->features] that have `role`, fills
 * directions[samples->features][count], best first. Along each, the variance within classes is 1. */
bool discriminants_find(const struct svm_samples *samples, const float *table, const uint8_t *roles, int role,
                        int count, float *directions, struct error *err);
