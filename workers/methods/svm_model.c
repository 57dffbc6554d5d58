#include "workers/methods/svm_model.h"

#include <cblas.h>
#include <omp.h>

/* A chunk of queries fills a GPU. Each core has a chunk of its own, whose sums stay in its cache. */
enum { SUMS_BYTES = 512 << 20, CORE_SUMS_BYTES = 128 << 10, CORE_QUERIES = 32 };

/* What float32 leaves of a product of up to 100 features, and the error that a decision may take from it: the
 * solver's own. */
static const double PRODUCT_ROUNDING = 3e-7, DECISION_ERROR = 1e-3;

int64_t svm_values_in_a_moment(const struct stream *stream, int features) {
    double terms = stream->backend->shares_host_memory ? 3e9 * omp_get_max_threads() : 3e11;
    return (int64_t)(terms / (features + 16));
}

struct svm_rows svm_rows_part(struct svm_rows rows, int first, int count) {
    return rows.list ? (struct svm_rows){rows.table, rows.list + first, count, rows.stride}
                     : (struct svm_rows){rows.table + (int64_t)first * rows.stride, NULL, count, rows.stride};
}

static int64_t queries_in_a_moment(const struct stream *stream, const struct svm_model *model) {
    return svm_values_in_a_moment(stream, model->kernel.features + 2 * model->classes) /
           GREATER(model->count, 1);
}

/* Fills the vectors' squared lengths. Products cancel where those are large beside the kernel's width, and
 * large weights magnify that. Vectors may repeat, so their errors need not average out. */
static bool may_use_products(const struct svm_model *model, float *squares) {
    int64_t features = model->kernel.features, count = model->count;
    double worst = 0;
    for (int64_t i = 0; i < count; i++)
        squares[i] = (float)cblas_dsdot((int)features, model->vectors + i * features, 1,
                                        model->vectors + i * features, 1);
    for (int output = 0; output < model->classes - 1; output++)
        for (int own = 0; own < model->classes; own++) {
            double sum = 0;
            for (int64_t i = model->starts[own]; i < model->starts[own + 1]; i++)
                sum += fabs(model->weights[output * count + i]) * squares[i];
            worst = sum <= worst ? worst : isnan(sum) ? INFINITY : sum;
        }
    double rounding = PRODUCT_ROUNDING * sqrt(GREATER((double)features / 100, 1));
    return model->kernel.kind == SVM_RBF && rounding * model->kernel.gamma * 2 * worst < DECISION_ERROR;
}

bool svm_predictor_open(struct stream *stream, struct scope *scope, const struct svm_model *model,
                        int64_t most, struct svm_predictor *predictor, struct error *err) {
    int classes = model->classes, features = model->kernel.features;
    size_t count = model->count, query_bytes = sizeof(double) * classes * (classes - 1);
    bool on_cpu = stream->backend->shares_host_memory;
    int64_t moment = queries_in_a_moment(stream, model) / (on_cpu ? omp_get_max_threads() : 1);
    int64_t chunk = LESSER(moment, (on_cpu ? CORE_SUMS_BYTES : SUMS_BYTES) / (int64_t)query_bytes);
    /* An odd multiple keeps a query's sums from crowding into a few cache sets. */
    chunk = on_cpu ? CORE_QUERIES * (LESSER(chunk / CORE_QUERIES, 31) | 1) : 64 * GREATER(chunk / 64, 1);
    chunk = LESSER(chunk, GREATER(most, 1));
    int64_t useful = LESSER(DIVIDE_UP(most, chunk), SUMS_BYTES / 2 / (chunk * (int64_t)query_bytes));
    int lanes = on_cpu ? (int)CLAMP(useful, 1, stream->device.processors) : 1;
    *predictor = (struct svm_predictor){
        {model->kernel, classes, model->count,
         device_view(stream, scope, model->starts, classes + 1, sizeof(int32_t), err),
         device_view(stream, scope, model->vectors, count * features, sizeof(float), err),
         device_view(stream, scope, model->weights, count * (classes - 1), sizeof(double), err),
         device_view(stream, scope, model->biases, svm_pairs(classes), sizeof(double), err)},
        (int)chunk,
        lanes,
        .sums = device_alloc(stream, scope, chunk * lanes, query_bytes, err)};
    float *squares = SCOPE_NEW(scope, float, count, err);
    if (!squares ||
        (may_use_products(model, squares) &&
         !(predictor->squares = device_view(stream, scope, squares, count, sizeof *squares, err))))
        return false;
    const struct svm_model *copy = &predictor->model;
    return copy->starts && copy->vectors && copy->weights && copy->biases && predictor->sums;
}

static void predict_chunk(struct stream *stream, const struct svm_predictor *predictor,
                          struct svm_rows queries, int32_t *winners, float *confidence) {
    const struct svm_model *model = &predictor->model;
    double *sums = predictor->sums +
                   (int64_t)omp_get_thread_num() * predictor->chunk * model->classes * (model->classes - 1);
    DEVICE_RUN(stream, svm_sums, model->kernel, queries,
               {model->vectors, NULL, model->count, model->kernel.features}, model->classes,
               model->classes - 1, model->starts, model->weights, sums, predictor->squares);
    DEVICE_RUN(stream, svm_vote, model->classes, queries.count, sums, model->biases, winners, confidence);
}

bool svm_predict(struct task *task, const struct svm_predictor *predictor, struct svm_rows queries,
                 int32_t *winners, float *confidence, struct error *err) {
    int64_t chunk = predictor->chunk;
    for (int64_t first = 0, end; first < queries.count; first = end) {
        if ((first && !device_wait(task->stream, err)) ||
            !task_progress(task, (double)first / queries.count, "classifying", err))
            return false;
        int lanes = LESSER(predictor->lanes, omp_get_max_threads());
        int64_t rounds = queries_in_a_moment(task->stream, &predictor->model) / chunk / lanes;
        end = LESSER(first + GREATER(rounds, 1) * lanes * chunk, queries.count);
#pragma omp parallel for schedule(dynamic) num_threads(lanes) if (lanes > 1)
        for (int64_t at = first; at < end; at += chunk)
            predict_chunk(task->stream, predictor,
                          svm_rows_part(queries, (int)at, (int)LESSER(chunk, end - at)), winners + at,
                          confidence + at);
    }
    return true;
}
