/* A raster file as the cube that methods read, with its reading timed for the job's report. */
#pragma once
#include "workers/formats/raster.h"
#include "workers/job.h"
#include "workers/methods/cube.h"

struct raster_cube {
    struct job *job;
    struct raster *raster;
    struct cube cube;
    /* Where reading looks for fill that is not tagged, to warn of it and report `untagged_fill`. */
    enum { FILL_NOWHERE, FILL_IN_SAMPLE, FILL_EVERYWHERE } fill_search;
    int searched_rows; /* from the top. They are searched only once, as kept rows are read only once. */
};

/* It warns of fill. */
struct raster_cube *raster_cube_open(struct job *job, struct scope *scope, const struct file *file,
                                     struct error *err);

/* For a raster that is open already. */
struct raster_cube *raster_cube_of(struct job *job, struct scope *scope, struct raster *raster,
                                   struct error *err);

/* For one that will be read again: see feed_keep. */
bool raster_cube_keep(struct raster_cube *self, struct error *err);

/* The same pixels as scaled floats, with NaN for no-data and for untagged fill. */
const struct cube *raster_cube_blank_fill(struct scope *scope, struct raster_cube *self, struct error *err);

/* Once the raster has been read: every rank warns of fill that any of them saw. */
bool raster_cube_pool_fill(struct job *job, const struct raster *raster, struct error *err);
