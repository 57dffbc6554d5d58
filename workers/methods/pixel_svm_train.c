/* Gathers and scales the training pixels of a pixel SVM. */
#include "workers/methods/folds.h"
#include "workers/methods/pixel_svm.h"

/* Far beyond any measurement, and within what a squared distance can hold. */
static const float MOST_VALUE = 1e15F;

struct gathered {
    int count;
    float *values;
    int32_t *labels;
    uint8_t *roles;
};

static bool has_training(const uint8_t *roles, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (roles[i] & ROLE_TRAIN)
            return true;
    return false;
}

/* `first` is the number of the strip's first pixel. */
static void gather_strip(const struct pixel_svm_run *run, const struct cube *cube, const struct strip *strip,
                         int64_t first, struct gathered *out) {
    struct strides strides = strip_strides(strip);
    for (int64_t place = 0; place < strip->rows * strip->width; place++) {
        if (!(run->roles[first + place] & ROLE_TRAIN))
            continue;
        int64_t start = place / strip->width * strides.y + place % strip->width * strides.x;
        float *values = out->values + (size_t)out->count * run->survey->bands;
        for (int band = 0; band < run->survey->bands; band++) {
            int source = run->survey->sources[band];
            values[band] = pixel_value(sample_at(strip->data, strip->type, start + source * strides.band),
                                       &cube->coding[source]);
        }
        out->labels[out->count] = run->truth->labels[first + place] - 1;
        out->roles[out->count++] = run->roles[first + place];
    }
}

static bool gather_tile(struct task *task, const struct pixel_svm_run *run, int index, struct gathered *out,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    const struct tile *tile = &run->truth->tiles[index];
    struct cube cube;
    if (!has_training(run->roles + tile->first, tile_pixels(tile)))
        return true;
    if (!run->cubes->open(run->cubes->context, index, &scope, &cube, err))
        return false;
    int step = cube_strip_rows(&cube, 0);
    void *buffer = scope_alloc(&scope, step, cube_row_bytes(&cube), err);
    for (int row = 0; buffer && row < cube.height; row += step) {
        struct strip strip = cube_strip(&cube, LESSER(step, cube.height - row), buffer);
        int64_t first = tile->first + (int64_t)row * cube.width;
        if (!has_training(run->roles + first, strip.rows * strip.width))
            continue;
        if (!task_progress(task, (double)row / cube.height, "gathering samples", err) ||
            !cube.read(cube.context, row, (int)strip.rows, buffer, err))
            return false;
        gather_strip(run, &cube, &strip, first, out);
    }
    return buffer;
}

/* Taking the mean off changes no decision. A linear kernel needs it done, to keep its digits. */
static bool scale(struct scope *owner, struct pixel_svm_run *run, bool centres,
                  const struct gathered *samples, struct error *err) {
    SCOPED struct scope scope = {0};
    size_t bands = run->survey->bands;
    float *means = SCOPE_NEW(owner, float, bands, err), *deviations = SCOPE_NEW(owner, float, bands, err);
    double *sums = SCOPE_NEW(&scope, double, bands, err), *squares = SCOPE_NEW(&scope, double, bands, err);
    if (!means || !deviations || !sums || !squares)
        return false;
    const float *origin = samples->values, *end = origin + samples->count * bands;
    for (const float *row = origin; row < end; row += bands)
        for (size_t band = 0; band < bands; band++) {
            double offset = (double)row[band] - origin[band];
            sums[band] += offset;
            squares[band] += offset * offset;
        }
    for (size_t band = 0; band < bands; band++) {
        double mean = sums[band] / samples->count, variance = squares[band] / samples->count - mean * mean;
        if (!(sqrt(squares[band] / samples->count) + fabsf(origin[band]) < MOST_VALUE))
            return FAIL(
                err, ERROR_INPUT, "image",
                "Band %d has values beyond %g under the labels. If they mean no-data, declare that in "
                "the file.",
                run->survey->sources[band] + 1, MOST_VALUE);
        means[band] = centres ? (float)(origin[band] + mean) : 0;
        deviations[band] = run->standardise && variance > 1e-60 ? (float)sqrt(variance) : 1;
    }
    for (float *row = samples->values; row < end; row += bands)
        for (size_t band = 0; band < bands; band++)
            row[band] = (float)(((double)row[band] - means[band]) / deviations[band]);
    run->model = (struct pixel_svm){.survey = *run->survey, means, deviations};
    return true;
}

bool pixel_svm_train(struct task *task, const struct svm_recipe *recipe, struct pixel_svm_run *run,
                     struct error *err) {
    SCOPED struct scope scope = {0};
    struct task gathering = task_part(task, 0, 0.1), fitting = task_part(task, 0.1, 1);
    int64_t count = 0, bands = run->survey->bands;
    for (int64_t pixel = 0; pixel < run->truth->pixels; pixel++)
        count += run->roles[pixel] & ROLE_TRAIN;
    int64_t most = LESSER(SVM_MAX_SAMPLES, 1000000000 / bands);
    if (count > most)
        return FAIL(err, ERROR_TOO_LARGE, "labels",
                    "%lld pixels would train, and the limit for %lld bands is %lld. Set `train_fraction` or "
                    "`train_per_class`.",
                    (long long)count, (long long)bands, (long long)most);
    struct gathered samples = {0, SCOPE_NEW(&scope, float, count *bands, err),
                               SCOPE_NEW(&scope, int32_t, count, err),
                               SCOPE_NEW(&scope, uint8_t, count, err)};
    if (!samples.values || !samples.labels || !samples.roles ||
        (svm_candidates(recipe) > 1 && !folds_assign(run->truth, run->seed, run->roles, err)))
        return false;
    for (int index = 0; index < run->truth->tile_count; index++) {
        struct task part = task_step(&gathering, index, run->truth->tile_count);
        if (!gather_tile(&part, run, index, &samples, err))
            return false;
    }
    if (!scale(task->scope, run, run->standardise || recipe->kernel == SVM_LINEAR, &samples, err))
        return false;
    run->training = (struct svm_training){{samples.count, (int)bands, run->classes, samples.labels},
                                          {samples.values, device_view(task->stream, &scope, samples.values,
                                                                       count * bands, sizeof(float), err)},
                                          .roles = samples.roles};
    if (!run->training.table.device || !svm_train(&fitting, recipe, &run->training, err))
        return false;
    run->model.svm = run->training.fit.model;
    return true;
}
