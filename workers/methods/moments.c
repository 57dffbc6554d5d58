#include "workers/methods/moments.h"

/* A variance below this share of the mean square is what rounding leaves of a constant. */
static const double CONSTANT = 1e-13;

struct sums {
    struct stream *stream;
    const struct pixel_source *source;
    double *pixels, *differences; /* the products of the columns; of a census, with the last column only */
    float *scratch;
};

static bool add_strip(void *context, const struct pixel_strip *strip, struct error *err) {
    (void)err;
    const struct sums *sums = context;
    struct tall pixels = strip->pixels, differences = {sums->scratch, pixels.columns, pixels.columns};
    DEVICE_RUN(sums->stream, tall_gram, strip->count, pixels,
               sums->source->census ? tall_columns(pixels, pixels.columns - 1, 1) : pixels, sums->pixels,
               true);
    if (sums->differences) {
        DEVICE_RUN(sums->stream, pixels_difference, strip->count, sums->source->cube->width, pixels,
                   differences);
        DEVICE_RUN(sums->stream, tall_gram, strip->count, differences, differences, sums->differences, true);
    }
    return true;
}

/* Returns `size` sums of this rank's pixels, followed by as many of the differences if asked. */
static double *sum_scene(struct task *task, const struct team *team, const struct pixel_source *source,
                         size_t size, bool with_differences, struct error *err) {
    SCOPED struct scope scope = {0};
    size_t total = with_differences ? 2 * size : size;
    double *host = SCOPE_NEW(task->scope, double, total, err);
    struct sums sums = {task->stream, source, .pixels = DEVICE_NEW(task->stream, &scope, double, total, err)};
    if (!host || !sums.pixels)
        return NULL;
    if (with_differences) {
        sums.differences = sums.pixels + size;
        sums.scratch = DEVICE_NEW(task->stream, &scope, float,
                                  pixel_stream_capacity(source) * (source->band_count + 1), err);
        if (!sums.scratch)
            return NULL;
    }
    device_zero(task->stream, sums.pixels, sizeof *host * total);
    if (!pixel_stream_run(task, team, source, "measuring the bands", add_strip, &sums, err))
        return NULL;
    device_copy(task->stream, host, sums.pixels, sizeof *host * total);
    return device_wait(task->stream, err) ? host : NULL;
}

/* In place: the last row becomes the means, and the rest closes up into the covariance. */
static struct moments from_sums(double *sums, size_t bands) {
    double *means = sums + bands * (bands + 1), count = means[bands];
    for (size_t i = 0; i < bands; i++)
        means[i] /= GREATER(count, 1);
    for (size_t i = 0; i < bands; i++)
        for (size_t j = 0; j < bands; j++)
            sums[i * bands + j] =
                (sums[i * (bands + 1) + j] - count * (means[i] * means[j])) / GREATER(count - 1, 1);
    for (size_t i = 0; i < bands; i++)
        if (sums[i * bands + i] <= CONSTANT * means[i] * means[i])
            for (size_t j = 0; j < bands; j++)
                sums[i * bands + j] = sums[j * bands + i] = 0;
    return (struct moments){(int64_t)count, means, .covariance = sums};
}

bool moments_measure(struct task *task, const struct team *team, const struct pixel_source *source,
                     struct moments *moments, struct moments *differences, struct error *err) {
    size_t bands = source->band_count, size = (bands + 1) * (bands + 1);
    double *sums = sum_scene(task, team, source, size, differences, err);
    double *counts = sums ? SCOPE_NEW(task->scope, double, team_size(team), err) : NULL;
    if (!counts || !team_collect(team, &sums[size - 1], counts, sizeof *counts, err) ||
        !team_sum(team, sums, (int64_t)(differences ? 2 * size : size), err))
        return false;
    *moments = from_sums(sums, bands);
    moments->own.count = (int64_t)counts[team_rank(team)];
    for (int rank = 0; rank < team_rank(team); rank++)
        moments->own.first += (int64_t)counts[rank];
    if (differences)
        *differences = from_sums(sums + size, bands);
    return true;
}

static bool drop_dead_bands(struct task *task, const struct team *team, struct pixel_source *source,
                            struct pixel_band *bands, struct error *err) {
    struct pixel_source census = *source;
    census.census = true;
    double *counts = sum_scene(task, team, &census, census.band_count + 1, false, err);
    if (!counts || !team_sum(team, counts, census.band_count + 1, err))
        return false;
    source->band_count = 0;
    for (int band = 0; band < census.band_count; band++)
        if (2 * counts[band] > counts[census.band_count])
            bands[source->band_count++] = bands[band];
    return true;
}

bool moments_survey(struct task *task, const struct team *team, const char *field, const bool *flagged,
                    struct pixel_source *source, struct moments *moments, struct moments *differences,
                    struct error *err) {
    const struct cube *cube = source->cube;
    struct pixel_band *bands = SCOPE_NEW(task->scope, struct pixel_band, cube->bands, err);
    if (!bands)
        return false;
    int count = 0;
    for (int band = 0; band < cube->bands; band++)
        if (!flagged || !flagged[band])
            bands[count++] = (struct pixel_band){cube->coding[band], band};
    if (count == 0)
        return FAIL(err, ERROR_INPUT, field, "Every band of the image is flagged bad.");
    if (count > MOMENTS_MAX_BANDS)
        return FAIL(err, ERROR_TOO_LARGE, field, "The image has %d bands; the limit is %d.", count,
                    MOMENTS_MAX_BANDS);
    source->bands = bands;
    source->band_count = count;
    struct task parts[3] = {task_part(task, 0, 0.6), task_part(task, 0.6, 0.8), task_part(task, 0.8, 1)};
    if (!moments_measure(&parts[0], team, source, moments, differences, err))
        return false;
    /* Where most pixels are valid no band can be dead, and one pass is enough. */
    if (2 * moments->count > (int64_t)cube->width * cube->height)
        return true;
    if (!drop_dead_bands(&parts[1], team, source, bands, err) ||
        (source->band_count > 0 && source->band_count < count &&
         !moments_measure(&parts[2], team, source, moments, differences, err)))
        return false;
    return (moments->count > 0 && source->band_count > 0) ||
           FAIL(err, ERROR_INPUT, field,
                "The image has no valid pixel: each is fill, or no-data in some band%s.",
                source->mask ? ", or is left out by the mask" : "");
}
