/* Streams rasters through calibration. Memory follows the strip, not the scene. */
#pragma once
#include "workers/methods/task.h"

/* A raster, and how its stored numbers become values. */
struct calibration_source {
    struct strip shape; /* of the whole raster; no data */
    int64_t block_rows; /* reads begin on a multiple of this */
    /* Fills a strip of that shape. Called from several threads. */
    bool (*read)(void *context, int64_t first_row, int64_t rows, void *data, struct error *err);
    void *context;
    struct band_calibration *bands; /* one for each band of the result */
    int band_count;
};

/* A dark or white reference, of the scene's width and result bands: one of the two members, or neither. */
struct calibration_reference {
    const struct calibration_source *frame; /* of the scene's height */
    const float *line;                      /* [bands][width] */
};

struct calibration {
    struct calibration_source scene;
    struct calibration_reference dark, white; /* both or neither */
    /* Takes band-sequential floats. Called from several threads, in any order; `lane` is as in lanes.h. */
    bool (*write)(void *context, int lane, const struct strip *values, int64_t first_row, struct error *err);
    void *context;
};

/* One pass over some rasters. */
struct calibration_pass {
    const char *stage;
    double begin, end; /* of the job's progress */
    bool in_order;     /* one lane, top to bottom */
    /* Seconds that the mean lane spent, added to by each pass. */
    double reading, computing, writing;
};

bool calibration_run(struct task *task, const struct calibration *calibrations, int count,
                     struct calibration_pass *pass, struct error *err);

/* The mean of each column of each band, leaving out no-data: [bands][width], in the task's scope. */
float *calibration_mean_line(struct task *task, const struct calibration_source *source,
                             struct calibration_pass *pass, struct error *err);

/* The dark object of a one-band raster: the least stored number, rounded and kept within 0 to 65535, at or
 * below which lie `fraction` of the valid pixels, and at least one. NaN if there are none. */
bool calibration_dark_number(struct task *task, const struct calibration_source *source, double fraction,
                             struct calibration_pass *pass, double *number, struct error *err);
