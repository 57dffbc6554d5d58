#include "workers/methods/sar_model.h"

enum { VALUES_AT_ONCE = 1 << 25 };

bool sar_score(struct task *task, const struct chip_form *form, const struct basis *basis,
               struct sar_windows windows, float *scores, struct error *err) {
    SCOPED struct scope scope = {0};
    size_t copies = chip_copies(form), window = (size_t)chip_side(form) * chip_side(form);
    int chunk = LESSER(windows.count, (int)(VALUES_AT_ONCE / (copies * basis->length)));
    float *samples = DEVICE_NEW(task->stream, &scope, float, chunk *copies * basis->length, err);
    for (int first = 0; samples && first < windows.count; first += chunk) {
        int count = LESSER(chunk, windows.count - first);
        if ((first && !device_wait(task->stream, err)) ||
            !task_progress(task, (double)first / windows.count, "making the features", err))
            return false;
        DEVICE_RUN(task->stream, chips_sample, *form, windows.data + first * window, count, 1, samples);
        if (!basis_score(task, basis, (struct vectors){samples, (int)(count * copies), basis->length}, false,
                         scores + first * copies * basis->components, err))
            return false;
    }
    return samples;
}

bool sar_measure(struct task *task, const struct sar_model *model, struct svm_rows queries, bool skips_equal,
                 float *distances, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    int components = model->basis.components;
    int chunk =
        (int)CLAMP(svm_values_in_a_moment(stream, components) / model->known_count, 64, queries.count);
    struct svm_rows known = {device_view(stream, &scope, model->known,
                                         (size_t)model->known_count * components, sizeof(float), err),
                             NULL, model->known_count, components};
    float *squares = DEVICE_NEW(stream, &scope, float, chunk, err);
    if (!known.table || !squares)
        return false;
    for (int first = 0; first < queries.count; first += chunk) {
        int count = LESSER(chunk, queries.count - first);
        DEVICE_RUN(stream, svm_nearest, components, svm_rows_part(queries, first, count), known, skips_equal,
                   squares);
        device_copy(stream, distances + first, squares, sizeof *squares * count);
        if (!device_wait(stream, err) ||
            !task_progress(task, (double)first / queries.count, "comparing with the training chips", err))
            return false;
    }
    for (int i = 0; i < queries.count; i++)
        distances[i] = sqrtf(distances[i]);
    return true;
}

/* The SVM's features, on the device. */
static const float *features_of(struct stream *stream, struct scope *scope, const struct sar_model *model,
                                const float *scores, int count, struct error *err) {
    if (!model->discriminants)
        return scores;
    size_t components = model->basis.components, features = model->svm.kernel.features;
    const float *directions =
        device_view(stream, scope, model->discriminants, components * features, sizeof(float), err);
    float *table = directions ? DEVICE_NEW(stream, scope, float, count *features, err) : NULL;
    if (table)
        DEVICE_RUN(stream, gemm, PRECISION_F32, count, features, components, 1, 0, scores, directions,
                   .c = table);
    return table;
}

bool sar_recognise(struct task *task, const struct sar_model *model, struct sar_windows windows,
                   struct sar_verdicts *verdicts, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    struct task scoring = task_step(task, 0, 3), classifying = task_step(task, 1, 3),
                comparing = task_step(task, 2, 3);
    struct chip_form form = model->form;
    form.shift = 0;
    int count = windows.count, components = model->basis.components;
    float *scores = DEVICE_NEW(stream, &scope, float, (size_t)count *components, err);
    struct staging nearest, confidence;
    struct svm_predictor predictor;
    if (!scores || !device_staging(stream, task->scope, sizeof(int32_t) * count, &nearest, err) ||
        !device_staging(stream, task->scope, sizeof(float) * count, &confidence, err) ||
        !sar_score(&scoring, &form, &model->basis, windows, scores, err) ||
        !svm_predictor_open(stream, &scope, &model->svm, count, &predictor, err))
        return false;
    struct svm_rows queries = {features_of(stream, &scope, model, scores, count, err), NULL, count,
                               model->svm.kernel.features};
    *verdicts =
        (struct sar_verdicts){nearest.host, confidence.host, SCOPE_NEW(task->scope, float, count, err)};
    if (!queries.table || !verdicts->distances ||
        !svm_predict(&classifying, &predictor, queries, nearest.device, confidence.device, err))
        return false;
    device_copy(stream, nearest.host, nearest.device, sizeof(int32_t) * count);
    device_copy(stream, confidence.host, confidence.device, sizeof(float) * count);
    return sar_measure(&comparing, model, (struct svm_rows){scores, NULL, count, components}, false,
                       verdicts->distances, err);
}
