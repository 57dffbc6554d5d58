/* HYFM (Ordonez, Arguello and Heras). The magnitude of a spectrum ignores shifts, and on log-polar axes scale
 * and rotation become a shift, which phase correlation finds. Each image's valid part is first fitted to one
 * square.
 *
 * The high-pass filter runs before the transform, where it can step around no-data. */
#include "workers/methods/match.h"

enum {
    LEAST_SIDE = 64,
    LOG_POLAR_CELL = 4,
    SHIFT_CELL = 8,
    SHIFT_PEAKS = 2, /* of each trial; the second shows up a pattern that repeats */
    ALIASES = 4,
    TRIALS_AT_ONCE = 16,
    MOST_CANDIDATES = 12,
};

static int canvas_side(const struct match_pair *pair) {
    double shorter = fmin(box_side(pair->images[REFERENCE].box), box_side(pair->images[TARGET].box));
    int side = LEAST_SIDE;
    while (side < pair->most_side && side * 1.25 < shorter)
        side *= 2;
    return side;
}

/* From a canvas to the box that just fits inside its frame. */
static struct affine fit_canvas(struct box box, int side) {
    return affine_similarity(box_side(box) / (side - 2 * CANVAS_FRAME), 0,
                             (struct point){side / 2.0, side / 2.0}, box_centre(box));
}

/* Turns pairs of canvases into one surface each, at the start of their memory. */
static bool correlate(struct stream *stream, struct canvases canvases, struct error *err) {
    SCOPED struct scope scope = {0};
    int side = canvases.width, inputs = canvases.count * canvases.planes, pairs = canvases.count / 2;
    struct complex_float *spectra =
        DEVICE_NEW(stream, &scope, struct complex_float, fft_spectrum_size(side) * (inputs + pairs), err);
    if (!spectra)
        return false;
    struct complex_float *cross = spectra + fft_spectrum_size(side) * inputs;
    DEVICE_RUN(stream, fft, canvases.values, spectra, side, inputs, false);
    DEVICE_RUN(stream, cross_power, spectra, cross, side, pairs, canvases.planes);
    DEVICE_RUN(stream, fft, canvases.values, cross, side, pairs, true);
    return true;
}

/* The log-polar maps of some components of both canvases. */
static bool map_components(struct stream *stream, const struct canvases *canvases, int first,
                           const struct canvases *maps, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t side = maps->width, lines = side * maps->planes, layer = lines * side;
    float *waves = DEVICE_NEW(stream, &scope, float, FRACTIONAL_LAYERS *side *side, err);
    float *halfway = DEVICE_NEW(stream, &scope, float, FRACTIONAL_LAYERS *layer, err);
    float *layers = DEVICE_NEW(stream, &scope, float, FRACTIONAL_LAYERS *layer, err);
    if (!waves || !halfway || !layers)
        return false;
    DEVICE_RUN(stream, fractional_waves, waves, (int)side);
    for (int image = 0; image < 2; image++) {
        DEVICE_RUN(stream, gemm, PRECISION_F32, FRACTIONAL_LAYERS * side, lines, side, .alpha = 1, .a = waves,
                   .b = canvas_plane(canvases, image, first), .c = halfway, .b_transposed = true);
        DEVICE_RUN(stream, gemm, PRECISION_F32, lines, side, side, .alpha = 1, .a = halfway, .b = waves,
                   .c = layers, .b_transposed = true, .batch = FRACTIONAL_LAYERS, .a_step = layer,
                   .b_step = side * side, .c_step = layer);
        DEVICE_RUN(stream, log_polar, layers, canvas_plane(maps, image, 0), (int)side, maps->planes);
    }
    return true;
}

