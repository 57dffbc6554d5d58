#include "workers/methods/fill.h"

#include <lapack.h>
#include <stdlib.h>

enum {
    MOST_SPREAD = 8192,
    SPIKE_LEAST = 16, /* samples */
    SPIKE_RATIO = 8,  /* over the values on either side */
    FAR_RANGES = 20,  /* interquartile ranges from the median, where two equal samples are no chance */
};

struct level {
    float value;
    int count;
};

static int commonest_first(const void *left, const void *right) {
    const struct level *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : (a->value > b->value) - (a->value < b->value);
}

static void add_corners(const float *samples, struct fills *fills) {
    for (int corner = 0; corner < 4; corner++, samples += CORNER_SAMPLES) {
        bool constant = true;
        for (int i = 0; i < CORNER_SAMPLES; i++)
            constant &= is_fill(samples[i], samples[0]);
        if (constant)
            fills->values[fills->count++] = samples[0];
    }
}

/* Sorts the valid samples to the front, and returns how many. */
static int sort_valid(float *samples, int count) {
    int valid = 0, info = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(samples[i]))
            samples[valid++] = samples[i];
    LAPACK_slasrt("I", &valid, samples, &info);
    return valid;
}

/* `levels` is zeroed, with room for twice the samples and two more. */
static void add_spikes(const float *sorted, int count, struct level *levels, struct fills *fills) {
    int last = 0, found = 0;
    for (int i = 0; i < count; i++) {
        if (!last || !is_fill(sorted[i], levels[last].value))
            levels[++last].value = sorted[i];
        levels[last].count++;
    }
    struct level *spikes = levels + last + 2;
    float far = FAR_RANGES * (sorted[count - 1 - count / 4] - sorted[count / 4]);
    for (const struct level *level = levels + 1; level <= levels + last; level++) {
        int beside = GREATER(level[-1].count, level[1].count);
        bool is_far = far > 0 && fabsf(level->value - sorted[count / 2]) > far;
        if (level->count >= (is_far ? GREATER(2, 2 * beside) : GREATER(SPIKE_LEAST, SPIKE_RATIO * beside)))
            spikes[found++] = *level;
    }
    qsort(spikes, found, sizeof *spikes, commonest_first);
    for (int i = 0; i < found && fills->count < MOST_FILLS; i++)
        fills->values[fills->count++] = spikes[i].value;
}

bool fill_find(struct stream *stream, const struct planes *planes, struct fills *fills, struct error *err) {
    SCOPED struct scope scope = {0};
    int spread = (int)LESSER((int64_t)planes->width * planes->height, MOST_SPREAD);
    size_t bytes = sizeof(float) * (4 * CORNER_SAMPLES + spread);
    struct level *levels = SCOPE_NEW(&scope, struct level, 2 * spread + 2, err);
    struct staging samples;
    if (!levels || !device_staging(stream, &scope, bytes, &samples, err))
        return false;
    DEVICE_RUN(stream, planes_sample, *planes, spread, samples.device);
    device_copy(stream, samples.host, samples.device, bytes);
    if (!device_wait(stream, err))
        return false;
    *fills = (struct fills){0};
    add_corners(samples.host, fills);
    float *spread_samples = (float *)samples.host + 4 * CORNER_SAMPLES;
    int valid = sort_valid(spread_samples, spread);
    if (valid)
        add_spikes(spread_samples, valid, levels, fills);
    return true;
}
