/* Which bands of its training scenes a pixel classifier uses. */
#pragma once
#include "workers/methods/band_survey.h"
#include "workers/processes/common/labelled_scenes.h"

/* Also takes the labels from pixels that are no-data in one of them, and reports what is left out. */
bool usable_bands_find(struct task *task, struct labelled_scenes *scenes, bool guided,
                       struct band_survey *survey, struct error *err);
