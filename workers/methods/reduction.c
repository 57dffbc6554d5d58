/* The steps that every fit takes: surveying and scaling the bands, collecting pixels, and settling the rank.
 */
#include "workers/methods/random.h"
#include "workers/methods/reduction_steps.h"

/* Unstandardised variances beyond this, or below its inverse, would leave float32's range when multiplied. */
static const double VARIANCE_LIMIT = 1e20;

static bool scale_bands(struct scope *scope, struct fitting *fitting, const struct pixel_source *source,
                        struct error *err) {
    const struct reduction_request *request = fitting->request;
    struct reduction_fit *fit = fitting->fit;
    size_t bands = source->band_count;
    int32_t *sources = SCOPE_NEW(scope, int32_t, bands, err);
    double *means = SCOPE_NEW(scope, double, 3 * bands, err);
    if (!sources || !means)
        return false;
    /* Only a polynomial kernel depends on where the origin is. */
    bool keeps_origin =
        request->method == REDUCTION_KPCA && request->kernel.degree > 1 && !request->standardise;
    double *scales = means + bands, *deviations = scales + bands, population = 1 - 1 / (double)fit->pixels;
    for (size_t band = 0; band < bands; band++) {
        double variance = fitting->moments.covariance[band * (bands + 1)],
               mean = fitting->moments.means[band];
        sources[band] = source->bands[band].source;
        means[band] = keeps_origin ? 0 : mean;
        scales[band] = variance == 0 ? 0 : request->standardise ? 1 / sqrt(variance * population) : 1;
        deviations[band] = hypot(sqrt(variance * population), mean - means[band]);
        fit->constant_bands += variance == 0;
        fitting->variance += variance * scales[band] * scales[band];
        fitting->mean_square += (variance + mean * mean) * scales[band] * scales[band];
    }
    fit->model =
        (struct reduction){request->method, (int)bands, .sources = sources, means, scales, deviations};
    if (fit->constant_bands == (int)bands)
        return FAIL(err, ERROR_INPUT, "image",
                    "The image has no components: its valid pixels (%lld) all have the same spectrum.",
                    (long long)fit->pixels);
    return request->method <= REDUCTION_MNF ||
           (fitting->variance < VARIANCE_LIMIT && fitting->variance > 1 / VARIANCE_LIMIT) ||
           FAIL(err, ERROR_INPUT, "standardize",
                "The image's variance of %.3g is too extreme to use as it is. Set standardize.",
                fitting->variance);
}

bool reduction_fit(struct task *task, const struct reduction_request *request, struct reduction_fit *fit,
                   struct error *err) {
    *fit = (struct reduction_fit){.exact = true};
    struct fitting fitting = {request, fit, .device = task->stream->device};
    struct pixel_source source = {request->cube, .mask = request->mask};
    double middle = request->method <= REDUCTION_MNF ? 0.95 : 0.05;
    struct task survey = task_part(task, 0, middle), rest = task_part(task, middle, 1);
    if (!team_broadcast(request->team, &fitting.device, sizeof fitting.device, err) ||
        !moments_survey(&survey, request->team, "image", request->flagged, &source, &fitting.moments,
                        request->method == REDUCTION_MNF ? &fitting.differences : NULL, err))
        return false;
    fit->pixels = fitting.moments.count;
    return scale_bands(task->scope, &fitting, &source, err) &&
           (request->method == REDUCTION_KPCA     ? kpca_fit
            : request->method == REDUCTION_ISOMAP ? isomap_fit
                                                  : pca_fit)(&rest, &fitting, err);
}

bool reduction_source(struct scope *scope, const struct reduction *model, const struct cube *cube,
                      const struct cube *mask, struct pixel_source *source, struct error *err) {
    struct pixel_band *bands = SCOPE_NEW(scope, struct pixel_band, model->bands, err);
    for (int band = 0; bands && band < model->bands; band++) {
        struct band_coding coding = cube->coding[model->sources[band]];
        coding.scale *= model->scales[band];
        coding.offset = (coding.offset - model->means[band]) * model->scales[band];
        bands[band] = (struct pixel_band){coding, model->sources[band]};
    }
    *source = (struct pixel_source){cube, mask, model->bands, .bands = bands};
    return bands;
}

int64_t reduction_sample(int64_t i, int64_t count, int64_t total) {
    if (count == total)
        return i;
    int64_t first = i * total / count, end = (i + 1) * total / count;
    return first + (int64_t)(random_hash(i + 1) % (uint64_t)(end - first));
}

/* How many of that sample lie before `place`. */
static int64_t sampled_before(int64_t place, int64_t count, int64_t total) {
    int64_t before = GREATER(place * count / total - 1, 0);
    while (before < count && reduction_sample(before, count, total) < place)
        before++;
    return before;
}

struct collection {
    struct stream *stream;
    struct points points;
    int64_t width, total, seen, taken; /* the last two count the earlier ranks' too */
    int64_t *places;
    uint8_t *valid; /* NULL if all are */
    struct staging indices;
};

static bool collect_strip(void *context, const struct pixel_strip *strip, struct error *err) {
    struct collection *self = context;
    int32_t *indices = self->indices.host;
    int64_t first = self->taken, count = self->points.count;
    if (self->valid)
        device_copy(self->stream, self->valid, strip->valid, strip->count);
    if ((self->valid || strip->first_row > 0) && !device_wait(self->stream, err))
        return false;
    for (int64_t i = 0; i < strip->count && self->taken < count; i++)
        if ((!self->valid || self->valid[i]) &&
            self->seen++ == reduction_sample(self->taken, count, self->total)) {
            indices[self->taken - first] = (int32_t)i;
            self->places[self->taken++] = strip->first_row * self->width + i;
        }
    device_copy(self->stream, self->indices.device, indices, sizeof *indices * (self->taken - first));
    DEVICE_RUN(self->stream, points_gather, strip->pixels, self->indices.device,
               points_part(self->points, first, self->taken - first));
    return true;
}

