#include "workers/methods/band_survey.h"

#include "workers/methods/eigenpairs.h"
#include "workers/methods/random.h"

#include <cblas.h>

enum { POOL = 4096 };

/* Pixels with any data whose hash is at most `limit`, which halves whenever they fill the pool. */
struct pool {
    int bands, count, filled; /* the first `filled` have their spectra */
    const bool *flagged;
    uint64_t limit, pixels_seen;
    struct entry {
        uint64_t hash;
        int64_t start; /* of the pixel's samples in its strip */
    } * entries;
    float *spectra; /* [POOL][bands], NaN for no-data */
};

static float value_of(double sample, const struct band_coding *coding) {
    float value = (float)(sample * coding->scale + coding->offset);
    return sample != coding->nodata && !sample_is_customary_nodata(sample) && isfinite(value) ? value : NAN;
}

static bool has_data(const struct pool *pool, const struct cube *cube, const struct strip *strip,
                     int64_t start, int64_t band_stride) {
    for (int band = 0; band < pool->bands; band++)
        if (!pool->flagged[band] &&
            !sample_may_be_fill(sample_at(strip->data, strip->type, start + band * band_stride),
                                cube->coding[band].nodata, pool->bands))
            return true;
    return false;
}

static void thin_pool(struct pool *pool) {
    int kept = 0, filled = 0;
    size_t bands = pool->bands;
    pool->limit /= 2;
    for (int i = 0; i < pool->count; i++) {
        if (pool->entries[i].hash > pool->limit)
            continue;
        if (i < pool->filled)
            memmove(pool->spectra + filled++ * bands, pool->spectra + i * bands, sizeof(float) * bands);
        pool->entries[kept++] = pool->entries[i];
    }
    pool->count = kept;
    pool->filled = filled;
}

static void sample_strip(struct pool *pool, const struct cube *cube, const struct strip *strip) {
    struct strides strides = strip_strides(strip);
    for (int64_t pixel = 0; pixel < strip->rows * strip->width; pixel++) {
        uint64_t hash = random_hash(++pool->pixels_seen);
        if (hash > pool->limit)
            continue;
        int64_t start = pixel / strip->width * strides.y + pixel % strip->width * strides.x;
        if (has_data(pool, cube, strip, start, strides.band))
            pool->entries[pool->count++] = (struct entry){hash, start};
        while (pool->count == POOL)
            thin_pool(pool);
    }
#pragma omp parallel for if (pool->count - pool->filled > 256)
    for (int i = pool->filled; i < pool->count; i++)
        for (int band = 0; band < pool->bands; band++)
            pool->spectra[(size_t)i * pool->bands + band] =
                value_of(sample_at(strip->data, strip->type, pool->entries[i].start + band * strides.band),
                         &cube->coding[band]);
    pool->filled = pool->count;
}

static bool sample_cube(struct task *task, const struct cubes *cubes, int index, struct pool *pool,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    struct cube cube;
    if (!cubes->open(cubes->context, index, &scope, &cube, err))
        return false;
    int strip_rows = cube_strip_rows(&cube, 0);
    void *buffer = device_pinned(task->stream, &scope, strip_rows, cube_row_bytes(&cube), err);
    if (!buffer)
        return false;
    if (!pool->spectra) {
        pool->bands = cube.bands;
        pool->spectra = SCOPE_NEW(task->scope, float, (size_t)POOL *cube.bands, err);
    }
    for (int row = 0; pool->spectra && row < cube.height; row += strip_rows) {
        struct strip strip = cube_strip(&cube, LESSER(strip_rows, cube.height - row), buffer);
        if (!task_progress(task, (index + (double)row / cube.height) / cubes->count, "surveying the bands",
                           err) ||
            !cube.read(cube.context, row, (int)strip.rows, strip.data, err))
            return false;
        sample_strip(pool, &cube, &strip);
    }
    return pool->spectra;
}

