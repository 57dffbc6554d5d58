/* Measures candidates: lays tiles over each one's overlap, compares them on the device, and adds them up into
 * the evidence and one Gauss-Newton step. A tile counts as far as it matches, so clouds and changed fields do
 * not pull. */
#include "workers/methods/match.h"

enum {
    MOST_TILES_ACROSS = 12, /* past this they spread out */
    TILES_AT_ONCE = 512,
    LEAST_PIXELS = 100,
    UNKNOWNS = 6, /* the shift along x as a multiple of (1, x, y), then that along y */
};

/* In steps of the grid. Central differences understate gradients, so a whole step would overshoot. */
static const double LONGEST_MOVE = 1.5, DAMPING = 0.85, ASIDE = 3;
static const float SOFTENING = 1.6F; /* of the filter's width */

/* The grid's origin is the middle of the overlap. */
struct grid {
    struct affine map; /* to the reference */
    double width, height;
    int across, down; /* tiles; none for a candidate that is not measured */
    int first;        /* among all candidates' tiles */
};

/* The grid follows the axes of whichever image bounds the overlap more tightly. */
static struct grid lay_grid(const struct match_pair *pair, struct candidate *candidate, double span) {
    const struct pyramid *reference = &pair->images[REFERENCE], *target = &pair->images[TARGET];
    struct affine back = affine_invert(candidate->map), turn = AFFINE_IDENTITY;
    struct match_fit *fit = &candidate->fit;
    struct box box = box_intersect(reference->box, box_map(back, target->box));
    *fit = (struct match_fit){.span = span,
                              .pixel = fmax(reference->unit, target->unit * affine_scale(back)),
                              .overlap = box,
                              .deviation = INFINITY,
                              .next = candidate->map};
    struct affine unturn =
        affine_similarity(1, -affine_angle(back), (struct point){0, 0}, (struct point){0, 0});
    struct box turned =
        box_intersect(box_map(unturn, reference->box), box_map(affine_compose(unturn, back), target->box));
    if (box_area(turned) < 0.9 * box_area(box)) {
        box = turned;
        turn = affine_invert(unturn);
    }
    fit->step = fmax(fit->pixel, sqrt(box_area(box)) / span);
    if (!(box_area(box) > LEAST_PIXELS * fit->pixel * fit->pixel))
        return (struct grid){0};
    struct grid grid = {
        affine_compose(turn, affine_similarity(fit->step, 0, (struct point){0, 0}, box_centre(box))),
        (box.right - box.left) / fit->step, .height = (box.bottom - box.top) / fit->step};
    grid.across = (int)CLAMP(ceil(grid.width / TILE_SIDE - 0.25), 1, MOST_TILES_ACROSS);
    grid.down = (int)CLAMP(ceil(grid.height / TILE_SIDE - 0.25), 1, MOST_TILES_ACROSS);
    return grid;
}

static struct point tile_pitch(const struct grid *grid) {
    return (struct point){fmax(floor(grid->width / grid->across), TILE_SIDE),
                          fmax(floor(grid->height / grid->down), TILE_SIDE)};
}

static struct point tile_centre(const struct grid *grid, int tile) {
    struct point pitch = tile_pitch(grid);
    int row = tile / grid->across;
    return (struct point){(tile % grid->across - (grid->across - 1) / 2.0) * pitch.x,
                          (row - (grid->down - 1) / 2.0) * pitch.y};
}

/* A tile is small enough for the bend to be affine over it. */
static void view_tile(const struct match_pair *pair, const struct candidate *candidate,
                      const struct grid *grid, int tile, struct view views[2]) {
    struct point middle = {TILE_CANVAS / 2.0, TILE_CANVAS / 2.0}, ends[4], sum = {0, 0};
    struct affine canvas =
        affine_compose(grid->map, affine_through(AFFINE_IDENTITY, middle, tile_centre(grid, tile)));
    double arm = TILE_SIDE / 2.5;
    for (int i = 0; i < 4; i++) {
        double offset = i % 2 ? arm : -arm;
        struct point at =
            affine_apply(&canvas, middle.x + (i < 2 ? offset : 0), middle.y + (i < 2 ? 0 : offset));
        ends[i] = bend_apply(&candidate->bend, &candidate->map, at.x, at.y);
        sum = (struct point){sum.x + ends[i].x / 4, sum.y + ends[i].y / 4};
    }
    struct affine linear = {(ends[1].x - ends[0].x) / (2 * arm), (ends[3].x - ends[2].x) / (2 * arm), 0,
                            (ends[1].y - ends[0].y) / (2 * arm), (ends[3].y - ends[2].y) / (2 * arm), 0};
    /* Close to the images' own pixels, the tent's error would show in the result. */
    enum interpolation kind =
        candidate->fit.step < 1.5 * candidate->fit.pixel ? INTERPOLATION_CUBIC : INTERPOLATION_BILINEAR;
    views[0] = pyramid_view(&pair->images[REFERENCE], canvas, kind);
    views[1] = pyramid_view(&pair->images[TARGET], affine_through(linear, middle, sum), kind);
    for (int i = 0; candidate->is_softened && i < 2; i++) {
        views[i].filter.stretch_x *= SOFTENING;
        views[i].filter.stretch_y *= SOFTENING;
    }
}

