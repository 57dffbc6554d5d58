/* Applies a Cube CNN to every valid pixel of a scene, strip by strip. */
#pragma once
#include "workers/methods/cnn_model.h"
#include "workers/methods/map.h"
#include "workers/methods/team.h"

/* Hands over this rank's share of the rows, and reads only those and the few that they look at. */
bool cnn_classify(struct task *task, const struct team *team, const struct cnn_model *model,
                  const struct cube *cube, map_taker *take, void *context, struct error *err);
