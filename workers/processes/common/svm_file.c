#include "workers/processes/common/svm_file.h"

#include "base/json.h"
#include "workers/processes/common/svm_inputs.h"

static const char KIND[] = "svm";
enum { FORMAT_VERSION = 1 };
enum { STARTS, VECTORS, WEIGHTS, BIASES };
enum { SOURCES, MEANS, DEVIATIONS, ORIGINS, UNITS, BAND_TENSORS };

static void describe_svm(const struct svm_model *svm, struct tensor *tensors) {
    tensors[STARTS] = (struct tensor){"svm.class_start", SAMPLE_I32, 1, {svm->classes + 1}, svm->starts};
    tensors[VECTORS] =
        (struct tensor){"svm.vectors", SAMPLE_F32, 2, {svm->count, svm->kernel.features}, svm->vectors};
    tensors[WEIGHTS] =
        (struct tensor){"svm.weights", SAMPLE_F64, 2, {svm->classes - 1, svm->count}, svm->weights};
    tensors[BIASES] = (struct tensor){"svm.biases", SAMPLE_F64, 1, {svm_pairs(svm->classes)}, svm->biases};
}

void svm_file_put(const struct svm_model *svm, json_t *settings, struct tensor *tensors) {
    json_put(settings, "svm",
             json_pack("{ss sf si si}", "kernel", svm_kernels[svm->kernel.kind], "gamma", svm->kernel.gamma,
                       "features", svm->kernel.features, "vectors", svm->count));
    describe_svm(svm, tensors);
}

bool svm_file_get(const struct model *file, int classes, struct svm_model *svm, struct error *err) {
    const char *name = NULL;
    double gamma = 0;
    *svm = (struct svm_model){.classes = classes};
    bool whole = json_unpack(file->settings, "{s{ss sF si si}}", "svm", "kernel", &name, "gamma", &gamma,
                             "features", &svm->kernel.features, "vectors", &svm->count) == 0;
    int kind = model_choice(svm_kernels, name);
    if (!whole || kind < 0 || gamma < 0 || gamma > 1e38 || svm->count < 1 || svm->count > SVM_MAX_SAMPLES ||
        svm->kernel.features < 1 || svm->kernel.features > SVM_MAX_FEATURES)
        return model_is_damaged(file, "SVM's settings", err);
    struct tensor tensors[SVM_TENSORS];
    describe_svm(svm, tensors);
    if (!model_get_tensors(file, tensors, SVM_TENSORS, err))
        return false;
    *svm = (struct svm_model){{kind, (float)gamma, svm->kernel.features},
                              classes,
                              svm->count,
                              tensors[STARTS].data,
                              tensors[VECTORS].data,
                              tensors[WEIGHTS].data,
                              tensors[BIASES].data};
    bool ordered = svm->starts[0] == 0 && svm->starts[classes] == svm->count;
    for (int c = 0; c < classes; c++)
        ordered &= svm->starts[c] <= svm->starts[c + 1];
    return ordered || model_is_damaged(file, "support vectors", err);
}

static void describe_bands(const struct pixel_svm *model, struct tensor *tensors) {
    int bands = model->svm.kernel.features;
    tensors[SOURCES] = (struct tensor){"bands.source", SAMPLE_I32, 1, {bands}, model->survey.sources};
    tensors[MEANS] = (struct tensor){"bands.mean", SAMPLE_F32, 1, {bands}, model->survey.means};
    tensors[DEVIATIONS] =
        (struct tensor){"bands.deviation", SAMPLE_F32, 1, {bands}, model->survey.deviations};
    tensors[ORIGINS] = (struct tensor){"features.origin", SAMPLE_F32, 1, {bands}, model->origins};
    tensors[UNITS] = (struct tensor){"features.unit", SAMPLE_F32, 1, {bands}, model->units};
}

bool pixel_svm_file_write(const char *path, const struct pixel_svm_file *stored, struct error *err) {
    SCOPED struct scope scope = {0};
    struct tensor tensors[BAND_TENSORS + SVM_TENSORS];
    json_t *settings = json_keep(&scope, json_pack("{sO}", "image", stored->signature), err);
    if (!settings)
        return false;
    model_put_legend(settings, &stored->legend);
    describe_bands(&stored->model, tensors);
    svm_file_put(&stored->model.svm, settings, tensors + BAND_TENSORS);
    struct model file = {.kind = KIND, FORMAT_VERSION, settings, tensors, COUNT_OF(tensors)};
    return model_write(path, &file, err);
}

bool pixel_svm_file_read(struct scope *scope, const struct file *file, struct pixel_svm_file *stored,
                         struct error *err) {
    struct model read;
    struct tensor tensors[BAND_TENSORS];
    struct pixel_svm *model = &stored->model;
    *stored = (struct pixel_svm_file){0};
    if (!model_read(scope, file, KIND, FORMAT_VERSION, &read, err) ||
        !model_get_legend(scope, &read, SVM_MAX_CLASSES, &stored->legend, err) ||
        !svm_file_get(&read, stored->legend.count, &model->svm, err))
        return false;
    describe_bands(model, tensors);
    if (!model_get_tensors(&read, tensors, BAND_TENSORS, err))
        return false;
    int bands = model->svm.kernel.features;
    const int32_t *sources = tensors[SOURCES].data;
    *model = (struct pixel_svm){model->svm,
                                {bands, sources, tensors[MEANS].data, tensors[DEVIATIONS].data, NULL},
                                tensors[ORIGINS].data,
                                tensors[UNITS].data,
                                stored->legend.numbers};
    stored->signature = json_object_get(read.settings, "image");
    return model_check_bands(&read, stored->signature, bands, sources, model->survey.deviations, err) &&
           model_check_bands(&read, stored->signature, bands, sources, model->units, err);
}
