#include "workers/methods/sar_train.h"

#include "workers/methods/discriminants.h"
#include "workers/methods/random.h"

#include <stdlib.h>

static const int64_t BASIS_VALUES = 1 << 27;
static const double USUAL_SHARE = 0.99;

/* Chips whose distance to all the others is measured, so that the time is not their square. */
enum { MOST_MEASURED = 8192 };

/* Fills `scores`, which has room for the recipe's components. */
static bool learn_basis(struct task *task, const struct sar_recipe *recipe, struct sar_training *training,
                        float *scores, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct chip_form *form = &recipe->form;
    struct task learning = task_part(task, 0, 0.8), scoring = task_part(task, 0.8, 1);
    struct basis *basis = &training->model.basis;
    int64_t length = (int64_t)form->crop * form->crop, values = length * chip_copies(form);
    int step = (int)DIVIDE_UP(training->windows.count * values, BASIS_VALUES);
    int chips = training->basis_chips = DIVIDE_UP(training->windows.count, step);
    struct vectors samples = {DEVICE_NEW(task->stream, &scope, float, chips *values, err),
                              chips * chip_copies(form), (int)length};
    if (!samples.data)
        return false;
    DEVICE_RUN(task->stream, chips_sample, *form, training->windows.data, chips, step, samples.data);
    if (!(recipe->features == SAR_NMF
              ? basis_by_nmf(&learning, samples, recipe->components, recipe->iterations, recipe->seed, basis,
                             err)
              : basis_by_pca(&learning, samples, recipe->components, recipe->iterations, basis, err)))
        return false;
    return step == 1 ? basis_score(&scoring, basis, samples, true, scores, err)
                     : sar_score(&scoring, form, basis, training->windows, scores, err);
}

/* Deals each class's chips to the folds in a random order. A chip's copies all go with it, and only the
 * unshifted one is examined, as in recognition. */
static bool label_samples(struct scope *scope, const struct sar_recipe *recipe, struct sar_training *training,
                          struct error *err) {
    int chips = training->windows.count, copies = chip_copies(&recipe->form), dealt[SVM_MAX_CLASSES] = {0};
    int32_t *order = SCOPE_NEW(scope, int32_t, chips, err);
    int32_t *labels = SCOPE_NEW(scope, int32_t, (size_t)chips * copies, err);
    uint8_t *roles = SCOPE_NEW(scope, uint8_t, (size_t)chips * copies, err);
    if (!order || !labels || !roles)
        return false;
    struct random random = random_start(recipe->seed, "folds");
    for (int i = 0; i < chips; i++) {
        int other = (int)random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < chips; i++) {
        int label = training->labels[order[i]], held = (label + dealt[label]++) % FOLDS, role = ROLE_TRAIN;
        for (int fold = 0; fold < FOLDS; fold++)
            role |= fold == held ? 0 : ROLE_FOLD_TRAIN(fold);
        for (int copy = 0; copy < copies; copy++) {
            labels[order[i] * copies + copy] = label;
            roles[order[i] * copies + copy] = role | (copy ? 0 : ROLE_FOLD_TEST(held));
        }
    }
    training->svm.samples =
        (struct svm_samples){chips * copies, training->model.basis.components, training->classes, labels};
    training->svm.roles = roles;
    return true;
}

/* The discriminants of the samples that have the role, and every sample's place along them. */
static const float *discriminate(struct task *task, const struct svm_training *scores, int role, size_t count,
                                 struct svm_table *table, struct error *err) {
    struct stream *stream = task->stream;
    size_t components = scores->samples.features, bytes = sizeof(float) * count * scores->samples.count;
    float *directions = SCOPE_NEW(task->scope, float, components *count, err);
    struct staging features;
    if (!directions || !device_staging(stream, task->scope, bytes, &features, err) ||
        !discriminants_find(&scores->samples, scores->table.host, scores->roles, role, (int)count, directions,
                            err))
        return NULL;
    const float *copy = device_view(stream, task->scope, directions, components * count, sizeof(float), err);
    if (!copy)
        return NULL;
    DEVICE_RUN(stream, gemm, PRECISION_F32, scores->samples.count, count, components, 1, 0,
               scores->table.device, copy, .c = features.device);
    device_copy(stream, features.host, features.device, bytes);
    *table = (struct svm_table){features.host, features.device};
    return device_wait(stream, err) ? directions : NULL;
}

