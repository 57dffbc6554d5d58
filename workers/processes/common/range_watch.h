/* Notices, as a scene streams past, that its values are unlike those that a model was trained on. */
#pragma once
#include "workers/methods/band_survey.h"
#include "workers/process.h"

struct range_watch {
    const struct cube *scene;
    const struct band_survey *survey;
    double sampled, far; /* valid pixels, each weighed by the rows that it stands for */
};

/* The scene, to be read through the watch. */
struct cube range_watch_cube(struct range_watch *watch);

/* Warns if most of the pixels sampled lay far from the training images' means. */
bool range_watch_report(const struct range_watch *watch, struct job *job, struct error *err);
