/* The Cube CNN: filters slide along nine spectra with stride 2; max-pooling by 2, which keeps a short last
 * group; an activation; one hidden layer; softmax. Pooling comes first because the activations are monotonic.
 *
 * The CPU computes in float32. CUDA multiplies halves and sums in float32, with float32 master weights. */
#pragma once
#include "kernels/spectra.h"

enum activation { ACTIVATION_RELU, ACTIVATION_TANH };
enum optimizer { OPTIMIZER_ADAMW, OPTIMIZER_SGD };

struct cnn_shape {
    int bands, filters, kernel_length, hidden, classes;
    enum activation activation;
};

/* A row of `stride` floats per output: a weight per input, the bias, then zeros. */
struct cnn_layer {
    int outputs, inputs, stride;
    int offset; /* among the network's weights */
};

struct cnn_layout {
    int positions, pooled;    /* along the spectrum, before and after pooling */
    struct cnn_layer filters; /* input = tap * 9 + spectrum */
    struct cnn_layer hidden;  /* input = filter * pooled + place */
    struct cnn_layer output;
    int size; /* floats in all */
};

EVERYWHERE struct cnn_layer cnn_next_layer(int outputs, int inputs, int *size) {
    struct cnn_layer layer = {outputs, inputs, ROUND_UP(inputs + 1, 16), *size};
    *size += outputs * layer.stride;
    return layer;
}

EVERYWHERE struct cnn_layout cnn_layout_of(const struct cnn_shape *shape) {
    struct cnn_layout layout;
    layout.positions = (shape->bands - shape->kernel_length) / 2 + 1;
    layout.pooled = DIVIDE_UP(layout.positions, 2);
    layout.size = 0;
    layout.filters = cnn_next_layer(shape->filters, shape->kernel_length * CONTEXT_SPECTRA, &layout.size);
    layout.hidden = cnn_next_layer(shape->hidden, shape->filters * layout.pooled, &layout.size);
    layout.output = cnn_next_layer(shape->classes, shape->hidden, &layout.size);
    return layout;
}

/* ReLU stops short of a half's largest value. */
EVERYWHERE float cnn_activate(enum activation activation, float x) {
    return activation == ACTIVATION_TANH ? tanh_fast(x) : clamp_float(x, 0, 60000);
}

/* The activation's derivative, from its result. */
EVERYWHERE float cnn_slope(enum activation activation, float y) {
    return activation == ACTIVATION_TANH ? 1 - y * y : y > 0 ? 1.F : 0.F;
}

EVERYWHERE float cnn_target(bool is_label, float label_smoothing, int classes) {
    return (is_label ? 1 - label_smoothing : 0) + label_smoothing / (float)classes;
}

/* One sample of a batch. */
struct cnn_draw {
    int32_t sample;
    uint16_t label;
    uint16_t turn; /* one of the square's eight symmetries, for 3x3 context; 0 leaves it as it is */
};

/* Which of a sample's spectra a draw gives as input `spectrum`. */
EVERYWHERE int cnn_turned(int spectrum, int turn) {
    int x = spectrum % 3, y = spectrum / 3;
    x = turn & 1 ? 2 - x : x;
    y = turn & 2 ? 2 - y : y;
    return turn & 4 ? x * 3 + y : y * 3 + x;
}

struct cnn_rule {
    enum optimizer optimizer;
    float weight_decay, label_smoothing;
};

/* AdamW's constants are PyTorch's. */
#define ADAM_FIRST 0.9
#define ADAM_SECOND 0.999

/* What all weights share in one step. */
struct cnn_step {
    enum optimizer optimizer;
    float weight_decay;
    float first_correction, second_correction; /* of AdamW's moments, for their start at zero */
};

static inline struct cnn_step cnn_step_at(const struct cnn_rule *rule, int64_t step) {
    struct cnn_step made = {rule->optimizer, rule->weight_decay,
                            (float)(1 / (1 - pow(ADAM_FIRST, (double)step + 1))),
                            (float)(1 / (1 - pow(ADAM_SECOND, (double)step + 1)))};
    return made;
}

/* Returns the new weight. SGD leaves the moments alone. */
EVERYWHERE float cnn_descend(const struct cnn_step *step, float rate, float weight, float gradient,
                             float *first, float *second) {
    if (step->optimizer == OPTIMIZER_ADAMW) {
        float mean = (float)ADAM_FIRST * *first + (float)(1 - ADAM_FIRST) * gradient;
        float square = (float)ADAM_SECOND * *second + (float)(1 - ADAM_SECOND) * gradient * gradient;
        *first = fabsf(mean) < 1e-20F ? 0 : mean; /* a dead unit's would decay into slow subnormal numbers */
        *second = square < 1e-30F ? 0 : square;
        gradient = over_root(mean * step->first_correction, square * step->second_correction, 1e-8F);
    }
    return weight - rate * (gradient + step->weight_decay * weight);
}

/* Runs `steps` steps of mini-batch descent on each of several networks of one shape. */
struct cnn_train {
    struct cnn_shape shape;
    struct cnn_rule rule;
    int networks, batch, steps;
    int64_t steps_before;
    const half_bits *samples;                        /* [][CONTEXT_SPECTRA][pitch] */
    const struct cnn_draw *draws;                    /* [networks][steps][batch] */
    const float *rates;                              /* [steps][networks] */
    float *weights, *first_moments, *second_moments; /* [networks][layout.size] */
    float *losses; /* [steps][networks]: the batch's mean cross-entropy, before its update */
};

/* Class probabilities of `pixels.count` gathered samples or, where `samples` is NULL, of the 3x3 contexts of
 * a window's pixels. */
struct cnn_predict {
    struct cnn_shape shape;
    const float *weights;
    const half_bits *samples;
    struct window window;
    struct pixels pixels;
    float *probabilities; /* class c of sample i is at c * class_stride + i */
    int64_t class_stride;
};

/* An input is one of these spectra: number cnn_input(...). */
EVERYWHERE const half_bits *cnn_spectra(const struct cnn_predict *args) {
    return args->samples ? args->samples : args->window.spectra;
}

EVERYWHERE int cnn_input(const struct cnn_predict *args, int sample, int spectrum) {
    if (args->samples)
        return sample * CONTEXT_SPECTRA + spectrum;
    struct position at =
        context_neighbour(&args->window, pixels_at(&args->pixels, &args->window, sample), spectrum);
    return (int)window_place(&args->window, at.x, at.y);
}
