/* Refines candidates from coarse grids to fine ones. Wrong ones do not survive the finer grids, so most of
 * the work goes to the right one. */
#include "workers/methods/match.h"

enum { MOST_ROUNDS = 5, MOST_LAST_ROUNDS = 10, LEAST_KEPT = 3 };

/* Moves, in steps, below which a candidate has settled. */
static const double SETTLED = 0.25, SETTLED_AT_LAST = 0.02;
static const double POLISHED_DEVIATION = 0.05; /* pixels */
/* In nats. */
static const double HOPELESS = 8;

static bool is_finest(const struct match_fit *fit) {
    return fit->step <= fit->pixel;
}

/* Candidates that are far behind the best stop early. */
static bool settle(const struct match_pair *pair, struct candidates *candidates, double span,
                   struct error *err) {
    struct candidate *items = candidates->items;
    for (int i = 0; i < candidates->count; i++)
        items[i].is_idle = items[i].is_final;
    for (int round = 1, moving = 1; moving; round++) {
        if (!match_measure(pair, items, candidates->count, span, err))
            return false;
        double best = 0;
        for (int i = 0; i < candidates->count; i++)
            best = fmax(best, items[i].fit.evidence);
        moving = 0;
        for (struct candidate *item = items; item < items + candidates->count; item++) {
            bool last = is_finest(&item->fit);
            item->map = item->is_idle ? item->map : item->fit.next;
            item->is_idle |= item->fit.move < (last ? SETTLED_AT_LAST : SETTLED) ||
                             round == (last ? MOST_LAST_ROUNDS : MOST_ROUNDS) ||
                             item->fit.evidence < best * (round == 1 ? 0.02 : 0.05 * round);
            moving += !item->is_idle;
        }
    }
    return true;
}

/* A finer grid may hold only noise, as when an image is blurred or was enlarged. Then the last one stands. */
static void conclude_grid(struct candidate *item, const struct candidate *before) {
    if (item->is_final)
        return;
    if (before->fit.step > 0 && item->fit.evidence < 0.5 * before->fit.evidence &&
        item->fit.deviation > 0.7 * before->fit.deviation) {
        *item = *before;
        item->is_final = true;
    }
    item->is_final |= is_finest(&item->fit) || item->fit.area == 0;
    item->score = fmax(item->score, item->fit.score);
    item->rank = item->evidence = fmax(item->evidence, item->fit.evidence);
}

/* One that matches as closely as the best stays even on a small overlap: it may show that the scene repeats.
 */
static void prune(struct candidates *candidates) {
    struct candidate *items = candidates->items;
    int most = GREATER(candidates->count / 4, LEAST_KEPT), kept = LESSER(candidates->count, 1);
    match_keep_best(candidates, candidates->count);
    for (int i = 1; i < candidates->count && kept < most; i++) {
        bool stays = items[i].evidence > HOPELESS && (items[i].evidence > 0.3 * items[0].evidence ||
                                                      items[i].fit.density > 0.7 * items[0].fit.density);
        for (int j = 0; stays && j < kept; j++)
            stays = match_distance(items[j].map, items[i].map, items[j].fit.overlap) > items[j].fit.step;
        if (stays)
            items[kept++] = items[i];
    }
    candidates->count = kept;
}

/* A settled map is good to a small part of a step, and the more so the more tiles it rests on. */
static double next_span(double span) {
    return span < TILE_SIDE ? TILE_SIDE : span < 4 * TILE_SIDE ? 2 * span : 3 * span;
}

bool match_refine(const struct match_pair *pair, struct candidates *candidates, struct error *err) {
    SCOPED struct scope scope = {0};
    struct candidate *items = candidates->items,
                     *before = SCOPE_NEW(&scope, struct candidate, candidates->count, err);
    if (!before)
        return false;
    double span = candidates->span;
    for (bool open = true; open;) {
        memcpy(before, items, sizeof *items * candidates->count);
        if (!settle(pair, candidates, span, err))
            return false;
        for (int i = 0; i < candidates->count; i++)
            conclude_grid(&items[i], &before[i]);
        prune(candidates);
        span = next_span(span);
        open = false;
        for (int i = 0; i < candidates->count; i++)
            open |= !items[i].is_final;
    }
    return true;
}

bool match_polish(const struct match_pair *pair, struct candidate *candidate, struct error *err) {
    struct candidate soft = {candidate->map, candidate->bend, .is_affine = candidate->is_affine,
                             .is_softened = true};
    if (!is_finest(&candidate->fit))
        return true;
    if (!settle(pair, &(struct candidates){.items = &soft, .count = 1}, candidate->fit.span, err))
        return false;
    /* On a small or noisy overlap, the detail is worth more than the bias. */
    if (soft.fit.deviation < POLISHED_DEVIATION * soft.fit.pixel)
        candidate->map = soft.map;
    return true;
}
