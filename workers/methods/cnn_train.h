/* Trains a Cube CNN for each of several splits of the same ground truth, all side by side. */
#pragma once
#include "workers/methods/cnn_fit.h"

enum { CNN_CONTEXT_AUTO = CONTEXT_RINGS + 1, CNN_CURVE_POINTS = 100 };

struct cnn_run {
    uint8_t *roles; /* cross-validation adds to them */
    uint64_t seed;

    /* Results. */
    enum context context;
    double estimates[2]; /* each context's cross-validated accuracy, or NaN */
    float *weights;      /* in host memory */
    struct cnn_curve_point {
        int step;
        double loss; /* the mean since the point before */
    } curve[CNN_CURVE_POINTS];
    int curve_points;
};

struct cnn_training {
    const struct cubes *cubes;
    const struct ground_truth *truth;
    const struct band_survey *survey;
    struct cnn_recipe recipe;
    int context; /* an enum context, or CNN_CONTEXT_AUTO */
    /* Samples that need more are dealt into up to 32 parts, which are gathered and trained on in turn. */
    int64_t sample_bytes;
    struct cnn_run *runs;
    int run_count;
};

bool cnn_train(struct task *task, const struct cnn_training *training, struct error *err);
