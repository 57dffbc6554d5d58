/* Trains a support vector machine, first choosing among several `c` and `gamma` by cross-validation. */
#pragma once
#include "workers/methods/ground_truth.h"
#include "workers/methods/svm_fit.h"

enum { SVM_MAX_CANDIDATES = 400 };

struct svm_recipe {
    enum svm_kernel_kind kernel;
    const double *c, *gamma;
    int c_count, gamma_count;
    const double *class_weights; /* or NULL */
    bool balanced;               /* also weighs each class by the inverse of its share */
    double tolerance;
    double gamma_scale; /* with no gamma, it is this / (features x the variance of all their values) */
};

static inline int svm_candidates(const struct svm_recipe *recipe) {
    return recipe->c_count * GREATER(recipe->gamma_count, 1);
}

struct svm_candidate {
    double c, gamma;
    double accuracy; /* over all folds; NaN where there is no search */
};

struct svm_training {
    struct svm_samples samples;
    struct svm_table table;
    /* For features that were learnt from the labels: each fold's, learnt without it. Otherwise NULL. */
    const struct svm_table *fold_tables;
    const uint8_t *roles; /* ROLE_TRAIN and, for a search, the fold roles */

    /* Results, which belong to the task's scope. */
    struct svm_candidate *candidates; /* by `c`, then by `gamma` */
    int candidate_count, chosen;      /* the first of the most accurate */
    double *class_weights;
    struct svm_fit fit;
};

bool svm_train(struct task *task, const struct svm_recipe *recipe, struct svm_training *training,
               struct error *err);
