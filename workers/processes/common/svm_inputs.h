/* The inputs and the report of any process that trains a support vector machine. */
#pragma once
#include "workers/methods/svm_train.h"
#include "workers/process.h"

struct svm_inputs {
    int kernel;
    struct list c, gamma, class_weights; /* of double */
    bool balanced;
    double gamma_scale, tolerance;
};

/* By enum value, NULL-ended. */
extern const char *const svm_kernels[];

/* Rows of a process's input table, for arguments that hold a struct svm_inputs at offset `at`. */
#define SVM_AT(at, member) ((at) + offsetof(struct svm_inputs, member))
// clang-format off
#define SVM_INPUTS(at, usual_c, usual_scale)                                                                  \
    {"kernel", "The SVM's kernel: `rbf` is exp(-gamma |a - b|^2).",                                           \
     INPUT_CHOICE, SVM_AT(at, kernel), .choices = svm_kernels, .fallback = "\"rbf\""},                        \
    {"c", "The cost of a sample on the wrong side of its margin. A list is searched by cross-validation.",    \
     INPUT_NUMBER, SVM_AT(at, c), .list = true, .minimum = 1e-9, .maximum = 1e9, .fallback = usual_c},        \
    {"gamma", "Of the `rbf` kernel. A list is searched by cross-validation. Unset, `gamma_scale` sets it.",   \
     INPUT_NUMBER, SVM_AT(at, gamma), .list = true, .minimum = 1e-30, .maximum = 1e30},                       \
    {"gamma_scale", "An unset `gamma` is this / (the number of features x the variance of all their values).",\
     INPUT_NUMBER, SVM_AT(at, gamma_scale), .minimum = 1e-6, .maximum = 1e6, .fallback = usual_scale},        \
    {"class_weights", "What multiplies `c` for each class that trains, in the order of the report's "         \
     "`classes`.", INPUT_NUMBER, SVM_AT(at, class_weights), .list = true, .minimum = 1e-6, .maximum = 1e6},   \
    {"balanced", "Also weighs each class by the inverse of its share of the samples.",                        \
     INPUT_BOOLEAN, SVM_AT(at, balanced), .fallback = "false"},                                               \
    {"tolerance", "The SVM is trained until its optimality gap is below this.",                               \
     INPUT_NUMBER, SVM_AT(at, tolerance), .minimum = 1e-7, .maximum = 0.5, .fallback = "0.001"}
// clang-format on

/* Refuses inputs that contradict each other, or the number of classes. */
bool svm_inputs_recipe(const struct svm_inputs *inputs, int classes, struct svm_recipe *recipe,
                       struct error *err);

/* Adds `c`, `gamma`, `support_vectors`, `smo_iterations`, `dual_objectives` and `cross_validation`. */
void svm_report(json_t *report, const struct svm_training *training);