/* Leaves a band standardised in `column`. Its deviation is 0 if it is not to be used. */
static void measure_band(const struct pool *pool, int band, float *column, float *band_mean,
                         float *band_deviation) {
    double sum = 0, squares = 0;
    int valid = 0;
    for (int i = 0; i < pool->count; i++) {
        column[i] = pool->spectra[(size_t)i * pool->bands + band];
        valid += !isnan(column[i]);
        sum += isnan(column[i]) ? 0 : column[i];
    }
    if (pool->flagged[band] || 2 * valid <= pool->count)
        return;
    double mean = sum / valid;
    for (int i = 0; i < pool->count; i++)
        squares += isnan(column[i]) ? 0 : (column[i] - mean) * (column[i] - mean);
    double deviation = sqrt(squares / valid) > 1e-30 ? sqrt(squares / valid) : 1;
    for (int i = 0; i < pool->count; i++)
        column[i] = isnan(column[i]) ? 0 : (float)((column[i] - mean) / deviation);
    *band_mean = (float)mean;
    *band_deviation = (float)deviation;
}

/* Chooses the bands, and leaves them standardised in `columns`, [bands used][pool->count]. */
static bool measure_bands(struct scope *scope, const struct pool *pool, float *columns,
                          struct band_survey *survey, struct error *err) {
    int32_t *sources = SCOPE_NEW(scope, int32_t, pool->bands, err);
    float *means = SCOPE_NEW(scope, float, pool->bands, err),
          *deviations = SCOPE_NEW(scope, float, pool->bands, err);
    if (!sources || !means || !deviations)
        return false;
    size_t count = pool->count;
#pragma omp parallel for if (count * pool->bands > PARALLEL_VALUES)
    for (int band = 0; band < pool->bands; band++)
        measure_band(pool, band, columns + band * count, &means[band], &deviations[band]);
    int used = 0;
    for (int band = 0; band < pool->bands; band++) {
        if (deviations[band] == 0)
            continue;
        memmove(columns + used * count, columns + band * count, sizeof *columns * count);
        sources[used] = band;
        means[used] = means[band];
        deviations[used++] = deviations[band];
    }
    *survey = (struct band_survey){used, sources, means, deviations, NULL};
    return used || FAIL(err, ERROR_INPUT, "image",
                        "The image has no usable band: each is flagged bad or is mostly no-data.");
}

static bool find_guide(struct scope *owner, const float *columns, int count, struct band_survey *survey,
                       struct error *err) {
    SCOPED struct scope scope = {0};
    size_t bands = survey->bands;
    int found = LESSER(survey->bands, GUIDE_COMPONENTS);
    double variances[GUIDE_COMPONENTS], *vectors = SCOPE_NEW(&scope, double, found *bands, err);
    double *covariance = SCOPE_NEW(&scope, double, bands *bands, err);
    float *sums = SCOPE_NEW(&scope, float, bands *bands, err),
          *guide = SCOPE_NEW(owner, float, GUIDE_COMPONENTS *bands, err);
    if (!vectors || !covariance || !sums || !guide)
        return false;
    cblas_ssyrk(CblasRowMajor, CblasUpper, CblasNoTrans, survey->bands, count, 1, columns, count, 0, sums,
                survey->bands);
    for (size_t i = 0; i < bands; i++)
        for (size_t j = i; j < bands; j++)
            covariance[i * bands + j] = covariance[j * bands + i] = (double)sums[i * bands + j] / count;
    if (!eigenpairs_dense(covariance, survey->bands, found, variances, vectors, err))
        return false;
    /* A component that is only rounding error must not be blown up to unit variance. */
    for (int k = 0; k < found && variances[k] > 1e-5 * variances[0]; k++)
        for (size_t band = 0; band < bands; band++)
            guide[k * bands + band] = (float)(vectors[k * bands + band] / sqrt(variances[k]));
    survey->guide = guide;
    return true;
}

bool band_survey(struct task *task, const struct cubes *cubes, const bool *flagged, bool guided,
                 struct band_survey *survey, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task local = *task;
    local.scope = &scope;
    struct pool pool = {
        .flagged = flagged, .limit = UINT64_MAX, .entries = SCOPE_NEW(&scope, struct entry, POOL, err)};
    if (!pool.entries)
        return false;
    for (int index = 0; index < cubes->count; index++)
        if (!sample_cube(&local, cubes, index, &pool, err))
            return false;
    if (!pool.count)
        return FAIL(err, ERROR_INPUT, "image",
                    "The image has no data: every pixel is 0 or no-data, or every band is flagged bad.");
    float *columns = SCOPE_NEW(&scope, float, (size_t)pool.count *pool.bands, err);
    return columns && measure_bands(task->scope, &pool, columns, survey, err) &&
           (!guided || find_guide(task->scope, columns, pool.count, survey, err));
}
