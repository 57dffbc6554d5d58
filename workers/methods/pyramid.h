/* An image as registration sees it: its leading principal components on the device, at every power of two. */
#pragma once
#include "workers/methods/pixel_stream.h"

enum { PYRAMID_COMPONENTS = 8, PYRAMID_LEVELS = 20 };

/* One image of a pair. */
struct pyramid_source {
    const struct cube *cube;
    const bool *flagged; /* bands to leave out, or NULL */
    const char *field;   /* the input to name in errors */
};

/* From bands to components. In host memory, which belongs to the task's scope. */
struct pyramid_basis {
    struct pixel_source pixels;
    int count;
    double *weights; /* [bands + 1][count]; the last row takes the mean away */
};

/* Finds both images' components from a sample of their rows. With `*shared`, which says that the bands are
 * the same, they get one basis, unless other bands are dead in each; then it is cleared. */
bool pyramid_find_bases(struct task *task, const struct team *team, const struct pyramid_source sources[2],
                        bool *shared, struct pyramid_basis bases[2], struct error *err);

/* Positions and lengths are in the cube's own pixels. */
struct pyramid {
    struct planes levels[PYRAMID_LEVELS];
    int level_count;
    int unit;       /* pixels along one of the first level: 1, unless the scene is too large for that */
    struct box box; /* around the valid pixels */
    double area;    /* of the valid pixels */
    struct row_extent *rows; /* of the first level, on the host */
    bool has_fill;           /* some value was taken as undeclared no-data */
};

/* The pyramid lasts until `scope` closes. */
bool pyramid_build(struct task *task, const struct team *team, struct scope *scope,
                   const struct pyramid_basis *basis, struct pyramid *pyramid, struct error *err);

/* For a map from a canvas to the image. It takes the coarsest level that is as fine as the canvas. */
struct view pyramid_view(const struct pyramid *pyramid, struct affine map, enum interpolation kind);

/* About how far a point lies inside the outline of the valid pixels; 0 outside it. */
double pyramid_clearance(const struct pyramid *pyramid, struct point point);
