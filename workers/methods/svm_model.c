#include "workers/methods/svm_model.h"

#include "workers/methods/lanes.h"

#include <omp.h>

/* A chunk of queries fills a GPU, or its sums stay in a core's cache. */
enum { GPU_SUMS_BYTES = 128 << 20, CORE_SUMS_BYTES = 128 << 10, CORE_QUERIES = 32 };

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
    bool on_cpu = stream->backend->shares_host_memory;
    int64_t chunk = svm_values_in_a_moment(stream, features + 2 * classes) / GREATER(model->count, 1);
    int64_t fitting = (on_cpu ? CORE_SUMS_BYTES : GPU_SUMS_BYTES) / (int64_t)query_bytes;
    /* An odd multiple keeps a query's sums from crowding into a few cache sets. */
    chunk = on_cpu ? CORE_QUERIES * (LESSER(chunk / omp_get_max_threads() / CORE_QUERIES,
                                            LESSER(fitting / CORE_QUERIES, 31)) |
                                     1)
                   : GREATER(64, LESSER(chunk, fitting));
    chunk = LESSER(chunk, GREATER(most, 1));
    int lanes = on_cpu ? lanes_count(DIVIDE_UP(most, chunk), chunk * (int64_t)query_bytes) : 1;
    *predictor = (struct svm_predictor){
        {model->kernel, classes, model->count,
         device_view(stream, scope, model->starts, classes + 1, sizeof(int32_t), err),
         device_view(stream, scope, model->vectors, count * features, sizeof(float), err),
         device_view(stream, scope, model->weights, count * (classes - 1), sizeof(double), err),
         device_view(stream, scope, model->biases, svm_pairs(classes), sizeof(double), err)},
        (int)chunk,
        lanes,
        device_alloc(stream, scope, chunk * lanes, query_bytes, err)};
    const struct svm_model *copy = &predictor->model;
    return copy->starts && copy->vectors && copy->weights && copy->biases && predictor->sums;
}

struct prediction {
    struct stream *stream;
    const struct svm_predictor *predictor;
    struct svm_rows queries;
    int32_t *winners;
    float *confidence;
};

static bool predict_chunk(void *context, int lane, int64_t item, struct error *err) {
    const struct prediction *self = context;
    const struct svm_model *model = &self->predictor->model;
    int chunk = self->predictor->chunk, first = (int)item * chunk,
        count = LESSER(chunk, self->queries.count - first);
    double *sums = self->predictor->sums + (int64_t)lane * chunk * model->classes * (model->classes - 1);
    if (first && !device_wait(self->stream, err))
        return false;
    DEVICE_RUN(self->stream, svm_sums, model->kernel, svm_rows_part(self->queries, first, count),
               {model->vectors, NULL, model->count, model->kernel.features}, model->classes,
               model->classes - 1, model->starts, model->weights, sums);
    DEVICE_RUN(self->stream, svm_vote, model->classes, count, sums, model->biases, self->winners + first,
               self->confidence + first);
    return true;
}

bool svm_predict(struct task *task, const struct svm_predictor *predictor, struct svm_rows queries,
                 int32_t *winners, float *confidence, struct error *err) {
    struct prediction self = {task->stream, predictor, queries, winners, confidence};
    struct lanes lanes = {LESSER(predictor->lanes, omp_get_max_threads()),
                          DIVIDE_UP(queries.count, predictor->chunk),
                          predict_chunk,
                          &self,
                          "classifying",
                          0,
                          1};
    return lanes_run(task, &lanes, err);
}
