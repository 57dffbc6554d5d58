/* Solves many two-class problems at once, each to a stated gap. kernels/svm.h defines the terms.
 *
 * A problem of up to SVM_WORKING_SET samples is plain sequential minimal optimisation. A larger one goes in
 * rounds: its worst violators are optimised together, and then all its pulls are brought up to date. */
#pragma once
#include "workers/methods/svm_model.h"

struct smo_problem {
    struct svm_kernel kernel;
    const float *table; /* on the device */
    int32_t *rows;      /* the samples' places in the table, those of the positive class first */
    int count, positives;
    double highest, lowest, tolerance; /* as in struct svm_working_set */
    double *weights, *pulls;           /* [count], for smo_solve to fill */

    /* Results. */
    double bias, objective;
    int64_t iterations;
};

/* A problem that lacks one of its classes has no weights, and a bias far in favour of the other. */
bool smo_solve(struct task *task, struct smo_problem *problems, int count, const char *stage,
               struct error *err);
