/* The Cube CNN's operations on both back ends. tests/test_cube_cnn_oracle.py checks them against NumPy. */
#include "tests/unit/trial.h"

struct network {
    struct cnn_shape shape;
    int batch, networks;
};

/* Odd and even positions, sizes round the tiles, and one that is too large for shared memory. */
static const struct network networks[] = {
    {{200, 20, 19, 100, 16, ACTIVATION_TANH}, 100, 1}, {{6, 20, 6, 100, 3, ACTIVATION_RELU}, 33, 2},
    {{1, 1, 1, 1, 2, ACTIVATION_TANH}, 1, 1},          {{31, 7, 4, 15, 17, ACTIVATION_TANH}, 301, 7},
    {{72, 27, 18, 16, 33, ACTIVATION_RELU}, 17, 1},    {{103, 41, 1, 300, 200, ACTIVATION_TANH}, 5, 2},
    {{425, 20, 19, 64, 9, ACTIVATION_TANH}, 16, 1},    {{700, 70, 150, 9, 4, ACTIVATION_TANH}, 3, 1},
};

enum { SAMPLES = 77 };

static half_bits *random_spectra(struct trial *trial, int64_t count, int bands) {
    int pitch = spectra_pitch(bands);
    const float *values = trial_random(trial, SAMPLE_F32, count * pitch, -2, 2);
    half_bits *spectra = trial_random(trial, SAMPLE_U16, count * pitch, 0, 0);
    for (int64_t i = 0; i < count * pitch; i++)
        spectra[i] = i % pitch < bands ? half_from_float(values[i]) : 0;
    return trial_input(trial, spectra, sizeof *spectra * count * pitch);
}

/* Halves hold them exactly, so that both devices pool alike. */
static float *random_weights(struct trial *trial, const struct cnn_shape *shape, int count) {
    struct cnn_layout layout = cnn_layout_of(shape);
    const struct cnn_layer layers[] = {layout.filters, layout.hidden, layout.output};
    float *weights = trial_random(trial, SAMPLE_F32, (int64_t)count * layout.size, -2, 2);
    for (int i = 0; i < count * COUNT_OF(layers); i++) {
        const struct cnn_layer *layer = &layers[i % COUNT_OF(layers)];
        float *own = weights + i / COUNT_OF(layers) * layout.size + layer->offset;
        for (int at = 0; at < layer->outputs * layer->stride; at++)
            own[at] = at % layer->stride > layer->inputs
                          ? 0
                          : half_to_float(half_from_float(own[at] / sqrtf((float)layer->inputs + 3)));
    }
    return weights;
}

static void predict_case(struct trial *trial, const void *parameters) {
    const struct cnn_shape *shape = &((const struct network *)parameters)->shape;
    enum { WIDTH = 11, CAPACITY = 9 };
    struct tolerance tolerance = {1e-5, 0.01};
    struct cnn_predict args = {
        *shape,
        trial_input(trial, random_weights(trial, shape, 1), sizeof(float) * cnn_layout_of(shape).size),
        random_spectra(trial, SAMPLES * CONTEXT_SPECTRA, shape->bands),
        .pixels.count = SAMPLES,
        .probabilities = trial_output(trial, SAMPLE_F32, SAMPLES * shape->classes, NULL, tolerance),
        SAMPLES};
    trial->stream->backend->cnn_predict(trial->stream, &args);
    const float *probabilities = trial_read(trial, args.probabilities);
    for (int i = 0; i < SAMPLES; i++) {
        double total = 0;
        for (int c = 0; c < shape->classes; c++)
            total += probabilities[c * SAMPLES + i];
        assert_float_equal(total, 1, 1e-4);
    }

    args.samples = NULL;
    args.window =
        (struct window){WIDTH,
                        20,
                        CAPACITY,
                        shape->bands,
                        spectra_pitch(shape->bands),
                        random_spectra(trial, WIDTH * CAPACITY, shape->bands),
                        .valid = trial_input(trial, trial_random(trial, SAMPLE_U8, WIDTH * CAPACITY, 0, 5),
                                             WIDTH * CAPACITY)};
    args.pixels.first = (struct position){0, 20 - SAMPLES / WIDTH};
    args.probabilities = trial_output(trial, SAMPLE_F32, SAMPLES * shape->classes, NULL, tolerance);
    trial->stream->backend->cnn_predict(trial->stream, &args);
}

