/* Streams a scene through a pixel SVM. */
#include "workers/methods/pixel_stream.h"
#include "workers/methods/pixel_svm.h"

struct classifier {
    struct task *task;
    const struct pixel_svm *model;
    int height;
    map_taker *take;
    void *context;
    struct svm_predictor predictor;
    struct staging winners, confidence, valid;
    uint16_t *numbers;
    /* The strip whose results are on their way to the host; none at first. */
    struct pixel_strip pending;
};

/* It waits until the next strip has been read, so that reading overlaps the device's work. */
static bool deliver(struct classifier *self, struct error *err) {
    const int32_t *winners = self->winners.host;
    const uint8_t *valid = self->valid.host;
    float *confidence = self->confidence.host;
    if (!self->pending.count)
        return true;
    if (!device_wait(self->task->stream, err))
        return false;
    for (int64_t i = 0; i < self->pending.count; i++) {
        self->numbers[i] = valid[i] ? self->model->numbers[winners[i]] : 0;
        confidence[i] = valid[i] ? confidence[i] : NAN;
    }
    struct map_rows rows = {self->pending.first_row, self->pending.rows, self->numbers, confidence};
    return self->take(self->context, &rows, err);
}

static bool visit(void *context, const struct pixel_strip *strip, struct error *err) {
    struct classifier *self = context;
    struct stream *stream = self->task->stream;
    struct task part = task_part(self->task, (double)strip->first_row / self->height,
                                 (double)(strip->first_row + strip->rows) / self->height);
    struct svm_rows queries = {strip->pixels.data, NULL, (int)strip->count, (int)strip->pixels.stride};
    if (!deliver(self, err) ||
        !svm_predict(&part, &self->predictor, queries, self->winners.device, self->confidence.device, err))
        return false;
    device_copy(stream, self->winners.host, self->winners.device, sizeof(int32_t) * strip->count);
    device_copy(stream, self->confidence.host, self->confidence.device, sizeof(float) * strip->count);
    device_copy(stream, self->valid.host, strip->valid, strip->count);
    self->pending = *strip;
    return true;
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
    return self.numbers && svm_predictor_open(stream, &scope, &model->svm, capacity, &self.predictor, err) &&
           device_staging(stream, &scope, sizeof(int32_t) * capacity, &self.winners, err) &&
           device_staging(stream, &scope, sizeof(float) * capacity, &self.confidence, err) &&
           device_staging(stream, &scope, capacity, &self.valid, err) &&
           pixel_stream_run(task, NULL, &source, "classifying", visit, &self, err) && deliver(&self, err);
}
