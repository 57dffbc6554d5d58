/* A trained one-against-one support vector machine, and its use on the device. */
#pragma once
#include "kernels/svm.h"
#include "workers/methods/task.h"

enum { SVM_MAX_FEATURES = 4096, SVM_MAX_SAMPLES = 5000000 };

/* In host memory, arranged as struct svm_vote says. */
struct svm_model {
    struct svm_kernel kernel;
    int classes, count;
    const int32_t *starts; /* [classes + 1]: the vectors are sorted by class */
    const float *vectors;  /* [count][features] */
    const double *weights; /* [classes - 1][count] */
    const double *biases;  /* [pairs] */
};

static inline int svm_pairs(int classes) {
    return classes * (classes - 1) / 2;
}

/* How many kernel values the device computes in some tens of milliseconds. */
int64_t svm_values_in_a_moment(const struct stream *stream, int features);

struct svm_predictor {
    struct svm_model model; /* on the device */
    int chunk;
    int lanes; /* chunks at once */
    double *sums;
    const float *squares; /* as in struct svm_sums */
};

/* `most` is the most queries in one call. */
bool svm_predictor_open(struct stream *stream, struct scope *scope, const struct svm_model *model,
                        int64_t most, struct svm_predictor *predictor, struct error *err);

/* Queues the classes and confidence of the queries. All three are in device memory. */
bool svm_predict(struct task *task, const struct svm_predictor *predictor, struct svm_rows queries,
                 int32_t *winners, float *confidence, struct error *err);

/* `count` of the rows, from `first` on. */
struct svm_rows svm_rows_part(struct svm_rows rows, int first, int count);