/* Compares each layer's values in units of their root mean square, and that too. */
static void compare_layers(struct trial *trial, const struct network *network, const float *values,
                           const float *less, double tolerance) {
    struct cnn_layout layout = cnn_layout_of(&network->shape);
    const int ends[] = {0, layout.hidden.offset, layout.output.offset, layout.size};
    for (int i = 0; i < 3 * network->networks; i++) {
        int first = i / 3 * layout.size + ends[i % 3], count = ends[i % 3 + 1] - ends[i % 3];
        float *scaled = trial_random(trial, SAMPLE_F32, count, 0, 0);
        double squares = 0;
        for (int at = 0; at < count; at++) {
            scaled[at] = values[first + at] - (less ? less[first + at] : 0);
            squares += (double)scaled[at] * scaled[at];
        }
        float size = (float)sqrt(squares / count);
        assert_true(size > 0);
        for (int at = 0; at < count; at++)
            scaled[at] /= size;
        (void)trial_output(trial, SAMPLE_F32, count, scaled, (struct tolerance){tolerance, tolerance});
        (void)trial_output(trial, SAMPLE_F32, 1, &size, (struct tolerance){0, 0.02});
    }
}

/* At a rate of 0 AdamW's moments show the gradients. SGD shows that each step sees the one before. */
static void train_case(struct trial *trial, const struct network *network, enum optimizer optimizer) {
    enum { STEPS = 3 };
    int turns = STEPS * network->networks, count = turns * network->batch,
        size = network->networks * cnn_layout_of(&network->shape).size;
    struct cnn_draw *draws = trial_random(trial, SAMPLE_U16, count * 4, 0, 60000);
    for (int i = 0; i < count; i++)
        draws[i] = (struct cnn_draw){(uint16_t)draws[i].sample % SAMPLES,
                                     draws[i].label % network->shape.classes, draws[i].turn % 8};
    double rate = optimizer == OPTIMIZER_SGD ? 0.004 : 0;
    const float *before = random_weights(trial, &network->shape, network->networks),
                *zeros = trial_random(trial, SAMPLE_F32, size, 0, 0);
    struct tolerance any = {1, 0};
    struct cnn_train args = {
        network->shape,
        {optimizer, 0.05F, 0.1F},
        network->networks,
        network->batch,
        STEPS,
        0,
        random_spectra(trial, SAMPLES * CONTEXT_SPECTRA, network->shape.bands),
        trial_input(trial, draws, sizeof *draws * count),
        trial_input(trial, trial_random(trial, SAMPLE_F32, turns, rate / 2, rate), sizeof(float) * turns),
        trial_output(trial, SAMPLE_F32, size, before, any),
        trial_output(trial, SAMPLE_F32, size, zeros, any),
        trial_output(trial, SAMPLE_F32, size, zeros, any),
        trial_output(trial, SAMPLE_F32, turns, NULL, (struct tolerance){0, 3e-3})};
    trial->stream->backend->cnn_train(trial->stream, &args);
    if (optimizer == OPTIMIZER_SGD) {
        /* Rounding the new weights to halves changes which position wins a few poolings. */
        compare_layers(trial, network, trial_read(trial, args.weights), before, 0.6);
    } else {
        double tolerance = network->shape.activation == ACTIVATION_TANH ? 0.05 : 0.3;
        compare_layers(trial, network, trial_read(trial, args.first_moments), NULL, tolerance);
        compare_layers(trial, network, trial_read(trial, args.second_moments), NULL, tolerance);
    }
}

static void gradient_case(struct trial *trial, const void *parameters) {
    train_case(trial, parameters, OPTIMIZER_ADAMW);
}

static void descent_case(struct trial *trial, const void *parameters) {
    train_case(trial, parameters, OPTIMIZER_SGD);
}

static void run_on_all(trial_case *run) {
    int failures = 0;
    for (int i = 0; i < COUNT_OF(networks); i++) {
        struct error err;
        if (!trial_compare(run, &networks[i], &err)) {
            print_error("network %d: %s\n", i, err.detail);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

static void test_predict(void **state) {
    (void)state;
    run_on_all(predict_case);
}

static void test_gradients(void **state) {
    (void)state;
    run_on_all(gradient_case);
}

static void test_descent(void **state) {
    (void)state;
    run_on_all(descent_case);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_predict), cmocka_unit_test(test_gradients),
                                       cmocka_unit_test(test_descent)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
