#include "workers/processes/common/sar_file.h"

#include "base/json.h"
#include "workers/processes/common/svm_file.h"

static const char KIND[] = "sar";
enum { FORMAT_VERSION = 1 };

const char *const sar_feature_names[] = {[SAR_PCA] = "pca", [SAR_LDA] = "lda", [SAR_NMF] = "nmf", NULL};
const char *const sar_normalisations[] = {
    [CHIP_UNIT] = "unit", [CHIP_STANDARD] = "standard", [CHIP_AS_IS] = "none", NULL};

/* NMF has those before MEAN, and PCA those before DISCRIMINANTS. */
enum { COUNTS, KNOWN, BASIS, MEAN, DISCRIMINANTS, TENSORS };

/* Returns how many the model has. */
static int describe_tensors(const struct sar_file *stored, struct tensor tensors[TENSORS]) {
    const struct sar_model *model = &stored->model;
    const struct basis *basis = &model->basis;
    const struct tensor described[TENSORS] = {
        {"training.counts", SAMPLE_I64, 1, {stored->legend.count}, stored->training_counts},
        {"training.scores", SAMPLE_F32, 2, {model->known_count, basis->components}, model->known},
        {"basis", SAMPLE_F32, 2, {basis->length, basis->components}, basis->vectors},
        {"mean", SAMPLE_F32, 1, {basis->length}, basis->mean},
        {"discriminants",
         SAMPLE_F32,
         2,
         {basis->components, model->svm.kernel.features},
         model->discriminants},
    };
    memcpy(tensors, described, sizeof described);
    return model->features == SAR_NMF ? MEAN : model->features == SAR_PCA ? DISCRIMINANTS : TENSORS;
}

#define SETTINGS_FORMAT "{si si sf sf ss sb ss si si sf sf}"

bool sar_file_write(const char *path, const struct sar_file *stored, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct sar_model *model = &stored->model;
    struct tensor tensors[TENSORS + SVM_TENSORS];
    int count = describe_tensors(stored, tensors);
    json_t *settings =
        json_keep(&scope,
                  json_pack(SETTINGS_FORMAT, "crop", model->form.crop, "shift", model->form.shift, "power",
                            model->cut.power, "despeckle", model->cut.despeckle, "normalization",
                            sar_normalisations[model->form.normalisation], "center", model->cut.centre,
                            "features", sar_feature_names[model->features], "components",
                            model->basis.components, "training_chips", model->known_count, "usual_distance",
                            model->usual_distance, "unknown_beyond", stored->unknown_beyond),
                  err);
    if (!settings)
        return false;
    for (int c = 0; c < stored->legend.count; c++)
        json_push(settings, "classes", json_text(stored->legend.names[c]));
    svm_file_put(&model->svm, settings, tensors + count);
    struct model file = {.kind = KIND, FORMAT_VERSION, settings, tensors, count + SVM_TENSORS};
    return model_write(path, &file, err);
}

static bool read_classes(struct scope *scope, const struct model *file, struct legend *legend,
                         struct error *err) {
    const json_t *classes = json_object_get(file->settings, "classes");
    size_t count = json_array_size(classes);
    if (count < 2 || count > SVM_MAX_CLASSES)
        return model_is_damaged(file, "classes", err);
    const char **names = SCOPE_NEW(scope, const char *, count, err);
    for (size_t c = 0; names && c < count; c++)
        if (!(names[c] = json_string_value(json_array_get(classes, c))))
            return model_is_damaged(file, "classes", err);
    *legend = (struct legend){(int)count, NULL, names};
    return names;
}

static bool read_settings(const struct model *file, struct sar_file *stored, struct error *err) {
    struct sar_model *model = &stored->model;
    struct chip_form *form = &model->form;
    const char *normalisation_name = NULL, *features_name = NULL;
    struct chip_cut *cut = &model->cut;
    int centre = 0;
    bool whole =
        json_unpack(file->settings, SETTINGS_FORMAT, "crop", &form->crop, "shift", &form->shift, "power",
                    &cut->power, "despeckle", &cut->despeckle, "normalization", &normalisation_name, "center",
                    &centre, "features", &features_name, "components", &model->basis.components,
                    "training_chips", &model->known_count, "usual_distance", &model->usual_distance,
                    "unknown_beyond", &stored->unknown_beyond) == 0;
    int normalisation = model_choice(sar_normalisations, normalisation_name),
        features = model_choice(sar_feature_names, features_name), components = model->basis.components;
    if (!whole || normalisation < 0 || features < 0 || form->crop < SAR_MIN_CROP ||
        form->crop > SAR_MAX_CROP || cut->power <= 0 || cut->power > 1 || cut->despeckle < 0 ||
        cut->despeckle > CHIP_MAX_DESPECKLE || components < 1 || components > BASIS_MAX_COMPONENTS ||
        model->known_count < 1 || (features != SAR_LDA && components != model->svm.kernel.features))
        return model_is_damaged(file, "settings", err);
    form->normalisation = normalisation;
    cut->centre = centre;
    model->features = features;
    model->basis.length = form->crop * form->crop;
    return true;
}

bool sar_file_read(struct scope *scope, const struct file *file, struct sar_file *stored, struct error *err) {
    struct model read;
    struct tensor tensors[TENSORS];
    struct sar_model *model = &stored->model;
    *stored = (struct sar_file){0};
    if (!model_read(scope, file, KIND, FORMAT_VERSION, &read, err) ||
        !read_classes(scope, &read, &stored->legend, err) ||
        !svm_file_get(&read, stored->legend.count, &model->svm, err) || !read_settings(&read, stored, err) ||
        !model_get_tensors(&read, tensors, describe_tensors(stored, tensors), err))
        return false;
    stored->training_counts = tensors[COUNTS].data;
    model->known = tensors[KNOWN].data;
    model->basis.vectors = tensors[BASIS].data;
    model->basis.mean = tensors[MEAN].data;
    model->discriminants = tensors[DISCRIMINANTS].data;
    return true;
}
