/* Maps the training scenes with each repeat's classifier, scores the maps on the held-out labels, and writes
 * the outputs and figures that all pixel classifiers share. */
#pragma once
#include "workers/methods/map.h"
#include "workers/processes/common/holdout.h"

// clang-format off
#define EVALUATION_OUTPUTS                                                                                    \
    {"classes", "The class map of `image`. For tiles, a zip of maps.", MEDIA_GEOTIFF, true},                  \
    {"split", "1 where a pixel of `image` trained, 2 where it tested and 0 elsewhere. For tiles, a zip.",     \
     MEDIA_GEOTIFF, true},                                                                                    \
    {"test_classes", "The class map of `test_image`. For tiles, a zip of maps.", MEDIA_GEOTIFF, true},        \
    {"preview", "The class map, or the first tile's, as a picture.", MEDIA_PNG, false}
// clang-format on

struct evaluation {
    const struct labelled_scenes *scenes;
    const struct split_rule *rule;
    const struct holdout *holdouts;
    int repeats;
    bool (*classify)(void *classifier, int repeat, struct task *task, const struct cube *cube,
                     map_taker *take, void *context, struct error *err);
    /* Adds a repeat's own figures to its entry in the report. */
    void (*describe)(void *classifier, int repeat, json_t *entry);
    void *classifier;
};

bool evaluation_run(struct job *job, struct task *task, const struct evaluation *evaluation,
                    struct error *err);
