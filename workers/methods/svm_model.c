#include "workers/methods/svm_model.h"

#include <omp.h>

enum { SUMS_BYTES = 128 << 20 };

int64_t svm_values_in_a_moment(const struct stream *stream, int features) {
    double terms = stream->backend->shares_host_memory ? 3e9 * omp_get_max_threads() : 3e11;
    return (int64_t)(terms / (features + 16));
}

struct svm_rows svm_rows_part(struct svm_rows rows, int first, int count) {
    return rows.list ? (struct svm_rows){rows.table, rows.list + first, count, rows.stride}
                     : (struct svm_rows){rows.table + (int64_t)first * rows.stride, NULL, count, rows.stride};
}

bool svm_predictor_open(struct stream *stream, struct scope *scope, const struct svm_model *model,
                        int64_t most, struct svm_predictor *predictor, struct error *err) {
    int classes = model->classes, features = model->kernel.features;
    size_t count = model->count, query_bytes = sizeof(double) * classes * (classes - 1);
    int64_t chunk = svm_values_in_a_moment(stream, features + 2 * classes) / GREATER(model->count, 1);
    chunk = LESSER(GREATER(64, LESSER(chunk, (int64_t)(SUMS_BYTES / query_bytes))), GREATER(most, 1));
    *predictor = (struct svm_predictor){
        {model->kernel, classes, model->count,
         device_view(stream, scope, model->starts, classes + 1, sizeof(int32_t), err),
         device_view(stream, scope, model->vectors, count * features, sizeof(float), err),
         device_view(stream, scope, model->weights, count * (classes - 1), sizeof(double), err),
         device_view(stream, scope, model->biases, svm_pairs(classes), sizeof(double), err)},
        (int)chunk,
        device_alloc(stream, scope, chunk, query_bytes, err)};
    const struct svm_model *copy = &predictor->model;
    return copy->starts && copy->vectors && copy->weights && copy->biases && predictor->sums;
}

bool svm_predict(struct task *task, const struct svm_predictor *predictor, struct svm_rows queries,
                 int32_t *winners, float *confidence, struct error *err) {
    const struct svm_model *model = &predictor->model;
    for (int first = 0; first < queries.count; first += predictor->chunk) {
        int count = LESSER(predictor->chunk, queries.count - first);
        if ((first && !device_wait(task->stream, err)) ||
            !task_progress(task, (double)first / queries.count, "classifying", err))
            return false;
        DEVICE_RUN(task->stream, svm_sums, model->kernel, svm_rows_part(queries, first, count),
                   {model->vectors, NULL, model->count, model->kernel.features}, model->classes,
                   model->classes - 1, model->starts, model->weights, predictor->sums);
        DEVICE_RUN(task->stream, svm_vote, model->classes, count, predictor->sums, model->biases,
                   winners + first, confidence + first);
    }
    return true;
}
