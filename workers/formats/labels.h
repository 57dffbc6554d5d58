/* Label rasters, and the legend of a class map. */
#pragma once
#include "workers/formats/raster.h"

enum {
    LABEL_MAX = 65535,
    LEGEND_COLOURS = 255, /* after these the colours repeat */
};

struct legend {
    int count;
    const uint16_t *numbers;  /* the user's class numbers, ascending, from 1 */
    const char *const *names; /* NULL, or per class; each may be NULL */
};

/* The colour of a class number in maps and previews. */
void legend_colour(int number, uint8_t rgb[3]);

struct labels {
    uint16_t *numbers;      /* [height][width] class numbers; 0 where unlabelled or no-data */
    struct legend legend;   /* the classes that occur */
    bool zero_may_be_class; /* 0 occurs, though the file marks no-data in another way */
};

/* Reads the labels of `image`. Refuses another size or grid, several bands, and values that are not whole
 * numbers from 0 to LABEL_MAX. */
bool labels_read(struct scope *scope, const struct file *file, const struct raster *image,
                 struct labels *labels, struct error *err);
