/* Streams a scene through a pixel SVM. */
#include "workers/methods/pixel_stream.h"
#include "workers/methods/pixel_svm.h"

/* A strip's results on their way to the host. */
struct delivery {
    struct staging winners, confidence, valid;
    struct pixel_strip strip; /* of no pixels at first */
    struct marker *arrived;
};

struct classifier {
    struct task *task;
    const struct pixel_svm *model;
    int height;
    map_taker *take;
    void *context;
    struct svm_predictor predictor;
    uint16_t *numbers;
    /* One is filled while the other is taken. */
    struct delivery deliveries[2];
    int turn;
};

static bool deliver(struct classifier *self, const struct delivery *in, struct error *err) {
    const int32_t *winners = in->winners.host;
    const uint8_t *valid = in->valid.host;
    float *confidence = in->confidence.host;
    if (!device_wait_for(self->task->stream, in->arrived, err))
        return false;
#pragma omp parallel for if (in->strip.count > PARALLEL_LABELS)
    for (int64_t i = 0; i < in->strip.count; i++) {
        self->numbers[i] = valid[i] ? self->model->numbers[winners[i]] : 0;
        confidence[i] = valid[i] ? confidence[i] : NAN;
    }
    struct map_rows rows = {in->strip.first_row, in->strip.rows, self->numbers, confidence};
    return !rows.rows || self->take(self->context, &rows, err);
}

static bool visit(void *context, const struct pixel_strip *strip, struct error *err) {
    struct classifier *self = context;
    struct stream *stream = self->task->stream;
    struct delivery *out = &self->deliveries[self->turn ^= 1];
    struct task part = task_part(self->task, (double)strip->first_row / self->height,
                                 (double)(strip->first_row + strip->rows) / self->height);
    struct svm_rows queries = {strip->pixels.data, NULL, (int)strip->count, (int)strip->pixels.stride};
    if (!svm_predict(&part, &self->predictor, queries, out->winners.device, out->confidence.device, err))
        return false;
    device_copy(stream, out->winners.host, out->winners.device, sizeof(int32_t) * strip->count);
    device_copy(stream, out->confidence.host, out->confidence.device, sizeof(float) * strip->count);
    device_copy(stream, out->valid.host, strip->valid, strip->count);
    out->strip = *strip;
    out->arrived = device_mark(stream);
    return deliver(self, &self->deliveries[!self->turn], err);
}

bool pixel_svm_classify(struct task *task, const struct pixel_svm *model, const struct cube *cube,
                        map_taker *take, void *context, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    int count = model->svm.kernel.features;
    struct pixel_band *bands = SCOPE_NEW(&scope, struct pixel_band, count, err);
    if (!bands)
        return false;
    for (int band = 0; band < count; band++) {
        struct band_coding coding = cube->coding[model->survey.sources[band]];
        coding.scale /= model->units[band];
        coding.offset = (coding.offset - model->origins[band]) / model->units[band];
        bands[band] = (struct pixel_band){coding, model->survey.sources[band]};
    }
    struct pixel_source source = {cube, .band_count = count, .bands = bands};
    int64_t capacity = pixel_stream_capacity(&source);
    struct classifier self = {task, model,   cube->height,
                              take, context, .numbers = SCOPE_NEW(&scope, uint16_t, capacity, err)};
    for (struct delivery *out = self.deliveries; out < self.deliveries + 2; out++)
        if (!device_staging(stream, &scope, sizeof(int32_t) * capacity, &out->winners, err) ||
            !device_staging(stream, &scope, sizeof(float) * capacity, &out->confidence, err) ||
            !device_staging(stream, &scope, capacity, &out->valid, err))
            return false;
    return self.numbers && svm_predictor_open(stream, &scope, &model->svm, capacity, &self.predictor, err) &&
           pixel_stream_run(task, NULL, &source, "classifying", visit, &self, err) &&
           deliver(&self, &self.deliveries[self.turn], err);
}
