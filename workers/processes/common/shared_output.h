/* Outputs whose rows a job's ranks write between them, each its own straight to the shared file system. Every
 * rank makes these calls. For a job without ranks they are the plain ones of geotiff.h and preview.h. */
#pragma once
#include "workers/formats/geotiff.h"
#include "workers/formats/preview.h"
#include "workers/job.h"

struct geotiff *shared_geotiff_create(struct job *job, struct scope *scope, const char *path,
                                      const struct geotiff_layout *layout, struct error *err);
bool shared_geotiff_finish(struct job *job, struct geotiff *geotiff, struct error *err);

/* Each rank has added its share of the raster's `height` rows, and gets the others'. */
bool shared_preview_gather(struct job *job, struct preview *preview, int64_t height, struct error *err);

/* The same, after which the first rank saves it. */
bool shared_preview_save(struct job *job, struct preview *preview, int64_t height, const char *path,
                         struct error *err);
