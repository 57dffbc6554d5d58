/* The wide search. Discs of each image, shrunk to 21 pixels across, are sought at every angle and every place
 * of the other image, on a ladder of its sizes. No scale is assumed, and any one disc in the overlap is
 * enough. */
#include "workers/methods/match.h"

enum {
    DISCS = 5, /* the largest that fits, then one in each quarter */
    CENTRE_GRID = 8,
    RUNGS_AN_OCTAVE = 4,
    MOST_RUNGS = 64,
    RUNG_CANDIDATES = 100,
    PEAK_CELL = CANVAS_ALIGNMENT,
    MARGIN = TEMPLATE_RADIUS,
};

/* A rung is the searched image at one size, given by the root of its area. */
static const double SMALLEST_RUNG = 1.6 * TEMPLATE_RADIUS;
static const struct {
    double largest_rung;
    int discs, candidates;
} stages[LADDER_STAGES] = {{100, DISCS, 100}, {400, DISCS, 200}, {1300, 1, 300}};

/* In an image's own pixels, for each of a template's. A finer step would only enlarge it. */
static const double LEAST_DISC_STEP = 0.6, LEAST_RUNG_STEP = 0.9;
static const double FIRST_SPAN = 22;

struct disc {
    struct point centre;
    double radius;
};

struct ladder {
    const struct match_pair *pair;
    const struct pyramid *from, *in; /* the templates' image, and the one searched */
    struct disc discs[DISCS];
    struct template_scan scan;
};

/* Of equal discs, the nearest to the middle wins. */
static struct disc largest_disc(const struct pyramid *image) {
    struct box box = image->box;
    struct point middle = box_centre(box);
    struct disc best = {middle, 0};
    double best_merit = 0;
    for (int row = 1 - CENTRE_GRID; row < CENTRE_GRID; row++)
        for (int column = 1 - CENTRE_GRID; column < CENTRE_GRID; column++) {
            struct point centre = {middle.x + (box.right - middle.x) * column / CENTRE_GRID,
                                   middle.y + (box.bottom - middle.y) * row / CENTRE_GRID};
            double radius = pyramid_clearance(image, centre),
                   merit = radius * (1 - 1e-3 * hypot(column, row));
            if (merit > best_merit) {
                best = (struct disc){centre, radius};
                best_merit = merit;
            }
        }
    return best;
}

/* Halfway from the centre to the edge, toward a corner of the box. */
static struct disc quarter_disc(const struct pyramid *image, struct point centre, int corner) {
    double dx = ((corner % 2 ? image->box.right : image->box.left) - centre.x) / 32;
    double dy = ((corner / 2 ? image->box.bottom : image->box.top) - centre.y) / 32;
    int inside = 1;
    while (inside < 32 && pyramid_clearance(image, (struct point){centre.x + inside * dx,
                                                                  centre.y + inside * dy}) > image->unit)
        inside++;
    struct point halfway = {centre.x + inside * dx / 2, centre.y + inside * dy / 2};
    return (struct disc){halfway, pyramid_clearance(image, halfway)};
}

static double disc_step(struct disc disc) {
    return disc.radius / (TEMPLATE_RADIUS + 0.5);
}

/* From a template, with its centre at the origin, to its image. */
static struct affine template_map(struct disc disc, int angle) {
    return affine_similarity(disc_step(disc), 2 * M_PI * angle / TEMPLATE_ANGLES, (struct point){0, 0},
                             disc.centre);
}

/* With one basis, like meets like. With two, any of the first components may be the one that matches. */
static void pair_planes(struct ladder *ladder) {
    struct template_scan *scan = &ladder->scan;
    int of_template = match_planes(ladder->from), of_image = match_planes(ladder->in);
    int most = LESSER(of_template, of_image) == 1 ? MATCH_PLANES : 2;
    for (int i = 0; i < of_template; i++)
        for (int j = 0; j < of_image; j++)
            if (ladder->pair->shared ? i == j : i < most && j < most)
                scan->pairs[scan->pair_count++] = (struct plane_pair){i, j};
    scan->template_planes = of_template;
}

static bool cut_templates(struct ladder *ladder, struct scope *scope, int discs, struct error *err) {
    SCOPED struct scope local = {0};
    struct stream *stream = ladder->pair->task->stream;
    struct template_scan *scan = &ladder->scan;
    struct view views[DISCS][TEMPLATE_ANGLES];
    struct affine centring = {1, 0, -TEMPLATE_CENTRE - 0.5, 0, 1, -TEMPLATE_CENTRE - 0.5};
    struct disc largest = largest_disc(ladder->from);
    for (int i = 0; i < discs; i++) {
        struct disc disc = i == 0 ? largest : quarter_disc(ladder->from, largest.centre, i - 1);
        if (disc_step(disc) < LEAST_DISC_STEP * ladder->from->unit)
            continue;
        for (int angle = 0; angle < TEMPLATE_ANGLES; angle++)
            views[scan->templates][angle] = pyramid_view(
                ladder->from, affine_compose(template_map(disc, angle), centring), INTERPOLATION_BILINEAR);
        ladder->discs[scan->templates++] = disc;
    }
    pair_planes(ladder);
    struct canvases canvases = {NULL, scan->templates * TEMPLATE_ANGLES, scan->template_planes,
                                TEMPLATE_CANVAS, TEMPLATE_CANVAS};
    float *weights =
        DEVICE_NEW(stream, scope, float, (size_t)scan->templates *canvases.planes *TEMPLATE_WEIGHTS, err);
    if (!weights || !match_texture(stream, &local, views[0], TEXTURE_PLAIN, &canvases, err))
        return false;
    DEVICE_RUN(stream, template_cut, canvases, weights);
    scan->weights = weights;
    return true;
}