static bool sum_over_team(const struct match_pair *pair, float *surface, int64_t size, struct error *err) {
    if (team_size(pair->team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    float *own = SCOPE_NEW(&scope, float, size, err);
    double *sums = SCOPE_NEW(&scope, double, size, err);
    if (!own || !sums)
        return false;
    device_copy(pair->task->stream, own, surface, sizeof *own * size);
    if (!device_wait(pair->task->stream, err))
        return false;
    for (int64_t i = 0; i < size; i++)
        sums[i] = own[i];
    if (!team_sum(pair->team, sums, size, err))
        return false;
    for (int64_t i = 0; i < size; i++)
        own[i] = (float)sums[i];
    device_copy(pair->task->stream, surface, own, sizeof *own * size);
    return true;
}

static int signed_lag(int index, int side) {
    return index < side / 2 ? index : index - side;
}

struct trial_map match_centred_trial(const struct match_pair *pair, double scale, double angle) {
    struct box reference = pair->images[REFERENCE].box, target = pair->images[TARGET].box;
    struct point centre = box_centre(reference);
    double half = fmax(box_side(reference), box_side(target) / scale) / 2;
    return (struct trial_map){affine_similarity(scale, angle, centre, box_centre(target)),
                              {centre.x - half, centre.y - half, centre.x + half, centre.y + half}};
}

bool match_log_polar(const struct match_pair *pair, struct trial_map trials[2 * HYFM_PEAKS],
                     struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = pair->task->stream;
    const struct pyramid *images = pair->images;
    int side = canvas_side(pair), components = LESSER(images[0].levels[0].count, images[1].levels[0].count);
    struct share own = team_share((struct sharing){pair->team, components, 1});
    struct view views[2];
    for (int i = 0; i < 2; i++)
        views[i] = pyramid_view(&images[i], fit_canvas(images[i].box, side), INTERPOLATION_BILINEAR);
    struct canvases canvases = {NULL, 2, components, side, side},
                    maps = {NULL, 2, (int)own.count, side, side};
    maps.values = DEVICE_NEW(stream, &scope, float, 2 * canvas_size(&maps) * GREATER(own.count, 1), err);
    if (!maps.values)
        return false;
    if (own.count == 0)
        device_zero(stream, maps.values, sizeof(float) * canvas_size(&maps));
    else if (!match_texture(stream, &scope, views, TEXTURE_WINDOWED, &canvases, err) ||
             !map_components(stream, &canvases, (int)own.first, &maps, err) || !correlate(stream, maps, err))
        return false;
    struct peak peaks[HYFM_PEAKS];
    if (!sum_over_team(pair, maps.values, canvas_size(&maps), err) ||
        !match_peaks(stream, (struct peaks_find){maps.values, NULL, 1, side, side, .cell = LOG_POLAR_CELL},
                     HYFM_PEAKS, peaks, err))
        return false;
    for (int i = 0; i < 2 * HYFM_PEAKS; i++) {
        struct peak peak = peaks[i / 2];
        double zoom = pow(LOG_POLAR_RANGE, -(double)signed_lag(peak.x, side) / side);
        trials[i] =
            match_centred_trial(pair, zoom * box_side(images[TARGET].box) / box_side(images[REFERENCE].box),
                                M_PI * ((double)peak.y / side + i % 2));
    }
    return true;
}

static bool test_trials(const struct match_pair *pair, const struct trial_map *trials, int count, int side,
                        struct peak *peaks, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = pair->task->stream;
    struct view views[TRIALS_AT_ONCE][2];
    for (int i = 0; i < count; i++) {
        struct affine canvas = fit_canvas(trials[i].box, side);
        views[i][0] = pyramid_view(&pair->images[REFERENCE], canvas, INTERPOLATION_BILINEAR);
        views[i][1] = pyramid_view(&pair->images[TARGET], affine_compose(trials[i].map, canvas),
                                   INTERPOLATION_BILINEAR);
    }
    struct canvases canvases = {NULL, 2 * count, 1, side, side};
    return task_progress(pair->task, 0, "testing peaks", err) &&
           match_texture(stream, &scope, views[0], TEXTURE_PLAIN, &canvases, err) &&
           correlate(stream, canvases, err) &&
           match_peaks(
               stream,
               (struct peaks_find){canvases.values, NULL, count, side, side, SHIFT_CELL, .absolute = true},
               SHIFT_PEAKS, peaks, err);
}

/* The surface wraps around, so a long shift may as well be one the other way. */
static void add_shifts(const struct trial_map *trial, struct peak peak, int side,
                       struct candidates *candidates) {
    double step = fit_canvas(trial->box, side).xx;
    for (int alias = 0; alias < ALIASES && peak.height > 0; alias++) {
        int x = signed_lag(peak.x, side), y = signed_lag(peak.y, side);
        x -= alias % 2 ? (x < 0 ? -side : side) : 0;
        y -= alias / 2 ? (y < 0 ? -side : side) : 0;
        double overlap = (1 - fabs((double)x / side)) * (1 - fabs((double)y / side));
        if (overlap > 0.1)
            candidates->items[candidates->count++] = (struct candidate){
                affine_compose(trial->map, (struct affine){1, 0, x * step, 0, 1, y * step}),
                .rank = peak.height * (0.9 + 0.1 * overlap)};
    }
}

bool match_shifts(const struct match_pair *pair, struct scope *scope, const struct trial_map *trials,
                  int count, struct candidates *candidates, struct error *err) {
    int side = canvas_side(pair);
    struct sharing sharing = {pair->team, count, 1};
    struct share own = team_share(sharing);
    struct peak *peaks = SCOPE_NEW(scope, struct peak, (size_t)count * SHIFT_PEAKS, err);
    *candidates = (struct candidates){
        SCOPE_NEW(scope, struct candidate, (size_t)count * SHIFT_PEAKS * ALIASES, err), 0, side / 2.0};
    if (!peaks || !candidates->items)
        return false;
    for (int64_t first = own.first, end = first + own.count; first < end; first += TRIALS_AT_ONCE)
        if (!test_trials(pair, trials + first, (int)LESSER(TRIALS_AT_ONCE, end - first), side,
                         peaks + first * SHIFT_PEAKS, err))
            return false;
    if (!team_gather(sharing, peaks, sizeof *peaks * SHIFT_PEAKS, err))
        return false;
    for (int i = 0; i < count * SHIFT_PEAKS; i++)
        add_shifts(&trials[i / SHIFT_PEAKS], peaks[i], side, candidates);
    match_keep_best(candidates, MOST_CANDIDATES);
    return true;
}
