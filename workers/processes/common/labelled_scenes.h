/* The images and labels of a training request, as the ground truth and the cubes that methods take. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/methods/ground_truth.h"
#include "workers/process.h"
#include "workers/processes/common/raster_cube.h"

struct scene_inputs {
    struct list image, labels, test_image, test_labels; /* of struct file */
    const char *class_field;
};

struct labelled_scene {
    struct file image;
    const char *name;
    struct raster_cube *open; /* NULL where there are too many to keep open */
};

struct labelled_scenes {
    struct job *job;
    /* The tiles of `image`, then those of `test_image`. */
    struct labelled_scene *scenes;
    int training_tiles;
    struct cubes cubes;
    json_t *signature;
    bool *flagged; /* per band: bad or empty in some tile */

    struct ground_truth truth;
    uint8_t *roles; /* ROLE_TRAIN from `labels`, and otherwise ROLE_TEST from `test_labels` */
    /* Both ascending. The truth's classes are the training classes, then those only in the test labels. */
    struct legend training_classes, all_classes;
    uint16_t *numbers; /* of the truth's classes */
};

/* Refuses tiles of different bands, and fewer than two or more than `most_classes` classes. */
bool labelled_scenes_read(struct job *job, const struct scene_inputs *inputs, int most_classes,
                          struct labelled_scenes *scenes, struct error *err);

struct raster_cube *labelled_scenes_open(const struct labelled_scenes *scenes, int index, struct scope *scope,
                                         struct error *err);
