/* Dual objectives to more digits than single-precision kernel values leave them. */
#pragma once
#include "workers/methods/svm_model.h"

/* Works out again, in float64, those of objectives[pairs] whose weights are large enough to magnify the
 * kernel's rounding. The weights themselves suffer far less from it. */
bool svm_objectives_refine(struct task *task, const struct svm_model *model, double *objectives,
                           struct error *err);
