/* What a model must know of its training scenes' bands, from an even sample of their pixels.
 * Labels play no part in it. */
#pragma once
#include "kernels/spectra.h"
#include "workers/methods/cube.h"
#include "workers/methods/task.h"

struct band_survey {
    int bands;              /* that are used */
    const int32_t *sources; /* their places in the scene, from 0 */
    const float *means, *deviations;
    /* [GUIDE_COMPONENTS][bands]: takes a standardised spectrum to principal components of unit variance. */
    const float *guide;
};

/* Leaves out the bands that are `flagged`, and those that are no-data in most of the pixels that have any
 * data. A constant band gets a deviation of 1. Untagged fill is kept out of the statistics, which it would
 * swamp. The guide takes time cubic in the bands, and is NULL unless `guided`. */
bool band_survey(struct task *task, const struct cubes *cubes, const bool *flagged, bool guided,
                 struct band_survey *survey, struct error *err);
