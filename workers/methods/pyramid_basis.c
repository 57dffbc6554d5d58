/* The principal components of a pair of images. */
#include "workers/methods/eigenpairs.h"
#include "workers/methods/moments.h"
#include "workers/methods/pyramid.h"

enum {
    SAMPLE_PIXELS = 1 << 14,
    SAMPLE_LEAST_ROWS = 16,
    SAMPLE_ENOUGH = 1 << 11,
    MOST_BINS = 72,
    MOST_BANDS_WITH_ZERO_FILL = 16
};

/* A component with less than this share of the first's variance is rounding. */
static const double LEAST_VARIANCE = 1e-8;

/* Evenly spread rows of a cube. */
struct sample {
    const struct cube *whole;
    struct cube cube;
};

static int sample_row(const struct sample *sample, int row) {
    return (int)((row + 0.5) * sample->whole->height / sample->cube.height);
}

static bool sample_read(void *context, int first_row, int rows, void *data, struct error *err) {
    const struct sample *sample = context;
    for (int row = 0; row < rows; row++)
        if (!sample->whole->read(sample->whole->context, sample_row(sample, first_row + row), 1,
                                 (char *)data + row * cube_row_bytes(&sample->cube), err))
            return false;
    return true;
}

static bool sample_open(struct stream *stream, struct scope *scope, struct sample *sample, int rows,
                        struct error *err) {
    struct cube *cube = &sample->cube;
    *cube = *sample->whole;
    cube->height = rows;
    cube->block_rows = 1;
    cube->interleave = cube->interleave == INTERLEAVE_BSQ ? INTERLEAVE_BIL : cube->interleave;
    cube->read = sample_read;
    cube->context = sample;
    if (!cube->resident)
        return true;
    int64_t bytes = cube_row_bytes(cube);
    char *copy = device_alloc(stream, scope, rows, bytes, err);
    for (int row = 0; copy && row < rows; row++)
        device_copy(stream, copy + row * bytes,
                    (const char *)cube->resident + sample_row(sample, row) * bytes, bytes);
    cube->resident = copy;
    cube->is_pinned = false;
    return copy;
}

/* Takes all the rows where the sample finds too little data. */
static bool survey(struct task *task, const struct team *team, const struct pyramid_source *source,
                   struct pixel_source *pixels, struct moments *moments, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task parts[2] = {task_part(task, 0, 0.5), task_part(task, 0.5, 1)};
    struct sample sample = {.whole = source->cube};
    int rows = GREATER(SAMPLE_PIXELS / source->cube->width, SAMPLE_LEAST_ROWS);
    bool enough = false;
    if (2 * rows < source->cube->height) {
        *pixels = (struct pixel_source){.cube = &sample.cube};
        bool surveyed =
            sample_open(task->stream, &scope, &sample, rows, err) &&
            moments_survey(&parts[0], team, source->field, source->flagged, pixels, moments, NULL, err);
        pixels->cube = NULL;
        if (!surveyed && err->kind != ERROR_INPUT)
            return false;
        enough = surveyed && moments->count >= SAMPLE_ENOUGH;
    }
    pixels->cube = source->cube;
    return enough ||
           moments_survey(&parts[1], team, source->field, source->flagged, pixels, moments, NULL, err);
}

/* Satellite products mark borders and scan-line gaps with a 0 that they seldom declare, and the gaps of one
 * scene would match those of any other. A hyperspectral cube has too many true zeros in its noisy bands for
 * this rule. */
static const struct cube *with_zero_fill(struct scope *scope, const struct cube *cube, struct error *err) {
    if (cube->bands > MOST_BANDS_WITH_ZERO_FILL)
        return cube;
    struct cube *copy = SCOPE_NEW(scope, struct cube, 1, err);
    struct band_coding *coding = SCOPE_NEW(scope, struct band_coding, cube->bands, err);
    if (!copy || !coding)
        return NULL;
    for (int band = 0; band < cube->bands; band++) {
        coding[band] = cube->coding[band];
        coding[band].nodata = isnan(coding[band].nodata) ? 0 : coding[band].nodata;
    }
    *copy = *cube;
    copy->coding = coding;
    return copy;
}

/* One band is its own component, so it need not be read. */
static bool take_as_it_is(struct scope *scope, const struct cube *cube, struct pixel_source *pixels,
                          struct moments *moments, struct error *err) {
    struct pixel_band *band = SCOPE_NEW(scope, struct pixel_band, 1, err);
    *moments =
        (struct moments){0, SCOPE_NEW(scope, double, 1, err), .covariance = SCOPE_NEW(scope, double, 1, err)};
    *pixels = (struct pixel_source){cube, .band_count = 1, .bands = band};
    if (!band || !moments->means || !moments->covariance)
        return false;
    band->coding = *cube->coding;
    *moments->covariance = 1;
    return true;
}

