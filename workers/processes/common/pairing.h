/* Pairs images with their labels. Lists pair by position. Two folders pair by file name, leaving aside the
 * extension and whatever all of a folder's names begin or end with, so that img_07.tif goes with 07_mask.npy.
 * A single file of polygons or points goes with every image.
 */
#pragma once
#include "workers/process.h"

struct pair {
    struct file image, labels;
    const char *name;   /* unique among the pairs; no extension */
    bool shares_labels; /* with other pairs */
};

struct pairs {
    struct pair *items;
    int count;
};

/* Both are lists of struct file. */
bool pairing_match(struct scope *scope, const struct list *images, const struct list *labels,
                   struct pairs *pairs, struct error *err);
