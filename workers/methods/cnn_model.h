/* A trained Cube CNN, with all that is needed to apply it to a scene. */
#pragma once
#include "kernels/cnn.h"
#include "workers/methods/band_survey.h"

/* Sizes within which every index fits 32 bits. */
enum {
    CNN_MAX_FILTERS = 256,
    CNN_MAX_HIDDEN = 4096,
    CNN_MAX_CLASSES = 1024,
    CNN_MAX_WEIGHTS = 32000000,
    CNN_MAX_BATCH = 8192,
};

struct cnn_model {
    struct cnn_shape shape;
    enum context context;
    bool smoothing;
    struct band_survey survey;
    const uint16_t *numbers; /* the user's, per class */
    const float *weights;    /* in host memory, as cnn_layout_of lays them out */
};

/* The paper's 19 where the bands allow. */
int cnn_default_kernel_length(int bands);

/* Whether it is within the limits above, and its kernel within its bands. */
bool cnn_shape_is_possible(const struct cnn_shape *shape);

/* Whether each is a number that a half can hold. */
bool cnn_weights_are_possible(const struct cnn_shape *shape, const float *weights);

/* How many times `samples` samples can be classified in some tens of milliseconds, from 1 to `most`. */
int cnn_fits_in_a_moment(const struct stream *stream, const struct cnn_shape *shape, int samples, int most);
