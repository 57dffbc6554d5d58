/* Tries the searches from the cheapest to the widest, and holds every candidate to the same tests. */
#include "workers/methods/registration.h"

#include "workers/methods/match.h"

enum { LEAST_SIDE = 10, FIRST_TRIALS = 16, MOST_ATTEMPTS = 5 + LADDER_STAGES, ATTEMPT_FINALISTS = 3 };

/* Larger canvases reach further in scale, which the wide search does for less. */
enum { HYFM_SIDE = 256, HYFM_ALONE_SIDE = 1024 };

/* A result's score is the best candidate's, less the runner-up's share of it. That of an unrelated pair
 * follows about this Gumbel law, which bench/register.py checks. */
static const double CHANCE_MODE = 4, CHANCE_SPREAD = 6, LEAST_SCORE = 60;
/* With less than this, the search goes on to its end, to learn what chance can do in these very images. */
static const double STRONG_SCORE = 200;
/* Of the best candidate's evidence, unless the score is strong even so. */
static const double MOST_RUNNER_UP = 0.5;
/* Two more parameters let chance do about half as well again. */
static const double AFFINE_DISCOUNT = 2 / 3.0;
static const double LEAST_OVERLAP = 0.05;
/* In pixels of the coarser image. */
static const double MOST_DEVIATION = 0.4, MOST_MISFIT = 1.5, DISTINCT = 3;
/* Of the best candidate's density: for another candidate, and for the same one moved aside. */
static const double MOST_RIVALRY = 0.85, MOST_ASIDE = 0.6;

enum verdict {
    VERDICT_NO_MATCH,
    VERDICT_IMPRECISE,
    VERDICT_SMALL_OVERLAP,
    VERDICT_DISTORTED,
    VERDICT_AMBIGUOUS,
    VERDICT_MATCH
};

struct search {
    struct match_pair pair;
    const struct registration_request *request;
    struct task *whole;
    struct task part; /* the pair's */
    int attempts;
    struct candidates finalists; /* of all attempts so far, best first */
    enum verdict verdict;        /* on the best */
    bool is_over;
    struct registration *found;
};

static double overlap_share(const struct match_pair *pair, const struct candidate *candidate) {
    double smaller = fmin(pair->images[REFERENCE].area,
                          pair->images[TARGET].area / fabs(affine_determinant(candidate->map)));
    return fmin(candidate->fit.area / smaller, 1);
}

static enum verdict judge_alone(const struct match_pair *pair, const struct candidate *candidate) {
    const struct match_fit *fit = &candidate->fit;
    if (candidate->score < LEAST_SCORE)
        return VERDICT_NO_MATCH;
    if (!(fit->deviation + fit->move * fit->step / 2 < MOST_DEVIATION * fit->pixel))
        return VERDICT_IMPRECISE;
    return overlap_share(pair, candidate) < LEAST_OVERLAP ? VERDICT_SMALL_OVERLAP : VERDICT_MATCH;
}

static enum verdict judge_among(const struct match_pair *pair, const struct candidates *finalists,
                                double *score) {
    const struct candidate *best = finalists->items;
    enum verdict verdict = judge_alone(pair, best);
    bool repeats = false;
    double runner_up = 0;
    for (const struct candidate *other = best + 1; other < best + finalists->count; other++) {
        if (match_distance(best->map, other->map, best->fit.overlap) < DISTINCT * best->fit.pixel)
            continue;
        runner_up = fmax(runner_up, other->evidence / fmax(best->evidence, 1));
        repeats |= judge_alone(pair, other) == VERDICT_MATCH &&
                   other->fit.density > MOST_RIVALRY * best->fit.density;
    }
    *score = best->score * (1 - runner_up) * (best->is_affine ? AFFINE_DISCOUNT : 1);
    if (verdict == VERDICT_MATCH && (repeats || (runner_up > MOST_RUNNER_UP && *score < STRONG_SCORE)))
        return VERDICT_AMBIGUOUS;
    return verdict == VERDICT_MATCH && *score < LEAST_SCORE ? VERDICT_NO_MATCH : verdict;
}

/* Stripes, rings and a lone straight edge match as well when slid along themselves. */
static bool test_sliding(const struct match_pair *pair, const struct candidate *best, enum verdict *verdict,
                         struct error *err) {
    struct candidate aside[2] = {{best->fit.aside[0], .bend = best->bend},
                                 {best->fit.aside[1], .bend = best->bend}};
    if (!match_measure(pair, aside, 2, best->fit.span, err))
        return false;
    if (fmax(aside[0].fit.density, aside[1].fit.density) > MOST_ASIDE * best->fit.density)
        *verdict = VERDICT_IMPRECISE;
    return true;
}

