/* Accuracy as reports give it. A figure that has no value, as with nothing held out, is null. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/methods/accuracy.h"

#include <jansson.h>

/* Adds `overall_accuracy`, `average_accuracy` and `kappa`. */
void accuracy_report_figures(json_t *report, const struct confusion *confusion);

/* Adds `classes`, `per_class` and `confusion`, all in the legend's order. A legend with no numbers is
 * of chips, whose classes go by name. */
void accuracy_report_classes(json_t *report, const struct confusion *confusion, const struct legend *legend,
                             const int64_t *training_counts);

/* {"runs", "mean", "deviation"}, from an array of two or more repeats' entries. */
json_t *accuracy_report_repeats(json_t *entries);

/* "#rrggbb": a class's colour in maps and previews, for a client's legend. */
json_t *accuracy_report_colour(int number);
