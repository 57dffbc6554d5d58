/* The passes that come before calibration: a reference frame's mean line, and a band's dark object. */
#include "workers/methods/calibration.h"
#include "workers/methods/lanes.h"

enum { NUMBERS = 65536 };

/* A survey writes no file, so the time in its `write` is computing. */
static bool survey(struct task *task, const struct calibration *calibration, struct calibration_pass *pass,
                   bool in_order, struct error *err) {
    struct calibration_pass own = {pass->stage, pass->begin, pass->end, .in_order = in_order};
    bool done = calibration_run(task, calibration, 1, &own, err);
    pass->reading += own.reading;
    pass->computing += own.computing + own.writing;
    return done;
}

struct column {
    double sum, count;
};

static bool add_to_columns(void *context, int lane, const struct strip *values, int64_t first_row,
                           struct error *err) {
    (void)lane, (void)first_row, (void)err;
    const float *value = values->data;
    for (int64_t row = 0; row < values->bands * values->rows; row++) {
        struct column *columns = (struct column *)context + row / values->rows * values->width;
        for (int64_t x = 0; x < values->width; x++, value++) {
            columns[x].sum += isnan(*value) ? 0 : *value;
            columns[x].count += !isnan(*value);
        }
    }
    return true;
}

float *calibration_mean_line(struct task *task, const struct calibration_source *source,
                             struct calibration_pass *pass, struct error *err) {
    SCOPED struct scope local = {0};
    int64_t count = source->band_count * source->shape.width;
    struct column *columns = SCOPE_NEW(&local, struct column, count, err);
    float *line = columns ? SCOPE_NEW(task->scope, float, count, err) : NULL;
    /* In order, so that the sums round the same way each time. */
    if (!line || !survey(task, &(struct calibration){*source, .write = add_to_columns, .context = columns},
                         pass, true, err))
        return NULL;
    for (int64_t i = 0; i < count; i++)
        line[i] = columns[i].count > 0 ? (float)(columns[i].sum / columns[i].count) : NAN;
    return line;
}

static bool add_to_histogram(void *context, int lane, const struct strip *values, int64_t first_row,
                             struct error *err) {
    (void)first_row, (void)err;
    int64_t *histogram = (int64_t *)context + (int64_t)lane * NUMBERS, count = values->rows * values->width;
    const float *numbers = values->data;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(numbers[i]))
            histogram[(int)CLAMP(numbers[i] + 0.5f, 0, NUMBERS - 1)]++;
    return true;
}

bool calibration_dark_number(struct task *task, const struct calibration_source *source, double fraction,
                             struct calibration_pass *pass, double *number, struct error *err) {
    SCOPED struct scope local = {0};
    int64_t bins = (int64_t)lanes_count(source->shape.rows, 0) * NUMBERS;
    int64_t *histograms = SCOPE_NEW(&local, int64_t, bins, err);
    struct band_calibration unchanged = {
        .gain = 1, .nodata = source->bands->nodata, .fill = source->bands->fill};
    struct calibration counting = {*source, .write = add_to_histogram, .context = histograms};
    counting.scene.bands = &unchanged;
    if (!histograms || !survey(task, &counting, pass, false, err))
        return false;
    for (int64_t i = NUMBERS; i < bins; i++)
        histograms[i % NUMBERS] += histograms[i];
    for (int i = 1; i < NUMBERS; i++)
        histograms[i] += histograms[i - 1];
    double valid = (double)histograms[NUMBERS - 1], wanted = GREATER(fraction * valid, 1);
    int dark = 0;
    while (dark < NUMBERS - 1 && (double)histograms[dark] < wanted)
        dark++;
    *number = valid > 0 ? dark : (double)NAN;
    return true;
}
