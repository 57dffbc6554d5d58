/* Affine maps of the plane. Positions follow GDAL: (0, 0) is the outer corner of the first pixel. */
#pragma once
#include "base/common.h"

#include <math.h>

struct point {
    double x, y;
};

struct box {
    double left, top, right, bottom;
};

/* (x, y) goes to (xx x + xy y + x0, yx x + yy y + y0). */
struct affine {
    double xx, xy, x0, yx, yy, y0;
};

EVERYWHERE struct point affine_apply(const struct affine *map, double x, double y) {
    struct point moved = {map->xx * x + map->xy * y + map->x0, map->yx * x + map->yy * y + map->y0};
    return moved;
}

enum { BEND_CELLS = 64, BEND_NODES = (BEND_CELLS + 1) * (BEND_CELLS + 1) };

/* What a change of map projection adds to an affine map: displacements on a grid over `box`. */
struct bend {
    struct box box;
    const struct point *nodes; /* [BEND_CELLS + 1][BEND_CELLS + 1]; NULL for none */
};

EVERYWHERE struct point bend_apply(const struct bend *bend, const struct affine *map, double x, double y) {
    struct point moved = affine_apply(map, x, y);
    if (!bend->nodes)
        return moved;
    double u = BEND_CELLS * CLAMP((x - bend->box.left) / (bend->box.right - bend->box.left), 0, 1);
    double v = BEND_CELLS * CLAMP((y - bend->box.top) / (bend->box.bottom - bend->box.top), 0, 1);
    int column = LESSER((int)u, BEND_CELLS - 1), row = LESSER((int)v, BEND_CELLS - 1);
    for (int corner = 0; corner < 4; corner++) {
        struct point node = bend->nodes[(row + corner / 2) * (BEND_CELLS + 1) + column + corner % 2];
        double weight = (corner % 2 ? u - column : 1 - (u - column)) * (corner / 2 ? v - row : 1 - (v - row));
        moved.x += weight * node.x;
        moved.y += weight * node.y;
    }
    return moved;
}

#ifndef __cplusplus
#define AFFINE_IDENTITY ((struct affine){1, 0, 0, 0, 1, 0})

/* First `inner`, then `outer`. */
static inline struct affine affine_compose(struct affine outer, struct affine inner) {
    struct point origin = affine_apply(&outer, inner.x0, inner.y0);
    return (struct affine){
        outer.xx * inner.xx + outer.xy * inner.yx, outer.xx * inner.xy + outer.xy * inner.yy, origin.x,
        outer.yx * inner.xx + outer.yy * inner.yx, outer.yx * inner.xy + outer.yy * inner.yy, origin.y};
}

static inline double affine_determinant(struct affine map) {
    return map.xx * map.yy - map.xy * map.yx;
}

static inline double affine_scale(struct affine map) {
    return sqrt(fabs(affine_determinant(map)));
}

/* Of the nearest rotation, in radians from the x axis toward the y axis. */
static inline double affine_angle(struct affine map) {
    return atan2(map.yx - map.xy, map.xx + map.yy);
}

/* The same map, moved so that `from` goes to `to`. */
static inline struct affine affine_through(struct affine map, struct point from, struct point to) {
    map.x0 = to.x - map.xx * from.x - map.xy * from.y;
    map.y0 = to.y - map.yx * from.x - map.yy * from.y;
    return map;
}

static inline struct affine affine_invert(struct affine map) {
    double determinant = affine_determinant(map);
    struct affine inverse = {map.yy / determinant,  -map.xy / determinant, 0,
                             -map.yx / determinant, map.xx / determinant,  0};
    return affine_through(inverse, (struct point){map.x0, map.y0}, (struct point){0, 0});
}

static inline struct affine affine_similarity(double scale, double angle, struct point from,
                                              struct point to) {
    double c = scale * cos(angle), s = scale * sin(angle);
    return affine_through((struct affine){c, -s, 0, s, c, 0}, from, to);
}

static inline struct point box_centre(struct box box) {
    return (struct point){(box.left + box.right) / 2, (box.top + box.bottom) / 2};
}

/* The longer side. */
static inline double box_side(struct box box) {
    return fmax(box.right - box.left, box.bottom - box.top);
}

static inline double box_area(struct box box) {
    return fmax(box.right - box.left, 0) * fmax(box.bottom - box.top, 0);
}

static inline struct box box_intersect(struct box a, struct box b) {
    return (struct box){fmax(a.left, b.left), fmax(a.top, b.top), fmin(a.right, b.right),
                        fmin(a.bottom, b.bottom)};
}

#define BOX_EMPTY ((struct box){INFINITY, INFINITY, -INFINITY, -INFINITY})

static inline struct box box_include(struct box box, struct point point) {
    return (struct box){fmin(box.left, point.x), fmin(box.top, point.y), fmax(box.right, point.x),
                        fmax(box.bottom, point.y)};
}

/* The bounds of a box's image. */
static inline struct box box_map(struct affine map, struct box box) {
    struct box bounds = BOX_EMPTY;
    for (int corner = 0; corner < 4; corner++)
        bounds = box_include(
            bounds, affine_apply(&map, corner % 2 ? box.right : box.left, corner / 2 ? box.bottom : box.top));
    return bounds;
}
#endif
