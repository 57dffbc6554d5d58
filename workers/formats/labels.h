/* Labels, from rasters or shapes, and the legend of a class map. */
#pragma once
#include "workers/formats/folder.h"
#include "workers/formats/raster.h"

#include <jansson.h>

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
    bool by_name;           /* the file has only names, and the numbers are ours */
    const char *warning;    /* sentences for job_warn, or NULL */
};

struct label_options {
    int most_classes; /* or 0 */
    /* For polygons and points: */
    const char *class_field; /* or NULL */
    json_t *numbering;       /* NULL, or an object that keeps the numbers of class names from file to file */
    /* NULL, unless they label several images, and so may miss this one. */
    struct shared_shapes *shared;
};

/* Keeps files of shapes from one image to the next, so that each is read once. For one thread, and one
 * `class_field` and `numbering`. */
struct shared_shapes *labels_share_shapes(struct scope *scope, struct error *err);

/* Reads the labels of `image`, onto its grid. Refuses a raster that cannot be aligned to that or has several
 * bands, and values that are not whole numbers from 0 to LABEL_MAX. */
bool labels_read(struct scope *scope, const struct file *file, const struct raster *image,
                 const struct label_options *options, struct labels *labels, struct error *err);

/* Whether the file is GeoJSON, a GeoPackage or a shapefile. */
bool labels_are_shapes(const struct file *file);

/* A folder's files of shapes or, if it has none, its rasters. */
bool labels_list(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);