static bool learn_discriminants(struct task *task, const struct sar_recipe *recipe,
                                struct sar_training *training, struct error *err) {
    const struct svm_training scores = training->svm;
    int count = LESSER(recipe->discriminants, scores.samples.features);
    struct svm_table *folds = SCOPE_NEW(task->scope, struct svm_table, FOLDS, err);
    if (!folds)
        return false;
    for (int fold = 0; svm_candidates(&recipe->svm) > 1 && fold < FOLDS; fold++)
        if (!discriminate(task, &scores, ROLE_FOLD_TRAIN(fold), count, &folds[fold], err))
            return false;
    training->svm.fold_tables = folds;
    training->svm.samples.features = count;
    training->model.discriminants = discriminate(task, &scores, ROLE_TRAIN, count, &training->svm.table, err);
    return training->model.discriminants;
}

static int by_value(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Equal chips may get scores that differ in the last place, as BLAS rounds a matrix's last rows differently.
 */
static bool differ_beyond_rounding(const float *scores, size_t chips, size_t components) {
    float largest = 0, difference = 0;
    for (size_t i = 0; i < chips * components; i++) {
        largest = fmaxf(largest, fabsf(scores[i]));
        difference = fmaxf(difference, fabsf(scores[i] - scores[i % components]));
    }
    return difference > 1e-4F * largest;
}

static bool remember_chips(struct task *task, struct sar_training *training, struct svm_table scores,
                           struct error *err) {
    struct sar_model *model = &training->model;
    int chips = training->windows.count;
    size_t components = model->basis.components, stride = components * chip_copies(&model->form);
    float *known = SCOPE_NEW(task->scope, float, chips *components, err);
    float *distances = SCOPE_NEW(task->scope, float, chips, err);
    if (!known || !distances)
        return false;
    for (int chip = 0; chip < chips; chip++)
        memcpy(known + chip * components, scores.host + chip * stride, sizeof *known * components);
    if (!differ_beyond_rounding(known, chips, components))
        return basis_refuse_alike(err);
    model->known = known;
    model->known_count = chips;
    int step = DIVIDE_UP(chips, MOST_MEASURED), count = DIVIDE_UP(chips, step);
    if (!sar_measure(task, model, (struct svm_rows){scores.device, NULL, count, step * (int)stride}, true,
                     distances, err))
        return false;
    qsort(distances, count, sizeof *distances, by_value);
    model->usual_distance = distances[(int)ceil(USUAL_SHARE * count) - 1];
    return isfinite(model->usual_distance) || basis_refuse_alike(err);
}

bool sar_train(struct task *task, const struct sar_recipe *recipe, struct sar_training *training,
               struct error *err) {
    struct stream *stream = task->stream;
    struct task learning = task_part(task, 0, 0.4), comparing = task_part(task, 0.4, 0.45),
                fitting = task_part(task, 0.45, 1);
    size_t column_bytes = sizeof(float) * training->windows.count * chip_copies(&recipe->form);
    struct staging scores;
    training->model = (struct sar_model){recipe->form, recipe->cut, .features = recipe->features};
    if (!device_staging(stream, task->scope, column_bytes * recipe->components, &scores, err) ||
        !learn_basis(&learning, recipe, training, scores.device, err))
        return false;
    device_copy(stream, scores.host, scores.device, column_bytes * training->model.basis.components);
    training->svm = (struct svm_training){.table = {scores.host, scores.device}};
    if (!label_samples(task->scope, recipe, training, err) || !device_wait(stream, err) ||
        !remember_chips(&comparing, training, training->svm.table, err) ||
        (recipe->features == SAR_LDA && !learn_discriminants(task, recipe, training, err)) ||
        !svm_train(&fitting, &recipe->svm, &training->svm, err))
        return false;
    training->model.svm = training->svm.fit.model;
    return true;
}
