/* The parts of the calibrate process: a planner for each kind of scene, and the plan that calibrate.c runs.
 */
#pragma once
#include "workers/formats/landsat_sensors.h"
#include "workers/formats/raster.h"
#include "workers/methods/calibration.h"
#include "workers/process.h"

enum quantity { QUANTITY_RADIANCE, QUANTITY_REFLECTANCE, QUANTITY_DOS1 };

struct calibrate_arguments {
    struct file scene, dark, white;
    int quantity;
    struct list bands, gain, offset;
    double nodata, dark_fraction;
    bool average_lines, compress;
};

/* One input raster, whose bands go to one output. */
struct part {
    const struct raster *raster;
    enum landsat_kind output; /* a bare raster's is LANDSAT_REFLECTIVE */
    const char *quantity;
    const struct band_info *info;   /* for each band of the result */
    struct calibration calibration; /* less its `write` */
};

struct plan {
    struct job *job;
    const struct calibrate_arguments *arguments;
    bool wanted[LANDSAT_KIND_COUNT];       /* the outputs to plan for */
    struct part parts[LANDSAT_MOST_BANDS]; /* in band order; those of one output share a grid */
    int count;
    struct calibration_pass pass; /* `end` is how far the planner's own passes took the job's progress */
};

/* The names of the quantities, and of the outputs by kind. */
extern const char *const calibrate_quantities[];
extern const struct output calibrate_outputs[];

/* Each fills the plan, and puts its coefficients in the report. */
bool calibrate_plan_landsat(struct plan *plan, struct error *err);
bool calibrate_plan_bare(struct plan *plan, struct error *err);

/* Opens a raster of stored numbers, refusing one that is already calibrated. */
struct raster *calibrate_open(const struct plan *plan, const struct file *file, struct error *err);

struct calibration_source calibrate_source(struct raster *raster, struct band_calibration *bands,
                                           int band_count);

/* Refuses the first of the named inputs that was given. The list is NULL-ended. */
bool calibrate_forbid(const struct plan *plan, const char *const *names, const char *why, struct error *err);
