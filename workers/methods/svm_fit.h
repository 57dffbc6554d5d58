/* Fits several multi-class machines, with all their pairs of classes in one batch. */
#pragma once
#include "workers/methods/svm_model.h"

/* The same [count][features] in both memories. */
struct svm_table {
    const float *host, *device;
};

struct svm_samples {
    int count, features, classes;
    const int32_t *labels; /* from 0 */
};

struct svm_fit {
    struct svm_table table;
    const uint8_t *roles; /* the samples that have `role` train */
    int role;
    struct svm_kernel kernel;
    double c, tolerance;
    const double *class_weights; /* each class's bound is `c` times its weight */

    /* Results. */
    struct svm_model model;
    double *objectives; /* of each pair's dual problem, as LIBSVM states them */
    int64_t iterations;
};

/* The host memory that fitting one machine takes while it runs. */
int64_t svm_fit_bytes(const struct svm_samples *samples);

/* The results belong to `owner`. */
bool svm_fit(struct task *task, struct scope *owner, const struct svm_samples *samples, struct svm_fit *fits,
             int count, const char *stage, struct error *err);
