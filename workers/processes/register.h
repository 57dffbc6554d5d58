/* What the files of the register process share. */
#pragma once
#include "workers/methods/registration.h"
#include "workers/process.h"
#include "workers/processes/common/raster_cube.h"

enum { REGISTER_MOST_ALSO = 16 };

/* `image`, then one for each of `also`, then the three pictures. */
extern const struct output register_outputs[REGISTER_MOST_ALSO + 4];

/* From the pixels of one raster to those of another, by their georeferencing. `*placed` is false where they
 * do not both have one, or where one's CRS cannot place the other's pixels. */
bool register_place(struct scope *scope, const struct raster *from, const struct raster *to,
                    struct placement *placement, bool *placed, struct error *err);

/* The affine map that is nearest to a placement over a box, and the most that it is off there. */
struct affine register_straighten(const struct placement *placement, struct box box, double *error);

/* A raster to move: the target, or one of `also`. */
struct moving {
    struct raster_cube *source;
    struct affine onward; /* from the target's pixels to its own */
    enum interpolation kind;
    bool holds_fill; /* that is not tagged, and must not be blended into the pixels beside it */
};

struct register_plan {
    struct job *job;
    struct raster_cube *reference;
    struct moving rasters[1 + REGISTER_MOST_ALSO]; /* the target first */
    int count;
    bool compress;
};

static inline bool raster_holds_integers(const struct raster *raster) {
    bool integers = raster->stored_type != SAMPLE_F32 && raster->stored_type != SAMPLE_F64;
    for (int band = 0; band < raster->bands; band++)
        integers &= raster->coding[band].scale == 1 && raster->coding[band].offset == 0;
    return integers;
}

/* Integers that are moved whole keep their type, if one no-data value serves all bands. */
bool moving_keeps_type(const struct moving *moving);

/* Writes the outputs that the job wants. */
bool register_write(const struct register_plan *plan, struct task *task, const struct placement *found,
                    struct error *err);
