#include "workers/processes/common/cnn_file.h"

#include "base/json.h"
#include "workers/processes/common/model_parts.h"

static const char KIND[] = "cube-cnn";
enum { FORMAT_VERSION = 1 };

const char *const cnn_activations[] = {[ACTIVATION_RELU] = "relu", [ACTIVATION_TANH] = "tanh", NULL};
const char *const cnn_contexts[] = {[CONTEXT_3X3] = "3x3", [CONTEXT_RINGS] = "rings", "auto", NULL};

/* Each layer's weights and biases come first, in that order. */
enum { LAYERS = 3, SOURCES = 2 * LAYERS, MEANS, DEVIATIONS, GUIDE, TENSORS };

static void describe_tensors(const struct cnn_shape *shape, struct tensor tensors[TENSORS]) {
    const struct tensor described[TENSORS] = {
        {"conv.weight", SAMPLE_F32, 3, .shape = {shape->filters, CONTEXT_SPECTRA, shape->kernel_length}},
        {"conv.bias", SAMPLE_F32, 1, .shape = {shape->filters}},
        {"hidden.weight", SAMPLE_F32, 2, .shape = {shape->hidden, cnn_layout_of(shape).hidden.inputs}},
        {"hidden.bias", SAMPLE_F32, 1, .shape = {shape->hidden}},
        {"output.weight", SAMPLE_F32, 2, .shape = {shape->classes, shape->hidden}},
        {"output.bias", SAMPLE_F32, 1, .shape = {shape->classes}},
        {"bands.source", SAMPLE_I32, 1, .shape = {shape->bands}},
        {"bands.mean", SAMPLE_F32, 1, .shape = {shape->bands}},
        {"bands.deviation", SAMPLE_F32, 1, .shape = {shape->bands}},
        {"guide", SAMPLE_F32, 2, .shape = {GUIDE_COMPONENTS, shape->bands}},
    };
    memcpy(tensors, described, sizeof described);
}

/* Copies between the kernels' layout and the layers' tensors. */
static void move_weights(const struct cnn_shape *shape, float *weights, const struct tensor *tensors,
                         bool to_tensors) {
    struct cnn_layout layout = cnn_layout_of(shape);
    const struct cnn_layer layers[LAYERS] = {layout.filters, layout.hidden, layout.output};
    for (const struct cnn_layer *layer = layers; layer < layers + LAYERS; layer++, tensors += 2)
        for (int row = 0; row < layer->outputs; row++)
            for (int input = 0; input <= layer->inputs; input++) {
                int column = layer == layers
                                 ? input % CONTEXT_SPECTRA * shape->kernel_length + input / CONTEXT_SPECTRA
                                 : input;
                float *own = &weights[layer->offset + row * layer->stride + input];
                float *stored = input == layer->inputs
                                    ? (float *)tensors[1].data + row
                                    : (float *)tensors[0].data + (size_t)row * layer->inputs + column;
                *(to_tensors ? stored : own) = *(to_tensors ? own : stored);
            }
}

bool cnn_file_write(const char *path, const struct cnn_file *stored, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct cnn_model *model = &stored->model;
    const struct cnn_shape *shape = &model->shape;
    struct tensor tensors[TENSORS];
    describe_tensors(shape, tensors);
    for (int i = 0; i < SOURCES; i++) {
        size_t count =
            tensors[i].shape[0] * GREATER(tensors[i].shape[1], 1) * GREATER(tensors[i].shape[2], 1);
        if (!(tensors[i].data = SCOPE_NEW(&scope, float, count, err)))
            return false;
    }
    move_weights(shape, (float *)model->weights, tensors, true);
    tensors[SOURCES].data = model->survey.sources;
    tensors[MEANS].data = model->survey.means;
    tensors[DEVIATIONS].data = model->survey.deviations;
    tensors[GUIDE].data = model->survey.guide;
    json_t *settings =
        json_keep(&scope,
                  json_pack("{si si si si ss ss sb sO}", "bands", shape->bands, "filters", shape->filters,
                            "kernel_length", shape->kernel_length, "hidden", shape->hidden, "activation",
                            cnn_activations[shape->activation], "context", cnn_contexts[model->context],
                            "smoothing", model->smoothing, "image", stored->signature),
                  err);
    if (!settings)
        return false;
    model_put_legend(settings, &stored->legend);
    struct model file = {.kind = KIND, FORMAT_VERSION, settings, tensors, TENSORS};
    return model_write(path, &file, err);
}

static bool read_settings(const struct model *file, struct cnn_file *stored, struct error *err) {
    struct cnn_model *model = &stored->model;
    struct cnn_shape *shape = &model->shape;
    const char *activation = "", *context = "";
    int smoothing = 0;
    bool whole = json_unpack(file->settings, "{si si si si ss ss sb so}", "bands", &shape->bands, "filters",
                             &shape->filters, "kernel_length", &shape->kernel_length, "hidden",
                             &shape->hidden, "activation", &activation, "context", &context, "smoothing",
                             &smoothing, "image", &stored->signature) == 0;
    shape->classes = stored->legend.count;
    shape->activation =
        strcmp(activation, cnn_activations[ACTIVATION_TANH]) ? ACTIVATION_RELU : ACTIVATION_TANH;
    model->context = strcmp(context, cnn_contexts[CONTEXT_RINGS]) ? CONTEXT_3X3 : CONTEXT_RINGS;
    model->smoothing = smoothing;
    model->numbers = stored->legend.numbers;
    return (whole && strcmp(activation, cnn_activations[shape->activation]) == 0 &&
            strcmp(context, cnn_contexts[model->context]) == 0 && cnn_shape_is_possible(shape)) ||
           model_is_damaged(file, "settings", err);
}

bool cnn_file_read(struct scope *scope, const struct file *file, struct cnn_file *stored, struct error *err) {
    struct model read;
    struct tensor tensors[TENSORS];
    struct cnn_model *model = &stored->model;
    *stored = (struct cnn_file){0};
    if (!model_read(scope, file, KIND, FORMAT_VERSION, &read, err) ||
        !model_get_legend(scope, &read, CNN_MAX_CLASSES, &stored->legend, err) ||
        !read_settings(&read, stored, err))
        return false;
    describe_tensors(&model->shape, tensors);
    if (!model_get_tensors(&read, tensors, TENSORS, err))
        return false;
    model->survey = (struct band_survey){model->shape.bands, tensors[SOURCES].data, tensors[MEANS].data,
                                         tensors[DEVIATIONS].data, tensors[GUIDE].data};
    if (!model_check_bands(&read, stored->signature, model->shape.bands, model->survey.sources,
                           model->survey.deviations, err))
        return false;
    float *weights = SCOPE_NEW(scope, float, cnn_layout_of(&model->shape).size, err);
    if (!weights)
        return false;
    move_weights(&model->shape, weights, tensors, false);
    model->weights = weights;
    return cnn_weights_are_possible(&model->shape, weights) || model_is_damaged(&read, "weights", err);
}
