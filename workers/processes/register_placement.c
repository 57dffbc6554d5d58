/* Turns two rasters' georeferencing into an affine map and what is left over. */
#include "workers/processes/register.h"

enum { SIDE = BEND_CELLS + 1 };

static const double STRAIGHT = 0.005; /* pixels */
static const double PADDING = 0.05;   /* of the common ground's size, for the georeferencing's own error */

struct grid {
    struct box box;
    double x[BEND_NODES], y[BEND_NODES]; /* where its nodes go */
};

static struct point node_of(struct box box, int index) {
    int row = index / SIDE;
    return (struct point){box.left + (box.right - box.left) * (index % SIDE) / BEND_CELLS,
                          box.top + (box.bottom - box.top) * row / BEND_CELLS};
}

static void convert(const struct raster *from, const struct raster *to, struct box box, struct grid *grid) {
    grid->box = box;
    for (int i = 0; i < BEND_NODES; i++) {
        grid->x[i] = node_of(box, i).x;
        grid->y[i] = node_of(box, i).y;
    }
    georeference_convert(&from->georeference, &to->georeference, BEND_NODES, grid->x, grid->y);
}

/* Least squares, whose terms are orthogonal on a regular grid. */
static struct affine fit(const struct grid *grid) {
    struct point centre = box_centre(grid->box), mean = {0, 0}, spread = {0, 0};
    struct affine sums = {0};
    for (int i = 0; i < BEND_NODES; i++) {
        double dx = node_of(grid->box, i).x - centre.x, dy = node_of(grid->box, i).y - centre.y;
        mean = (struct point){mean.x + grid->x[i] / BEND_NODES, mean.y + grid->y[i] / BEND_NODES};
        spread = (struct point){spread.x + dx * dx, spread.y + dy * dy};
        sums.xx += dx * grid->x[i];
        sums.xy += dy * grid->x[i];
        sums.yx += dx * grid->y[i];
        sums.yy += dy * grid->y[i];
    }
    return affine_through(
        (struct affine){sums.xx / spread.x, sums.xy / spread.y, 0, sums.yx / spread.x, sums.yy / spread.y, 0},
        centre, mean);
}

static struct point residual(const struct grid *grid, const struct affine *map, int index) {
    struct point node = node_of(grid->box, index), straight = affine_apply(map, node.x, node.y);
    return (struct point){grid->x[index] - straight.x, grid->y[index] - straight.y};
}

static double largest_residual(const struct grid *grid, const struct affine *map) {
    double largest = 0;
    for (int i = 0; i < BEND_NODES; i++)
        largest = fmax(largest, hypot(residual(grid, map, i).x, residual(grid, map, i).y));
    return largest;
}

static struct box extent_of(const struct raster *raster) {
    return (struct box){0, 0, (double)raster->width, (double)raster->height};
}

/* In the pixels of `from`; all of it where the two do not meet. */
static struct box common_ground(const struct raster *from, const struct raster *to, struct grid *grid) {
    struct box box = BOX_EMPTY;
    convert(to, from, extent_of(to), grid);
    for (int i = 0; i < BEND_NODES; i++)
        box = box_include(box, (struct point){grid->x[i], grid->y[i]});
    double pad = PADDING * box_side(box);
    box = box_intersect((struct box){box.left - pad, box.top - pad, box.right + pad, box.bottom + pad},
                        extent_of(from));
    return isfinite(pad) && box_area(box) > 0 ? box : extent_of(from);
}

bool register_place(struct scope *scope, const struct raster *from, const struct raster *to,
                    struct placement *placement, bool *placed, struct error *err) {
    *placed = false;
    if (!from->georeference.has_transform || !to->georeference.has_transform)
        return true;
    struct grid *grid = SCOPE_NEW(scope, struct grid, 1, err);
    struct point *nodes = SCOPE_NEW(scope, struct point, BEND_NODES, err);
    if (!grid || !nodes)
        return false;
    convert(from, to, common_ground(from, to, grid), grid);
    struct affine map = fit(grid);
    for (int i = 0; i < BEND_NODES; i++)
        nodes[i] = residual(grid, &map, i);
    *placement = (struct placement){map, {grid->box, largest_residual(grid, &map) > STRAIGHT ? nodes : NULL}};
    *placed = isnormal(affine_determinant(map));
    return true;
}

struct affine register_straighten(const struct placement *placement, struct box box, double *error) {
    *error = 0;
    if (!placement->bend.nodes)
        return placement->map;
    struct grid grid = {.box = box};
    for (int i = 0; i < BEND_NODES; i++) {
        struct point moved =
            bend_apply(&placement->bend, &placement->map, node_of(box, i).x, node_of(box, i).y);
        grid.x[i] = moved.x;
        grid.y[i] = moved.y;
    }
    struct affine map = fit(&grid);
    *error = largest_residual(&grid, &map) / affine_scale(map);
    return map;
}
