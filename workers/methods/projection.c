/* Scores for whole scenes. A strip's scores are handed over while the device works on the next strip. */
#include "workers/methods/reduction_steps.h"

struct projection {
    struct task *task;
    const struct reduction *model;
    struct share rows; /* this rank's */
    struct scorer scorer;
    struct score_sink sink;
    struct tall sums;
    const double *gains, *offsets;
    struct staging planes[2];
    int turn;
    struct score_rows pending; /* none while its planes are NULL */
    struct marker *copied;
};

static bool hand_over(struct projection *self, struct error *err) {
    return device_wait_for(self->task->stream, self->copied, err) &&
           (!self->pending.planes || self->sink.take(self->sink.context, &self->pending, err));
}

static bool project_strip(void *context, const struct pixel_strip *strip, struct error *err) {
    struct projection *self = context;
    struct stream *stream = self->task->stream;
    const struct staging *planes = &self->planes[self->turn ^= 1];
    double done = (double)(strip->first_row - self->rows.first), total = (double)self->rows.count;
    struct task part = task_part(self->task, done / total, (done + strip->rows) / total);
    struct points pixels = {tall_columns(strip->pixels, 0, self->model->bands), strip->count};
    if (!self->scorer.score(self->scorer.context, &part, pixels, self->sums, err))
        return false;
    DEVICE_RUN(stream, points_planes, {self->sums, strip->count}, self->gains, self->offsets, strip->valid,
               planes->device);
    device_copy(stream, planes->host, planes->device, sizeof(float) * strip->count * self->sums.columns);
    if (!hand_over(self, err))
        return false;
    self->pending = (struct score_rows){strip->first_row, strip->rows, planes->host};
    self->copied = device_mark(stream);
    return true;
}

static bool score_linearly(void *weights, struct task *task, struct points pixels, struct tall sums,
                           struct error *err) {
    (void)err;
    DEVICE_RUN(task->stream, tall_combine, pixels.count, pixels.values, sums, weights, .may_round = true);
    return true;
}

static bool prepare(struct projection *self, const struct team *team, struct scope *scope,
                    struct error *err) {
    const struct reduction *model = self->model;
    struct stream *stream = self->task->stream;
    size_t count = model->components;
    double *terms = SCOPE_NEW(scope, double, 2 * count, err);
    for (size_t k = 0; terms && k < count; k++) {
        terms[k] = model->weights ? 1 : model->gains[k];
        terms[count + k] = model->weights ? 0 : model->offsets[k];
    }
    if (!terms || !(self->gains = device_upload(stream, scope, terms, 2 * count, sizeof *terms, err)))
        return false;
    self->offsets = self->gains + count;
    if (!model->weights)
        return model->method == REDUCTION_KPCA
                   ? kpca_scorer(self->task, scope, model, &self->scorer, err)
                   : isomap_scorer(self->task, team, scope, model, &self->scorer, err);
    self->scorer = (struct scorer){score_linearly, device_upload(stream, scope, model->weights,
                                                                 model->bands * count, sizeof(double), err)};
    return self->scorer.context;
}

bool reduction_project(struct task *task, const struct team *team, const struct reduction *model,
                       const struct cube *cube, const struct cube *mask, struct score_sink sink,
                       struct error *err) {
    SCOPED struct scope scope = {0};
    struct projection self = {task, model, team_share((struct sharing){team, cube->height, 1}), .sink = sink};
    struct pixel_source source;
    if (self.rows.count == 0)
        return true;
    if (!reduction_source(&scope, model, cube, mask, &source, err) || !prepare(&self, team, &scope, err))
        return false;
    source.working_bytes =
        3 * (int64_t)sizeof(float) * model->components + (int64_t)sizeof(union neighbour) * model->neighbours;
    int64_t capacity = pixel_stream_capacity(&source);
    size_t bytes = sizeof(float) * capacity * model->components;
    self.sums = points_alloc(task->stream, &scope, capacity, model->components, err).values;
    return self.sums.data && device_staging(task->stream, &scope, bytes, &self.planes[0], err) &&
           device_staging(task->stream, &scope, bytes, &self.planes[1], err) &&
           pixel_stream_run(task, team, &source, "projecting", project_strip, &self, err) &&
           hand_over(&self, err);
}

bool reduction_scores(struct task *task, const struct team *team, const struct reduction_fit *fit,
                      const struct cube *cube, struct score_sink sink, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reduction *model = &fit->model;
    int64_t count = model->components, width = cube->width;
    int step = (int)CLAMP((16 << 20) / (count * width), 1, cube->height);
    float *lengths = SCOPE_NEW(&scope, float, count, err);
    float *planes = device_pinned(task->stream, &scope, count * step * width, sizeof *planes, err);
    if (!lengths || !planes)
        return false;
    for (int64_t k = 0; k < count; k++)
        lengths[k] = (float)sqrt(model->eigenvalues[k]);
    struct share own = team_share((struct sharing){team, cube->height, 1});
    for (int row = (int)own.first, end = row + (int)own.count; row < end; row += step) {
        struct score_rows rows = {row, LESSER(step, end - row), planes};
        int64_t size = rows.rows * width;
        for (int64_t i = 0; fit->pixels < width * cube->height && i < count * size; i++)
            planes[i] = NAN;
#pragma omp parallel for if (count * size > PARALLEL_VALUES)
        for (int64_t point = 0; point < model->point_count; point++) {
            int64_t place = fit->places[point] - row * width;
            for (int64_t k = 0; place >= 0 && place < size && k < count; k++)
                planes[k * size + place] = model->vectors[point * count + k] * lengths[k];
        }
        if (!task_progress(task, (double)(row - own.first) / (double)own.count, "writing the components",
                           err) ||
            !sink.take(sink.context, &rows, err))
            return false;
    }
    return true;
}