struct found {
    struct affine map;
    double score;
};

static bool scan_rung(const struct ladder *ladder, double step, struct found found[RUNG_CANDIDATES],
                      struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = ladder->pair->task->stream;
    struct box box = ladder->in->box;
    struct template_scan scan = ladder->scan;
    int width = ROUND_UP((int)((box.right - box.left) / step) + 2 * MARGIN, CANVAS_ALIGNMENT);
    int height = ROUND_UP((int)((box.bottom - box.top) / step) + 2 * MARGIN, CANVAS_ALIGNMENT);
    struct affine canvas =
        affine_similarity(step, 0, (struct point){width / 2.0, height / 2.0}, box_centre(box));
    struct view view = pyramid_view(ladder->in, canvas, INTERPOLATION_BILINEAR);
    scan.image = (struct canvases){NULL, 1, match_planes(ladder->in), width, height};
    scan.scores = DEVICE_NEW(stream, &scope, float, canvas_size(&scan.image) * scan.templates, err);
    scan.angles = DEVICE_NEW(stream, &scope, uint8_t, canvas_size(&scan.image) * scan.templates, err);
    if (!scan.scores || !scan.angles ||
        !match_texture(stream, &scope, &view, TEXTURE_PLAIN, &scan.image, err))
        return false;
    stream->backend->template_scan(stream, &scan);
    struct peak peaks[RUNG_CANDIDATES];
    struct peaks_find search = {scan.scores,      scan.angles, 1, width, height * scan.templates,
                                .cell = PEAK_CELL};
    if (!match_peaks(stream, search, RUNG_CANDIDATES, peaks, err))
        return false;
    for (int i = 0; i < RUNG_CANDIDATES; i++) {
        struct affine place =
            affine_compose(canvas, (struct affine){1, 0, peaks[i].x + 0.5, 0, 1, peaks[i].y % height + 0.5});
        struct affine map = affine_compose(
            place, affine_invert(template_map(ladder->discs[peaks[i].y / height], peaks[i].tag)));
        found[i] = (struct found){ladder->from == &ladder->pair->images[REFERENCE] ? map : affine_invert(map),
                                  peaks[i].height};
    }
    return true;
}

static int list_rungs(const struct pyramid *image, int stage, double steps[MOST_RUNGS]) {
    int count = 0;
    for (int rung = 0; rung < MOST_RUNGS; rung++) {
        double size = SMALLEST_RUNG * exp2((double)rung / RUNGS_AN_OCTAVE),
               step = sqrt(box_area(image->box)) / size;
        if (size <= stages[stage].largest_rung && (stage == 0 || size > stages[stage - 1].largest_rung) &&
            step >= LEAST_RUNG_STEP * image->unit)
            steps[count++] = step;
    }
    return count;
}

/* A rung costs as much as it has pixels, and goes to the rank whose share of all those has its middle. */
static struct share share_rungs(const struct team *team, const double *steps, int count) {
    enum { UNITS = 1 << 20 };
    struct share units = team_share((struct sharing){team, UNITS, 1}), own = {0, 0};
    double total = 0, before = 0;
    for (int rung = 0; rung < count; rung++)
        total += 1 / (steps[rung] * steps[rung]);
    for (int rung = 0; rung < count; rung++) {
        double cost = UNITS / (steps[rung] * steps[rung] * total);
        int64_t middle = (int64_t)(before + cost / 2);
        own.first += middle < units.first;
        own.count += middle >= units.first && middle < units.first + units.count;
        before += cost;
    }
    return own;
}

static bool climb(const struct match_pair *pair, int searched, int stage, struct candidates *candidates,
                  struct error *err) {
    SCOPED struct scope scope = {0};
    struct ladder ladder = {pair, &pair->images[!searched], .in = &pair->images[searched]};
    double steps[MOST_RUNGS];
    int64_t rungs = list_rungs(ladder.in, stage, steps);
    if (rungs == 0)
        return true;
    struct share own = share_rungs(pair->team, steps, (int)rungs);
    struct found *found = SCOPE_NEW(&scope, struct found, rungs * RUNG_CANDIDATES, err);
    if (!found || !cut_templates(&ladder, &scope, stages[stage].discs, err))
        return false;
    for (int64_t rung = own.first; ladder.scan.templates && rung < own.first + own.count; rung++)
        if (!task_progress(pair->task, 0, "searching over scales", err) ||
            !scan_rung(&ladder, steps[rung], found + rung * RUNG_CANDIDATES, err))
            return false;
    if (!team_gather_parts(pair->team, own, found, sizeof *found * RUNG_CANDIDATES, err))
        return false;
    for (int64_t i = 0; i < rungs * RUNG_CANDIDATES; i++)
        if (found[i].score > 0)
            candidates->items[candidates->count++] = (struct candidate){found[i].map, .rank = found[i].score};
    return true;
}

bool match_ladder(const struct match_pair *pair, struct scope *scope, int stage,
                  struct candidates *candidates, struct error *err) {
    double steps[MOST_RUNGS];
    size_t rungs =
        list_rungs(&pair->images[REFERENCE], stage, steps) + list_rungs(&pair->images[TARGET], stage, steps);
    *candidates =
        (struct candidates){SCOPE_NEW(scope, struct candidate, rungs * RUNG_CANDIDATES, err), 0, FIRST_SPAN};
    if (!candidates->items || !climb(pair, REFERENCE, stage, candidates, err) ||
        !climb(pair, TARGET, stage, candidates, err))
        return false;
    match_keep_best(candidates, stages[stage].candidates);
    return true;
}
