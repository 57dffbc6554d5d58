/* Mini-batch descent for several networks of one shape, side by side. */
#pragma once
#include "workers/methods/cnn_samples.h"

enum schedule {
    SCHEDULE_COSINE,
    SCHEDULE_PLATEAU, /* times 0.9 after each epoch whose loss is no better than the best so far */
    SCHEDULE_CONSTANT,
};

struct cnn_recipe {
    struct cnn_shape shape;
    struct cnn_rule rule;
    enum schedule schedule;
    double rate;
    int batch, steps;
    int epoch_steps;
    bool augment; /* turn and mirror 3x3 contexts, and shift the rings of few labels, at random */
};

/* One network to train: on the samples whose pixels have `role`. */
struct cnn_student {
    const uint8_t *roles;
    int role;
    enum context context;
    uint64_t seed;
};

/* Draws the first weights. */
struct cnn_fit *cnn_fit_open(struct stream *stream, struct scope *scope, const struct cnn_recipe *recipe,
                             const struct cnn_student *students, int count, struct error *err);

/* Trains on these samples until `until` steps have been taken in all. Batches come from one shuffle of a
 * student's samples after another. Fails if a loss stops being finite. */
bool cnn_fit_run(struct task *task, struct cnn_fit *fit, const struct cnn_samples *samples, int until,
                 const char *stage, struct error *err);

/* On the device. */
const float *cnn_fit_weights(const struct cnn_fit *fit, int student);

/* The mean loss of steps `first` to just before `end`. */
double cnn_fit_loss(const struct cnn_fit *fit, int student, int first, int end);
