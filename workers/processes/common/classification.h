/* What every process that applies a saved pixel classifier does around it: checks the image against the
 * model, writes the maps and counts the classes. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/methods/band_survey.h"
#include "workers/methods/map.h"
#include "workers/process.h"

// clang-format off
#define CLASSIFICATION_OUTPUTS(confidence_help)                                               \
    {"classes", "The class of each pixel, with 0 for no-data.", .media = MEDIA_GEOTIFF},      \
    {"confidence", confidence_help, .media = MEDIA_GEOTIFF},                                  \
    {"preview", "The class map as a picture.", .media = MEDIA_PNG}
// clang-format on

struct classification {
    const struct legend *legend;
    const json_t *signature; /* of the training image */
    const struct band_survey *survey;
    bool (*classify)(struct task *task, const struct team *team, const void *model, const struct cube *cube,
                     map_taker *take, void *context, struct error *err);
    const void *model;
};

bool classification_run(struct job *job, const struct file *file, const struct classification *classification,
                        struct error *err);
