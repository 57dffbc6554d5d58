/* A basis learnt from vectors on the device, by PCA or by NMF, and the scores of vectors in it. */
#pragma once
#include "workers/methods/task.h"

enum { BASIS_MAX_COMPONENTS = NMF_MAX_COMPONENTS };

/* In host memory. */
struct basis {
    int length, components;
    const float *vectors; /* [length][components], each of unit length */
    const float *mean;    /* [length] for PCA; NULL for NMF, whose scores are non-negative least squares */
};

/* [count][length] on the device. Each is a square image. */
struct vectors {
    float *data;
    int count, length;
};

/* Both leave out components that the data do not have. The basis belongs to the task's scope.
 * PCA takes the mean from the vectors, in place, and makes `passes` of the eigensolver. */
bool basis_by_pca(struct task *task, struct vectors vectors, int components, int passes, struct basis *basis,
                  struct error *err);
bool basis_by_nmf(struct task *task, struct vectors vectors, int components, int iterations, uint64_t seed,
                  struct basis *basis, struct error *err);

/* The error for vectors that do not differ. */
bool basis_refuse_alike(struct error *err);

/* Queues scores[count][components], on the device. Unless the vectors are `centred` already, PCA takes the
 * mean from them in place. */
bool basis_score(struct task *task, const struct basis *basis, struct vectors vectors, bool centred,
                 float *scores, struct error *err);
