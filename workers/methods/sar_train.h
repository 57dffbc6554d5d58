/* Trains a recogniser of SAR chips. */
#pragma once
#include "workers/methods/sar_model.h"
#include "workers/methods/svm_train.h"

struct sar_recipe {
    struct chip_form form;
    struct chip_cut cut;
    enum sar_features features;
    int components;    /* of the basis, at most */
    int discriminants; /* for LDA, at most */
    int iterations;    /* passes of the eigensolver, or iterations of NMF */
    uint64_t seed;
    struct svm_recipe svm;
};

struct sar_training {
    struct sar_windows windows;
    const int32_t *labels; /* each chip's class, from 0 */
    int classes;

    /* Results, which belong to the task's scope. */
    struct sar_model model;
    struct svm_training svm;
    int basis_chips; /* that the basis was learnt from: an even sample, where all would take too much memory
                      */
};

bool sar_train(struct task *task, const struct sar_recipe *recipe, struct sar_training *training,
               struct error *err);
