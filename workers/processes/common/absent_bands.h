/* Bands that an image has in name only: flagged bad, or no-data in every pixel. */
#pragma once
#include "workers/formats/raster.h"
#include "workers/job.h"
#include "workers/methods/band_survey.h"

/* Returns, per band, whether it is absent. Only the `count` bands in `sources` are searched for data, or all
 * where that is NULL. As a rule that takes one row. In an image with no data at all, only flags count. */
bool *absent_bands_find(struct job *job, struct scope *scope, const struct raster *raster,
                        const struct cube *cube, const int32_t *sources, int count, struct error *err);

/* Replaces *cube with one for a model that uses the bands of `survey`. Where a few of those are absent they
 * are held at their training means, so that they count for nothing; more than a few are refused, and so is
 * any unless the survey `has_means`. Reports `dropped_bands`. */
bool absent_bands_drop(struct job *job, const struct raster *raster, const struct band_survey *survey,
                       bool has_means, const struct cube **cube, struct error *err);

/* The numbers, from 1, of the bands that are absent. */
json_t *absent_bands_list(const bool *absent, int bands);
