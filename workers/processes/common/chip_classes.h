/* The classes that a set's folders give its chips. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/processes/common/chip_set.h"

#define CHIP_UNKNOWN "unknown"

struct chip_classes {
    struct legend legend; /* names, in the order of their bytes, and no numbers */
    int32_t *labels;      /* for each chip, from 0 */
    int64_t *counts;      /* for each class */
};

/* For training. The classes are the folders at the first level that has more than one; a class may have
 * folders of its own. Refuses fewer than two, an empty one, and a chip outside them. */
bool chip_classes_find(struct scope *scope, const struct chip_set *set, struct chip_classes *classes,
                       struct error *err);

/* The class that the innermost of a chip's folders to name one names, or -1. */
int chip_class_of(const struct legend *legend, const char *name);
