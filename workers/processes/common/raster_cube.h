/* A raster file as the cube that methods read, with its reading timed for the job's report. */
#pragma once
#include "workers/formats/raster.h"
#include "workers/job.h"
#include "workers/methods/cube.h"

struct raster_cube {
    struct job *job;
    struct raster *raster;
    struct cube cube;
    bool warns_of_fill; /* that is not tagged, which the methods that take pixels leave out */
};

/* It warns of fill. */
struct raster_cube *raster_cube_open(struct job *job, struct scope *scope, const struct file *file,
                                     struct error *err);

/* For a raster that is open already. */
struct raster_cube *raster_cube_of(struct job *job, struct scope *scope, struct raster *raster,
                                   struct error *err);

/* Once the raster has been read: every rank warns of fill that any of them saw. */
bool raster_cube_pool_fill(struct job *job, const struct raster *raster, struct error *err);
