#include "workers/processes/common/range_watch.h"

#include "workers/methods/random.h"

enum { PIXELS_A_SCENE = 512, LEAST_A_STRIP = 4, FAR_DEVIATIONS = 4 };

/* The mean square of the pixel's standardised bands, or NaN if one is no-data. */
static double squared_distance(const struct range_watch *watch, const struct strip *strip, int64_t pixel) {
    const struct band_survey *survey = watch->survey;
    struct strides strides = strip_strides(strip);
    int64_t start = pixel / strip->width * strides.y + pixel % strip->width * strides.x;
    double squares = 0;
    for (int band = 0; band < survey->bands; band++) {
        const struct band_coding *coding = &watch->scene->coding[survey->sources[band]];
        double sample = sample_at(strip->data, strip->type, start + survey->sources[band] * strides.band);
        if (!sample_is_valid(sample, coding->nodata))
            return NAN;
        double away =
            (sample * coding->scale + coding->offset - survey->means[band]) / survey->deviations[band];
        squares += away * away;
    }
    return squares / survey->bands;
}

static bool read_rows(void *context, int first_row, int rows, void *data, struct error *err) {
    struct range_watch *watch = context;
    if (!watch->scene->read(watch->scene->context, first_row, rows, data, err))
        return false;
    struct strip strip = cube_strip(watch->scene, rows, data);
    struct random random = random_start(first_row, "range");
    int64_t count = GREATER(DIVIDE_UP((int64_t)PIXELS_A_SCENE * rows, watch->scene->height), LEAST_A_STRIP);
    double weight = (double)rows / (double)count;
    for (int64_t i = 0; i < count; i++) {
        double squared = squared_distance(watch, &strip, (int64_t)random_below(&random, rows * strip.width));
        watch->sampled += isnan(squared) ? 0 : weight;
        watch->far += squared > FAR_DEVIATIONS * FAR_DEVIATIONS ? weight : 0;
    }
    return true;
}

struct cube range_watch_cube(struct range_watch *watch) {
    struct cube cube = *watch->scene;
    cube.read = read_rows;
    cube.context = watch;
    return cube;
}

bool range_watch_report(const struct range_watch *watch, struct job *job, struct error *err) {
    double excess = 2 * watch->far - watch->sampled;
    if (!team_sum(job_team(job), &excess, 1, err))
        return false;
    if (excess > 0)
        job_warn(
            job,
            "Most pixels lie over %d deviations from the model's training image, so the result may "
            "mean nothing. Check that both images are in the same units, and that fill is tagged as no-data.",
            FAR_DEVIATIONS);
    return true;
}
