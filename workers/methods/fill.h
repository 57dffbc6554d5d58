/* Finds fill that a file does not declare. Two images that were clipped by one mask would otherwise match
 * along its outline, whatever they show. */
#pragma once
#include "workers/methods/task.h"

/* Values of the first plane: that of each constant corner, then those that far more pixels hold than hold
 * the values next to them, commonest first. */
bool fill_find(struct stream *stream, const struct planes *planes, struct fills *fills, struct error *err);
