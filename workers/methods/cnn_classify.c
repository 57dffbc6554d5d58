#include "workers/methods/cnn_classify.h"

#include "workers/methods/scan.h"

enum { GATHERED_BYTES = 128 << 20 };

/* Rows of the map on their way to the host. */
struct delivery {
    struct staging numbers, confidence;
    int first_row, rows;
    struct marker *arrived;
};

struct classifier {
    struct task *task;
    const struct cnn_model *model;
    struct scan scan;
    map_taker *take;
    void *context;
    int top;          /* the scene's row at which the scan starts; other rows here count from it */
    struct share own; /* the rows to hand over */
    int chunk;        /* pixels predicted at once */
    /* On the device. */
    float *weights, *basis, *probabilities, *guide;
    uint16_t *numbers;
    half_bits *samples;
    /* One is filled while the other is taken. */
    struct delivery deliveries[2];
    int turn, decided_rows;
};

static bool predict_rows(struct classifier *self, int first_row, int end_row, struct error *err) {
    const struct window *window = &self->scan.window;
    struct stream *stream = self->task->stream;
    int64_t width = window->width, plane = window->capacity * width;
    int margin = self->guide ? SMOOTHING_RADIUS : 0;
    first_row = (int)GREATER(first_row, self->own.first - margin);
    end_row = (int)LESSER(end_row, self->own.first + self->own.count + margin);
    for (int64_t pixel = first_row * width; pixel < end_row * width;) {
        int64_t place = pixel % plane,
                count = LESSER(LESSER(self->chunk, plane - place), end_row * width - pixel);
        struct pixels pixels = {NULL, {(int)(pixel % width), (int)(pixel / width)}, (int)count};
        if (!task_progress(self->task, (double)pixels.first.y / window->height, self->scan.stage, err))
            return false;
        if (self->samples)
            DEVICE_RUN(stream, spectra_gather, *window, pixels, self->model->context, self->samples, 0);
        DEVICE_RUN(stream, cnn_predict, self->model->shape, self->weights, self->samples, *window, pixels,
                   self->probabilities + place, plane);
        pixel += count;
    }
    if (self->guide && end_row > first_row)
        DEVICE_RUN(stream, spectra_project, *window, first_row, end_row - first_row, self->basis,
                   self->guide);
    return true;
}

static bool deliver(struct classifier *self, struct delivery *delivery, struct error *err) {
    struct map_rows rows = {self->top + delivery->first_row, delivery->rows, delivery->numbers.host,
                            delivery->confidence.host};
    delivery->rows = 0;
    return !rows.rows || (device_wait_for(self->task->stream, delivery->arrived, err) &&
                          self->take(self->context, &rows, err));
}

static bool visit(void *context, int first_row, int end_row, struct error *err) {
    struct classifier *self = context;
    const struct window *window = &self->scan.window;
    struct stream *stream = self->task->stream;
    if (!predict_rows(self, first_row, end_row, err))
        return false;
    int ready = end_row - (self->guide && end_row < window->height ? SMOOTHING_RADIUS : 0);
    int rows = (int)LESSER(ready, self->own.first + self->own.count) - self->decided_rows;
    if (rows <= 0)
        return true;
    struct delivery *out = &self->deliveries[self->turn];
    size_t pixels = (size_t)rows * window->width;
    DEVICE_RUN(stream, decide_classes, *window, self->decided_rows, rows, self->model->shape.classes,
               self->probabilities, self->guide, self->numbers, out->numbers.device, out->confidence.device);
    device_copy(stream, out->numbers.host, out->numbers.device, sizeof(uint16_t) * pixels);
    device_copy(stream, out->confidence.host, out->confidence.device, sizeof(float) * pixels);
    *out = (struct delivery){out->numbers, out->confidence, self->decided_rows, rows, device_mark(stream)};
    self->decided_rows += rows;
    self->turn = !self->turn;
    return deliver(self, &self->deliveries[self->turn], err);
}

static bool prepare_smoothing(struct classifier *self, struct scope *scope, size_t plane, struct error *err) {
    const struct band_survey *survey = &self->model->survey;
    size_t pitch = self->scan.window.pitch;
    float *basis = SCOPE_NEW(scope, float, GUIDE_COMPONENTS *pitch, err);
    if (!basis)
        return false;
    for (size_t k = 0; k < GUIDE_COMPONENTS; k++)
        memcpy(basis + k * pitch, survey->guide + k * survey->bands, sizeof *basis * survey->bands);
    self->basis =
        device_upload(self->task->stream, scope, basis, GUIDE_COMPONENTS * pitch, sizeof *basis, err);
    self->guide = DEVICE_NEW(self->task->stream, scope, float, GUIDE_COMPONENTS *plane, err);
    return self->basis && self->guide;
}

static bool prepare(struct classifier *self, struct scope *scope, struct error *err) {
    const struct cnn_model *model = self->model;
    struct stream *stream = self->task->stream;
    size_t plane = (size_t)self->scan.window.capacity * self->scan.window.width;
    self->chunk = cnn_fits_in_a_moment(stream, &model->shape, 1, (int)LESSER(plane, 1 << 22));
    if (model->context == CONTEXT_RINGS) {
        size_t sample_bytes = sizeof(half_bits) * CONTEXT_SPECTRA * self->scan.window.pitch;
        self->chunk = LESSER(self->chunk, (int)(GATHERED_BYTES / sample_bytes));
        self->samples = device_alloc(stream, scope, self->chunk, sample_bytes, err);
        if (!self->samples)
            return false;
    }
    self->weights =
        device_upload(stream, scope, model->weights, cnn_layout_of(&model->shape).size, sizeof(float), err);
    self->numbers = device_upload(stream, scope, model->numbers, model->shape.classes, sizeof(uint16_t), err);
    self->probabilities = DEVICE_NEW(stream, scope, float, plane * model->shape.classes, err);
    if (!self->weights || !self->numbers || !self->probabilities)
        return false;
    for (int i = 0; i < 2; i++)
        if (!device_staging(stream, scope, sizeof(uint16_t) * plane, &self->deliveries[i].numbers, err) ||
            !device_staging(stream, scope, sizeof(float) * plane, &self->deliveries[i].confidence, err))
            return false;
    return !model->smoothing || prepare_smoothing(self, scope, plane, err);
}

bool cnn_classify(struct task *task, const struct team *team, const struct cnn_model *model,
                  const struct cube *cube, map_taker *take, void *context, struct error *err) {
    SCOPED struct scope scope = {0};
    struct share own = team_share((struct sharing){team, cube->height, 1});
    if (own.count == 0)
        return true;
    bool rings = model->context == CONTEXT_RINGS;
    int margin = scan_reach(rings) + SMOOTHING_RADIUS, top = (int)GREATER(own.first - margin, 0);
    int end = (int)LESSER(own.first + own.count + margin, cube->height);
    struct cube_part part;
    struct classifier self = {task,
                              model,
                              .take = take,
                              context,
                              top,
                              {own.first - top, own.count},
                              .decided_rows = (int)own.first - top};
    self.scan = (struct scan){*cube_part_open(&part, cube, top, end - top),
                              &model->survey,
                              rings,
                              2 * SMOOTHING_RADIUS,
                              (int64_t)sizeof(float) * (model->shape.classes + GUIDE_COMPONENTS + 3),
                              .stage = "classifying"};
    return scan_open(task, &scope, &self.scan, err) && prepare(&self, &scope, err) &&
           scan_run(task, &self.scan, visit, &self, err) && deliver(&self, &self.deliveries[!self.turn], err);
}
