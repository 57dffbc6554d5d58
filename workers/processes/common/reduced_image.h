/* What the processes of reduction read and write: an image with its mask, and its scores with their preview.
 */
#pragma once
#include "workers/processes/common/raster_cube.h"
#include "workers/processes/common/reduction_file.h"

struct masked_image {
    const struct raster *raster;
    const struct cube *cube, *mask; /* the mask may be NULL */
};

/* A mask that was not given has a NULL path. */
bool masked_image_open(struct job *job, const struct file *image, const struct file *mask, bool is_reread,
                       struct masked_image *opened, struct error *err);

/* Writes the outputs `image` and `preview`, as far as they are wanted: from the fit, if there is one and it
 * has the scores, and otherwise by projection. Counts the pixels that have scores in *valid. */
bool reduced_image_write(struct job *job, struct task *task, const struct masked_image *image,
                         const struct reduction_file *stored, const struct reduction_fit *fit, bool compress,
                         int64_t *valid, struct error *err);

/* Declarations that those processes share. */
#define MASK_HELP \
    "One band of the image's size. Pixels where it is 0 or no-data are left out, and come back as NaN."
#define REDUCED_IMAGE_OUTPUT \
    { "image", "The components, a float32 band each, with NaN for no-data.", .media = MEDIA_GEOTIFF }
#define REDUCED_PREVIEW_OUTPUT \
    { "preview", "The first three components as red, green and blue.", .media = MEDIA_PNG }