bool reduction_collect(struct task *task, struct scope *scope, const struct fitting *fitting, int64_t count,
                       struct points *points, struct error *err) {
    SCOPED struct scope local = {0};
    const struct cube *cube = fitting->request->cube;
    struct reduction_fit *fit = fitting->fit;
    struct pixel_source source;
    if (count * fit->model.bands > REDUCTION_MAX_VALUES)
        return FAIL(err, ERROR_TOO_LARGE, "landmarks",
                    "%lld pixels of %d bands are more than a model can hold. Set landmarks to at most %d.",
                    (long long)count, fit->model.bands, REDUCTION_MAX_VALUES / fit->model.bands);
    if (!reduction_source(&local, &fit->model, cube, fitting->request->mask, &source, err))
        return false;
    *points = points_alloc(task->stream, scope, count, fit->model.bands, err);
    const struct team *team = fitting->request->team;
    struct share valid = fitting->moments.own,
                 own = {.first = sampled_before(valid.first, count, fit->pixels)};
    own.count = sampled_before(valid.first + valid.count, count, fit->pixels) - own.first;
    struct collection self = {task->stream,
                              *points,
                              cube->width,
                              fit->pixels,
                              valid.first,
                              own.first,
                              .places = SCOPE_NEW(task->scope, int64_t, count, err)};
    int64_t capacity = pixel_stream_capacity(&source);
    if (!points->values.data || !self.places ||
        (fit->pixels < (int64_t)cube->width * cube->height &&
         !(self.valid = SCOPE_NEW(&local, uint8_t, capacity, err))) ||
        !device_staging(task->stream, &local, sizeof(int32_t) * capacity, &self.indices, err) ||
        !pixel_stream_run(task, team, &source, "collecting the pixels", collect_strip, &self, err))
        return false;
    fit->places = self.places;
    fit->model.point_count = (int)count;
    if (self.taken != own.first + own.count)
        return FAIL(err, ERROR_FILE, "image",
                    "The image changed while it was being read. Run the job again.");
    return team_gather_parts(team, own, self.places, sizeof *self.places, err) &&
           team_gather_device_parts(team, own, task->stream, points->values.data,
                                    sizeof(float) * fit->model.bands, err);
}

bool reduction_count(const struct fitting *fitting, int64_t order, int *count, struct error *err) {
    int asked = (int)fitting->request->components;
    *count = asked ? asked : (int)LESSER(REDUCTION_DEFAULT_COMPONENTS, order - 1);
    return *count < order ||
           FAIL(err, ERROR_INPUT, "components",
                "%d components are more than the data's rank: %lld %s give at most %lld. Ask for fewer.",
                asked, (long long)order, fitting->fit->exact ? "valid pixels" : "landmarks",
                (long long)order - 1);
}

bool reduction_settle(const struct fitting *fitting, int count, int rank, struct error *err) {
    fitting->fit->model.components = LESSER(count, rank);
    if (rank == 0)
        return FAIL(err, ERROR_INPUT, fitting->request->method == REDUCTION_KPCA ? "gamma" : "image",
                    "The data's rank is 0: the method sees no differences between the pixels that it fits.");
    return count <= rank || fitting->request->components < 1 ||
           FAIL(err, ERROR_INPUT, "components",
                "%d components are more than the data's rank of %d. Ask for at most %d.", count, rank, rank);
}

bool reduction_adopt(struct task *task, const struct fitting *fitting, struct points points,
                     const struct eigenpairs *pairs, int count, double factor, double noise,
                     struct error *err) {
    struct reduction_fit *fit = fitting->fit;
    struct reduction *model = &fit->model;
    int rank = 0;
    while (rank < count && pairs->values[rank] > GREATER(noise, EIGEN_FLOOR * pairs->values[0]))
        rank++;
    double *figures = SCOPE_NEW(task->scope, double, 3 * (size_t)count, err);
    if (!figures || !reduction_settle(fitting, count, rank, err))
        return false;
    double *values = figures, *gains = values + count, *offsets = gains + count;
    for (int k = 0; k < rank; k++) {
        /* An eigenvalue grows with the number of pixels, so a sample's stands for more. */
        values[k] = pairs->values[k] * ((double)fit->pixels / model->landmark_count);
        gains[k] = factor / sqrt(pairs->values[k]);
        offsets[k] = -pairs->means[k] / sqrt(pairs->values[k]);
    }
    for (size_t row = 1; rank < count && row < (size_t)model->landmark_count; row++)
        memmove(pairs->vectors + row * rank, pairs->vectors + row * count, sizeof(float) * rank);
    model->eigenvalues = values, model->gains = gains, model->offsets = offsets,
    model->vectors = pairs->vectors;
    fit->residuals = pairs->residuals;
    fit->passes += pairs->passes;
    if (fit->exact && fitting->request->omits_points)
        return true;
    float *host = device_pinned(task->stream, task->scope, points.count * model->bands, sizeof *host, err);
    if (host)
        device_copy(task->stream, host, points.values.data, sizeof *host * points.count * model->bands);
    model->points = host;
    return host && device_wait(task->stream, err);
}

int64_t reduction_piece(const struct stream *stream, double core_rate, double multiprocessor_rate) {
    const struct device_info *device = &stream->device;
    double rate = device->capability == 0
                      ? 8 * core_rate
                      : multiprocessor_rate * device->processors / (device->capability >= 90 ? 1 : 3);
    return (int64_t)(0.05 * rate);
}