/* Between stretched or sheared images, a similarity fits one part of the overlap and is wrong elsewhere. */
static bool test_distortion(const struct match_pair *pair, const struct candidate *best, double *misfit,
                            enum verdict *verdict, struct error *err) {
    const struct match_fit *fit = &best->fit;
    *misfit = 0;
    if (best->is_affine || *verdict == VERDICT_NO_MATCH ||
        (fit->agreement > 0.7 && fit->affine_move * fit->step < 0.1 * fit->pixel))
        return true;
    struct candidate twin = {best->map, best->bend, .is_affine = true};
    if (!match_refine(pair, &(struct candidates){&twin, 1, TILE_SIDE}, err))
        return false;
    if (twin.evidence > 1.1 * best->evidence + 10)
        *misfit = match_distance(best->map, twin.map, fit->overlap) / fit->pixel;
    if (*misfit > MOST_MISFIT)
        *verdict = twin.score > STRONG_SCORE ? VERDICT_DISTORTED : VERDICT_IMPRECISE;
    return true;
}

static void describe(const struct match_pair *pair, const struct candidate *best,
                     struct registration *found) {
    const struct match_fit *fit = &best->fit;
    found->placement = (struct placement){best->map, best->bend};
    found->finder = best->finder;
    found->overlap = fit->overlap;
    found->overlap_share = overlap_share(pair, best);
    found->confidence = exp(-exp((CHANCE_MODE - found->score) / CHANCE_SPREAD));
    found->agreement = fit->agreement;
    found->deviation = fit->deviation / fit->pixel;
}

static bool judge(struct search *search, struct error *err) {
    const struct match_pair *pair = &search->pair;
    struct candidate *best = search->finalists.items;
    struct registration *found = search->found;
    enum verdict verdict = judge_among(pair, &search->finalists, &found->score);
    if ((verdict == VERDICT_MATCH && !test_sliding(pair, best, &verdict, err)) ||
        !test_distortion(pair, best, &found->misfit, &verdict, err))
        return false;
    if (verdict == VERDICT_MATCH && !match_polish(pair, best, err))
        return false;
    describe(pair, best, found);
    search->verdict = verdict;
    search->is_over =
        verdict == VERDICT_MATCH || verdict == VERDICT_AMBIGUOUS || verdict == VERDICT_DISTORTED;
    return true;
}

static bool verify(struct search *search, struct candidates *candidates, enum finder finder,
                   struct error *err) {
    struct candidates *finalists = &search->finalists;
    for (struct candidate *item = candidates->items; item < candidates->items + candidates->count; item++) {
        item->is_affine = search->request->affine;
        item->finder = finder;
        if (finder == FINDER_PLACEMENT)
            item->bend = search->request->placement->bend;
    }
    if (!match_refine(&search->pair, candidates, err))
        return false;
    for (int i = 0; i < LESSER(candidates->count, ATTEMPT_FINALISTS); i++)
        finalists->items[finalists->count++] = candidates->items[i];
    match_keep_best(finalists, finalists->count);
    /* How many attempts it takes is not known, so each gets a third of the progress that is left. */
    search->part = task_part(search->whole, 1 - pow(2 / 3.0, ++search->attempts), 1);
    return candidates->count == 0 || candidates->items->score < STRONG_SCORE || judge(search, err);
}

static bool try_trials(struct search *search, const struct trial_map *trials, int count, enum finder finder,
                       struct error *err) {
    SCOPED struct scope scope = {0};
    struct candidates candidates;
    return search->is_over || (match_shifts(&search->pair, &scope, trials, count, &candidates, err) &&
                               verify(search, &candidates, finder, err));
}

/* First as it stands, on a grid fine enough to see between clouds; then with a search for a longer shift. */
static bool try_placement(struct search *search, struct error *err) {
    const struct placement *placement = search->request->placement;
    const struct pyramid *images = search->pair.images;
    struct affine back = affine_invert(placement->map);
    struct trial_map trial = {placement->map,
                              box_intersect(images[REFERENCE].box, box_map(back, images[TARGET].box))};
    struct candidate given = {.map = placement->map};
    double pixels = sqrt(box_area(trial.box)) / fmax(affine_scale(back), 1);
    return pixels < LEAST_SIDE ||
           (verify(search, &(struct candidates){&given, 1, fmax(pixels / 6, TILE_SIDE)}, FINDER_PLACEMENT,
                   err) &&
            try_trials(search, &trial, 1, FINDER_PLACEMENT, err));
}

static bool try_hyfm(struct search *search, struct error *err) {
    struct trial_map trials[2 * HYFM_PEAKS];
    return search->is_over ||
           (match_log_polar(&search->pair, trials, err) &&
            try_trials(search, trials, FIRST_TRIALS, FINDER_HYFM, err) &&
            try_trials(search, trials + FIRST_TRIALS, COUNT_OF(trials) - FIRST_TRIALS, FINDER_HYFM, err));
}

/* Neighbouring frames of one sensor may overlap too little for the ladder's discs, so a plain shift comes
 * first. */