static bool compare_tiles(const struct match_pair *pair, const struct view *views, int count,
                          struct tile_fit *fits, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = pair->task->stream;
    int planes = GREATER(match_planes(&pair->images[REFERENCE]), match_planes(&pair->images[TARGET]));
    struct canvases canvases = {NULL, 2 * count, planes, TILE_CANVAS, TILE_CANVAS};
    struct tile_fit *results = DEVICE_NEW(stream, &scope, struct tile_fit, count, err);
    float *echoes = DEVICE_NEW(stream, &scope, float, (size_t)canvases.count *planes *TILE_LAGS, err);
    if (!results || !echoes || !task_progress(pair->task, 0, "verifying", err) ||
        !match_texture(stream, &scope, views, TEXTURE_PAIRED, &canvases, err))
        return false;
    DEVICE_RUN(stream, tiles_echo, canvases, echoes);
    DEVICE_RUN(stream, tiles_compare, canvases, echoes, results);
    device_copy(stream, fits, results, sizeof *fits * count);
    return device_wait(stream, err);
}

/* Positions are in units of `radius`, so that the length of a solution is about how far it moves the overlap.
 */
struct equations {
    double radius;
    double matrix[UNKNOWNS][UNKNOWNS], vector[UNKNOWNS];
};

static void add_tile(struct equations *sums, const struct tile_fit *tile, struct point centre,
                     double weight) {
    static const int moment[3][3] = {{0, 1, 2}, {1, 3, 4}, {2, 4, 5}};
    /* Term n of (1, x, y) over the grid is constant[n] + gain[n] times the tile's own term n. */
    double constant[3] = {1, centre.x / sums->radius, centre.y / sums->radius},
           gain[3] = {0, 1 / sums->radius, 1 / sums->radius};
    for (int i = 0; i < UNKNOWNS; i++) {
        int m = i % 3;
        sums->vector[i] += weight * (constant[m] * tile->slope[i / 3][0] + gain[m] * tile->slope[i / 3][m]);
        for (int j = 0; j < UNKNOWNS; j++) {
            int n = j % 3;
            const float *moments = tile->curvature[i / 3 + j / 3];
            sums->matrix[i][j] +=
                weight * (constant[m] * (constant[n] * moments[0] + gain[n] * moments[n]) +
                          gain[m] * (constant[n] * moments[m] + gain[n] * moments[moment[m][n]]));
        }
    }
}

/* Gauss and Jordan's, in place. False unless the matrix is positive definite. */
static bool invert(double matrix[UNKNOWNS][UNKNOWNS]) {
    for (int k = 0; k < UNKNOWNS; k++) {
        double pivot = matrix[k][k];
        if (!(pivot > 1e-9))
            return false;
        matrix[k][k] = 1;
        for (int j = 0; j < UNKNOWNS; j++)
            matrix[k][j] /= pivot;
        for (int i = 0; i < UNKNOWNS; i++) {
            double factor = i == k ? 0 : matrix[i][k];
            matrix[i][k] -= factor;
            for (int j = 0; j < UNKNOWNS; j++)
                matrix[i][j] -= factor * matrix[k][j];
        }
    }
    return true;
}

/* Holds a map to scale, rotation and shift, by a stiff penalty on stretch and on shear. */
static void forbid_distortion(double matrix[UNKNOWNS][UNKNOWNS]) {
    static const double distortions[2][UNKNOWNS] = {{0, 1, 0, 0, 0, -1}, {0, 0, 1, 0, 1, 0}};
    double stiffness = 1e7 * (matrix[0][0] + matrix[3][3]);
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < UNKNOWNS; i++)
            for (int j = 0; j < UNKNOWNS; j++)
                matrix[i][j] += stiffness * distortions[k][i] * distortions[k][j];
}

/* The mean square of each unknown's term over the overlap. */
static double term_square(const struct grid *grid, double radius, int unknown) {
    double side = unknown % 3 == 1 ? grid->width : grid->height;
    return unknown % 3 == 0 ? 1 : side * side / (12 * radius * radius);
}

/* Returns how far the product moves the overlap, in steps. */
static double multiply(const struct grid *grid, const struct equations *inverse, const double *vector,
                       double *product) {
    double square = 0;
    for (int i = 0; i < UNKNOWNS; i++) {
        product[i] = 0;
        for (int j = 0; j < UNKNOWNS; j++)
            product[i] += inverse->matrix[i][j] * vector[j];
        square += product[i] * product[i] * term_square(grid, inverse->radius, i);
    }
    return sqrt(square);
}

static struct affine moved(const struct candidate *candidate, const struct grid *grid, double radius,
                           const double *by, double factor) {
    double gain = factor / radius;
    struct affine change = {1 + gain * by[1], gain * by[2],     factor * by[0],
                            gain * by[4],     1 + gain * by[5], factor * by[3]};
    if (!candidate->is_affine) /* exactly */
        change = (struct affine){(change.xx + change.yy) / 2, (change.xy - change.yx) / 2, change.x0,
                                 (change.yx - change.xy) / 2, (change.xx + change.yy) / 2, change.y0};
    return affine_compose(candidate->map,
                          affine_compose(grid->map, affine_compose(change, affine_invert(grid->map))));
}