static bool same_bands(const struct pixel_source *a, const struct pixel_source *b) {
    bool same = a->band_count == b->band_count;
    for (int band = 0; same && band < a->band_count; band++)
        same = a->bands[band].source == b->bands[band].source;
    return same;
}

/* Each counts alike, whatever its units. */
static void pool(struct moments moments[2], int64_t bands) {
    double traces[2] = {1e-300, 1e-300};
    for (int64_t i = 0; i < 2 * bands; i++)
        traces[i / bands] += moments[i / bands].covariance[i % bands * (bands + 1)];
    for (int64_t i = 0; i < bands * bands; i++)
        moments[0].covariance[i] =
            moments[0].covariance[i] / traces[0] + moments[1].covariance[i] / traces[1];
}

struct components {
    int count;
    int64_t width, bins; /* bands in a bin */
    double *vectors;     /* [count][bins] */
};

/* The eigenproblem would take longer than the search, so a cube's neighbouring bands, which differ little,
 * are added up into at most MOST_BINS. */
static bool decompose(struct scope *scope, const struct team *team, const double *covariance, int64_t bands,
                      struct components *components, struct error *err) {
    int64_t width = DIVIDE_UP(bands, MOST_BINS), bins = DIVIDE_UP(bands, width);
    int count = (int)LESSER(bins, PYRAMID_COMPONENTS);
    double values[PYRAMID_COMPONENTS], *binned = SCOPE_NEW(scope, double, bins *bins, err);
    double *vectors = SCOPE_NEW(scope, double, count *bins, err);
    if (!binned || !vectors)
        return false;
    for (int64_t i = 0; i < bands; i++)
        for (int64_t j = 0; j < bands; j++)
            binned[i / width * bins + j / width] += covariance[i * bands + j];
    if (!eigenpairs_dense_agreed(team, binned, (int)bins, count, values, vectors, err))
        return false;
    while (count > 1 && values[count - 1] <= LEAST_VARIANCE * values[0])
        count--;
    *components = (struct components){count, width, bins, vectors};
    return true;
}

/* `deviation` is about the first component's, which the weights bring to 1 so that squares stay in range. */
static bool set_weights(struct scope *scope, const struct components *components, const double *means,
                        double deviation, struct pyramid_basis *basis, struct error *err) {
    int64_t bands = basis->pixels.band_count, count = basis->count = components->count;
    basis->weights = SCOPE_NEW(scope, double, (bands + 1) * count, err);
    for (int64_t k = 0; basis->weights && k < count; k++) {
        double offset = 0;
        for (int64_t band = 0; band < bands; band++) {
            basis->weights[band * count + k] =
                components->vectors[k * components->bins + band / components->width] / deviation;
            offset -= basis->weights[band * count + k] * means[band];
        }
        basis->weights[bands * count + k] = offset;
    }
    return basis->weights;
}

static double total_deviation(const struct moments *moments, int64_t bands) {
    double variance = 0;
    for (int64_t band = 0; band < bands; band++)
        variance += moments->covariance[band * (bands + 1)];
    return variance > 0 ? sqrt(variance) : 1;
}

bool pyramid_find_bases(struct task *task, const struct team *team, const struct pyramid_source sources[2],
                        bool *shared, struct pyramid_basis bases[2], struct error *err) {
    struct moments moments[2];
    double deviations[2];
    for (int i = 0; i < 2; i++) {
        struct task part = task_step(task, i, 2);
        bases[i] = (struct pyramid_basis){0};
        struct pyramid_source source = sources[i];
        source.cube = with_zero_fill(task->scope, source.cube, err);
        if (!source.cube ||
            !(source.cube->bands == 1
                  ? take_as_it_is(task->scope, source.cube, &bases[i].pixels, &moments[i], err)
                  : survey(&part, team, &source, &bases[i].pixels, &moments[i], err)))
            return false;
        deviations[i] = total_deviation(&moments[i], bases[i].pixels.band_count);
    }
    *shared = *shared && same_bands(&bases[0].pixels, &bases[1].pixels);
    if (*shared)
        pool(moments, bases[0].pixels.band_count);
    struct components components;
    for (int i = 0; i < 2; i++)
        if (((i == 0 || !*shared) && !decompose(task->scope, team, moments[i].covariance,
                                                bases[i].pixels.band_count, &components, err)) ||
            !set_weights(task->scope, &components, moments[i].means, deviations[i], &bases[i], err))
            return false;
    return true;
}