static bool try_wide(struct search *search, struct error *err) {
    struct trial_map plain = match_centred_trial(&search->pair, 1, 0);
    bool sound = try_trials(search, &plain, 1, FINDER_WIDE, err);
    for (int stage = 0; sound && !search->is_over && stage < LADDER_STAGES; stage++) {
        SCOPED struct scope scope = {0};
        struct candidates candidates;
        sound = match_ladder(&search->pair, &scope, stage, &candidates, err) &&
                verify(search, &candidates, FINDER_WIDE, err);
    }
    return sound;
}

static bool try_all(struct search *search, struct error *err) {
    const struct registration_request *request = search->request;
    return (request->hyfm_only || !request->placement || try_placement(search, err)) &&
           try_hyfm(search, err) && (request->hyfm_only || try_wide(search, err)) &&
           (search->is_over || search->finalists.count == 0 || judge(search, err));
}

static bool refuse(const struct search *search, struct error *err) {
    const struct registration *found = search->found;
    const char *field = search->request->images[TARGET].field;
    switch (search->verdict) {
    case VERDICT_AMBIGUOUS:
        return FAIL(err, ERROR_INPUT, field,
                    "The target matches the reference about equally well in more than one way, as repeating "
                    "patterns and "
                    "look-alike ground do. Check that the images show the same place; if so, georeference "
                    "both, or crop them to ground that does not repeat.");
    case VERDICT_DISTORTED:
        return FAIL(
            err, ERROR_INPUT, field,
            "The images match, but differ by a stretch or shear that scale, rotation and shift would leave "
            "%.1f pixels off. Set `transform` to \"affine\".",
            found->misfit);
    case VERDICT_SMALL_OVERLAP:
        return FAIL(err, ERROR_INPUT, field,
                    "The images overlap on only %.1f%% of the smaller one, and %.0f%% is needed to trust a "
                    "transform. "
                    "Crop both to the ground that they share.",
                    100 * found->overlap_share, 100 * LEAST_OVERLAP);
    case VERDICT_IMPRECISE:
        return FAIL(err, ERROR_INPUT, field,
                    "The images look alike, but share too little detail to fix the transform within a pixel: "
                    "they may "
                    "be blurred or distorted, or show only parallel lines. Give images with more features in "
                    "common.");
    default:
        return FAIL(
            err, ERROR_INPUT, field,
            "No match between the target and the reference was found: the best transform scores %.0f, "
            "and %.0f is needed. Check that they show the same ground, overlap well and are not "
            "flat or covered by cloud%s.",
            found->score, LEAST_SCORE,
            search->request->hyfm_only ? ", or leave `method` unset for a wider search" : "");
    }
}

static bool prepare(struct task *task, struct scope *scope, struct search *search, struct error *err) {
    const struct pyramid_source *sources = search->request->images;
    struct match_pair *pair = &search->pair;
    struct pyramid_basis bases[2];
    struct task parts[3] = {task_part(task, 0.1, 0.55), task_part(task, 0.55, 1), task_part(task, 0, 0.1)};
    for (int i = 0; i < 2; i++)
        if (LESSER(sources[i].cube->width, sources[i].cube->height) < LEAST_SIDE)
            return FAIL(err, ERROR_INPUT, sources[i].field,
                        "The image is %d x %d pixels; registration needs at least %d a side.",
                        sources[i].cube->width, sources[i].cube->height, LEAST_SIDE);
    if (!pyramid_find_bases(&parts[2], pair->team, sources, &pair->shared, bases, err))
        return false;
    for (int i = 0; i < 2; i++) {
        if (!pyramid_build(&parts[i], pair->team, scope, &bases[i], &pair->images[i], err))
            return false;
        search->found->has_fill[i] = pair->images[i].has_fill;
        if (pair->images[i].area < LEAST_SIDE * LEAST_SIDE)
            return FAIL(
                err, ERROR_INPUT, sources[i].field,
                "The image is flat or nearly empty: only %.0f pixels are neither no-data nor of one constant "
                "value, and registration needs %d.",
                pair->images[i].area, LEAST_SIDE * LEAST_SIDE);
    }
    return true;
}

bool registration_find(struct task *task, const struct team *team, const struct registration_request *request,
                       struct registration *found, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task reading = task_part(task, 0, 0.5), searching = task_part(task, 0.5, 1);
    struct candidate finalists[MOST_ATTEMPTS * ATTEMPT_FINALISTS];
    struct search search = {{&search.part, team,
                             .most_side = request->hyfm_only ? HYFM_ALONE_SIDE : HYFM_SIDE,
                             .shared = request->same_bands},
                            request,
                            &searching,
                            searching,
                            .finalists = {.items = finalists},
                            .found = found};
    *found = (struct registration){0};
    return prepare(&reading, &scope, &search, err) && try_all(&search, err) &&
           (search.verdict == VERDICT_MATCH || refuse(&search, err));
}
