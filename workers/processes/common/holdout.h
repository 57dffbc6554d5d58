/* Which labels train and which test, for any process that trains a pixel classifier. */
#pragma once
#include "workers/methods/split.h"
#include "workers/processes/common/labelled_scenes.h"

struct holdout_inputs {
    struct scene_inputs scenes;
    int split;
    double train_fraction;
    int64_t train_per_class, block_size, gap, repeats, seed;
};

extern const char *const holdout_splits[];

/* Rows of a process's input table, for arguments that begin with a struct holdout_inputs. */
#define HOLDOUT_AT(member) offsetof(struct holdout_inputs, member)
// clang-format off
#define HOLDOUT_INPUTS                                                                                        \
    {"image", "The image to train on; or tiles, as a list or a folder.",                                      \
     INPUT_FILE, HOLDOUT_AT(scenes.image), .required = true, .list = true},                                   \
    {"labels", "A raster of class numbers, with 0 for unlabelled; or polygons and points in GeoJSON, a "      \
     "GeoPackage or a shapefile. For tiles, a list in the same order or a folder of matching names.",         \
     INPUT_FILE, HOLDOUT_AT(scenes.labels), .required = true, .list = true},                                  \
    {"class_field", "For polygons and points, the field that holds the class's number or name. Unset, "       \
     "the only field.", INPUT_NAME, .offset = HOLDOUT_AT(scenes.class_field)},                                \
    {"split", "Holds labels out, to measure accuracy: `random` pixels of each class, or square `blocks` "     \
     "with a gap. Unset, it is `random` if a share to train on is given, and otherwise all labels train.",    \
     INPUT_CHOICE, HOLDOUT_AT(split), .choices = holdout_splits,                                              \
     .presets = "{\"blocks\": {\"train_fraction\": 0.4, \"block_size\": 15, \"gap\": 7}}"},                   \
    {"train_fraction", "The share of the labels that a split trains on. Unset, 0.1 for `random` and 0.4 for " \
     "`blocks`.", INPUT_NUMBER, HOLDOUT_AT(train_fraction), .minimum = 0.000001, .maximum = 0.999},           \
    {"train_per_class", "Pixels of each class that a random split trains on, in place of `train_fraction`. "  \
     "A class with no more than that gives half.",                                                            \
     INPUT_INTEGER, HOLDOUT_AT(train_per_class), .minimum = 1, .maximum = 1e9},                               \
    {"block_size", "With `blocks`, the side of a block, in pixels. Unset, 15.",                               \
     INPUT_INTEGER, HOLDOUT_AT(block_size), .minimum = 2, .maximum = 100000},                                 \
    {"gap", "With `blocks`, labels within this many pixels of a training pixel do not test. Unset, 7.",       \
     INPUT_INTEGER, HOLDOUT_AT(gap), .minimum = 0, .maximum = 100000},                                        \
    {"test_image", "The image or tiles that `test_labels` belong to, if not `image`.",                        \
     INPUT_FILE, HOLDOUT_AT(scenes.test_image), .list = true},                                                \
    {"test_labels", "Labels that only measure accuracy, in place of a split.",                                \
     INPUT_FILE, HOLDOUT_AT(scenes.test_labels), .list = true},                                               \
    {"repeats", "Trains this many times, with seeds counting up, and reports the mean and deviation. The "    \
     "outputs are those of the first.",                                                                       \
     INPUT_INTEGER, HOLDOUT_AT(repeats), .minimum = 1, .maximum = 30, .fallback = "1"},                       \
    {"seed", "Seeds the split and the training.",                                                             \
     INPUT_INTEGER, HOLDOUT_AT(seed), .minimum = 0, .maximum = 4294967295.0, .fallback = "0"}
// clang-format on

/* Refuses inputs that contradict each other. */
bool holdout_rule(const struct job *job, const struct holdout_inputs *inputs, struct split_rule *rule,
                  struct error *err);

struct holdout {
    uint64_t seed;
    uint8_t *roles;
    int64_t training_pixels, test_pixels;
    int64_t *training_counts; /* for each of the truth's classes */
};

/* One for each repeat. Refuses a split that leaves fewer than two classes to train on, or nothing to test. */
struct holdout *holdout_draw(struct job *job, const struct holdout_inputs *inputs,
                             const struct split_rule *rule, const struct labelled_scenes *scenes,
                             struct error *err);
