/* What the classifiers' model files have in common. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/formats/model.h"

/* Refuses the file because of a `part` such as "classes". */
bool model_is_damaged(const struct model *model, const char *part, struct error *err);

/* The settings `classes` and `class_names`. */
void model_put_legend(json_t *settings, const struct legend *legend);
bool model_get_legend(struct scope *scope, const struct model *model, int most_classes, struct legend *legend,
                      struct error *err);

/* Fills in the data of each. */
bool model_get_tensors(const struct model *model, struct tensor *tensors, int count, struct error *err);

/* Refuses bands that are not in the training image, or whose deviations are not positive. */
bool model_check_bands(const struct model *model, const json_t *signature, int bands, const int32_t *sources,
                       const float *deviations, struct error *err);

/* The place of a name among NULL-ended choices, or -1. */
int model_choice(const char *const *choices, const char *name);
