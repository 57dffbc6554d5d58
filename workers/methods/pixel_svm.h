/* A support vector machine on single spectra. */
#pragma once
#include "workers/methods/band_survey.h"
#include "workers/methods/map.h"
#include "workers/methods/svm_train.h"

/* In host memory. A feature is (the value of the survey's band i - origins[i]) / units[i]. */
struct pixel_svm {
    struct svm_model svm;
    struct band_survey survey; /* without its guide */
    const float *origins, *units;
    const uint16_t *numbers; /* the user's, per class */
};

struct pixel_svm_run {
    const struct cubes *cubes;
    const struct ground_truth *truth;
    const struct band_survey *survey; /* for its choice of bands */
    int classes;                      /* of the truth, from the first, that the model is to have */
    uint8_t *roles;                   /* cross-validation adds to them */
    uint64_t seed;
    bool standardise; /* by the training pixels */

    /* Results, which belong to the task's scope. The model lacks its `numbers`. */
    struct pixel_svm model;
    struct svm_training training; /* without its samples */
};

bool pixel_svm_train(struct task *task, const struct svm_recipe *recipe, struct pixel_svm_run *run,
                     struct error *err);

/* Applies it to every valid pixel, strip by strip. */
bool pixel_svm_classify(struct task *task, const struct pixel_svm *model, const struct cube *cube,
                        map_taker *take, void *context, struct error *err);