static void solve(struct candidate *candidate, const struct grid *grid, struct equations *sums) {
    struct match_fit *fit = &candidate->fit;
    struct equations loose = *sums;
    if (!candidate->is_affine)
        forbid_distortion(sums->matrix);
    if (!invert(sums->matrix))
        return;
    double change[UNKNOWNS], weakest[UNKNOWNS] = {1, 0.5, -0.3, 0.7, 0.3, 0.5}, variance = 0;
    fit->affine_move = invert(loose.matrix) ? multiply(grid, &loose, loose.vector, change) : INFINITY;
    fit->move = multiply(grid, sums, sums->vector, change);
    fit->next = moved(candidate, grid, sums->radius, change, fmin(DAMPING, LONGEST_MOVE / fit->move));
    for (int i = 0; i < UNKNOWNS; i++)
        variance += sums->matrix[i][i] * term_square(grid, sums->radius, i);
    fit->deviation = sqrt(variance) * fit->step;
    for (int round = 0; round < 8; round++) { /* the power method */
        double length = multiply(grid, sums, weakest, change);
        for (int i = 0; i < UNKNOWNS; i++)
            weakest[i] = change[i] / length;
    }
    for (int side = 0; side < 2; side++)
        fit->aside[side] = moved(candidate, grid, sums->radius, weakest, side ? ASIDE : -ASIDE);
}

/* Between unrelated images twice a tile's likelihood ratio is about chi-squared, with a degree of freedom for
 * each pair of planes, once the samples are reduced by Bartlett's correction. Each tile is charged its mean
 * and more. */
static void add_up(const struct match_pair *pair, struct candidate *candidate, const struct grid *grid,
                   const struct tile_fit *tiles) {
    struct match_fit *fit = &candidate->fit;
    int first = match_planes(&pair->images[REFERENCE]), second = match_planes(&pair->images[TARGET]);
    double chance = first * second / 2.0, charge = chance + 2 * sqrt(chance) + 1, pixels = 0;
    struct equations sums = {.radius = hypot(grid->width, grid->height) / sqrt(12)};
    for (int i = 0; i < grid->across * grid->down; i++) {
        const struct tile_fit *tile = &tiles[i];
        double ratio = (tile->independent - (first + second + 3) / 2.0) * tile->information;
        if (!(ratio > 0))
            continue;
        pixels += tile->pixels;
        fit->evidence += fmax(ratio - charge, -1);
        fit->density += tile->pixels * (ratio - chance) / tile->independent;
        fit->agreement += ratio > 2 * charge ? tile->pixels : 0;
        add_tile(&sums, tile, tile_centre(grid, i),
                 fmax(1 - charge / ratio, 0.02) * tile->independent / tile->pixels);
    }
    if (pixels < LEAST_PIXELS) {
        fit->evidence = fit->density = fit->agreement = 0;
        return;
    }
    struct point pitch = tile_pitch(grid);
    fit->area = pixels * pitch.x * pitch.y * pow(fit->step / TILE_SIDE, 2);
    fit->score = fit->evidence / sqrt(fmax(pixels / (TILE_SIDE * TILE_SIDE), 1));
    fit->density /= pixels;
    fit->agreement /= pixels;
    solve(candidate, grid, &sums);
}

bool match_measure(const struct match_pair *pair, struct candidate *items, int count, double span,
                   struct error *err) {
    SCOPED struct scope scope = {0};
    struct grid *grids = SCOPE_NEW(&scope, struct grid, count, err);
    struct sharing tiles = {pair->team, 0, 1};
    for (int i = 0; grids && i < count; i++) {
        if (!items[i].is_idle)
            grids[i] = lay_grid(pair, &items[i], span);
        grids[i].first = (int)tiles.items;
        tiles.items += (int64_t)grids[i].across * grids[i].down;
    }
    struct view(*views)[2] = scope_alloc(&scope, tiles.items, sizeof *views, err);
    struct tile_fit *fits = SCOPE_NEW(&scope, struct tile_fit, tiles.items, err);
    if (!grids || !views || !fits)
        return false;
    for (int i = 0; i < count; i++)
        for (int tile = 0; tile < grids[i].across * grids[i].down; tile++)
            view_tile(pair, &items[i], &grids[i], tile, views[grids[i].first + tile]);
    struct share own = team_share(tiles);
    for (int64_t first = own.first, end = first + own.count; first < end; first += TILES_AT_ONCE)
        if (!compare_tiles(pair, views[first], (int)LESSER(TILES_AT_ONCE, end - first), fits + first, err))
            return false;
    if (!team_gather(tiles, fits, sizeof *fits, err))
        return false;
    for (int i = 0; i < count; i++)
        if (grids[i].across)
            add_up(pair, &items[i], &grids[i], fits + grids[i].first);
    return true;
}
