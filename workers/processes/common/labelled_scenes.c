#include "workers/processes/common/labelled_scenes.h"

#include "base/json.h"
#include "workers/processes/common/absent_bands.h"
#include "workers/processes/common/pairing.h"
#include "workers/processes/common/signature.h"

#include <stdio.h>
#include <string.h>

enum { MOST_KEPT_OPEN = 16, MOST_WARNINGS = 10 };

struct known_class {
    bool trains, tests;
    const char *name;
    uint16_t label; /* in the ground truth */
};

struct reader {
    struct labelled_scenes *scenes;
    struct scope *owner, *scope;
    struct pairs training, testing;
    int test_offset; /* the tile of the first test pair */
    struct tile *tiles;
    struct tile_labels {
        const uint16_t *training, *testing;
    } * labels;
    struct known_class *classes; /* by number */
    struct label_options options;
    struct shared_shapes *shared;
    json_t *warned; /* the sentences that the labels have given */
    bool warned_of_zero;
    const struct file *by_name, *by_number; /* any labels that give only that of their classes */
};

struct raster_cube *labelled_scenes_open(const struct labelled_scenes *scenes, int index, struct scope *scope,
                                         struct error *err) {
    const struct labelled_scene *scene = &scenes->scenes[index];
    return scene->open ? scene->open : raster_cube_open(scenes->job, scope, &scene->image, err);
}

static bool open_cube(void *context, int index, struct scope *scope, struct cube *cube, struct error *err) {
    const struct raster_cube *open = labelled_scenes_open(context, index, scope, err);
    if (open)
        *cube = open->cube;
    return open;
}

/* The numbers that names are given have nothing to do with another file's. */
static bool check_numbering(struct reader *reader, const struct file *file, const struct labels *labels,
                            struct error *err) {
    if (labels->by_name)
        reader->by_name = file;
    else if (labels->legend.count && !labels->legend.names)
        reader->by_number = file;
    return !reader->by_name || !reader->by_number ||
           FAIL(err, ERROR_INPUT, file->field,
                "%s gives its classes by name and %s by number, so they cannot be matched. Set `class_field` "
                "to a field of class numbers.",
                reader->by_name->address, reader->by_number->address);
}

static const uint16_t *read_labels(struct reader *reader, const struct pair *pair, const struct raster *image,
                                   bool trains, struct error *err) {
    const struct file *file = &pair->labels;
    struct labels labels;
    double start = clock_seconds();
    reader->options.shared = pair->shares_labels ? reader->shared : NULL;
    if (!labels_read(reader->scope, file, image, &reader->options, &labels, err) ||
        !check_numbering(reader, file, &labels, err))
        return NULL;
    if (labels.warning && !json_object_get(reader->warned, labels.warning) &&
        json_object_size(reader->warned) < MOST_WARNINGS) {
        job_warn(reader->scenes->job, "%s", labels.warning);
        (void)json_object_set_new_nocheck(reader->warned, labels.warning, json_true());
    }
    job_time(reader->scenes->job, PHASE_READ, clock_seconds() - start);
    if (labels.zero_may_be_class && !reader->warned_of_zero)
        job_warn(reader->scenes->job,
                 "%s has 0s as well as a no-data value. Both mean unlabelled: if 0 is a class, renumber it.",
                 file->address);
    reader->warned_of_zero |= labels.zero_may_be_class;
    for (int i = 0; i < labels.legend.count; i++) {
        struct known_class *known = &reader->classes[labels.legend.numbers[i]];
        const char *name = labels.legend.names ? labels.legend.names[i] : NULL;
        *(trains ? &known->trains : &known->tests) = true;
        if (name && known->name && strcmp(name, known->name) != 0)
            return FAIL_NULL(err, ERROR_INPUT, file->field,
                             "Class %d is \"%s\" in %s but \"%s\" in earlier labels. Number the classes "
                             "alike in all label files.",
                             labels.legend.numbers[i], name, file->address, known->name);
        if (name && !known->name && !(known->name = scope_printf(reader->owner, err, "%s", name)))
            return NULL;
    }
    return labels.numbers;
}

/* A band that any tile lacks is left out of all, since it would blank that tile. */
static bool check_bands(struct reader *reader, const struct raster_cube *image, bool trains,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    const struct raster *raster = image->raster;
    struct labelled_scenes *scenes = reader->scenes;
    if (!scenes->signature) {
        scenes->signature = signature_of(reader->owner, raster, err);
        scenes->flagged = SCOPE_NEW(reader->owner, bool, raster->bands, err);
    }
    if (!scenes->signature || !scenes->flagged ||
        !signature_check(scenes->signature, "the training image before it", raster, err))
        return false;
    if (raster->warning)
        job_warn(scenes->job, "%s", raster->warning);
    if (trains)
        signature_complete(scenes->signature, raster);
    const bool *absent = absent_bands_find(scenes->job, &scope, raster, &image->cube, NULL, 0, err);
    for (int band = 0; absent && band < raster->bands; band++)
        scenes->flagged[band] |= absent[band];
    return absent;
}

static bool read_tile(struct reader *reader, int index, struct error *err) {
    SCOPED struct scope scope = {0};
    struct labelled_scenes *scenes = reader->scenes;
    int test_index = index - reader->test_offset;
    const struct pair *training = index < reader->training.count ? &reader->training.items[index] : NULL;
    const struct pair *testing =
        test_index >= 0 && test_index < reader->testing.count ? &reader->testing.items[test_index] : NULL;
    const struct pair *pair = training ? training : &reader->testing.items[test_index];
    bool keep = scenes->truth.tile_count <= MOST_KEPT_OPEN;
    struct raster_cube *open =
        raster_cube_open(scenes->job, keep ? reader->owner : &scope, &pair->image, err);
    if (!open || !check_bands(reader, open, training, err) ||
        !task_progress(job_task(scenes->job), 0, "reading the labels", err))
        return false;
    scenes->scenes[index] = (struct labelled_scene){pair->image, pair->name, keep ? open : NULL};
    reader->tiles[index] = (struct tile){open->cube.width, open->cube.height, scenes->truth.pixels};
    scenes->truth.pixels += tile_pixels(&reader->tiles[index]);
    struct tile_labels *labels = &reader->labels[index];
    return (!training || (labels->training = read_labels(reader, training, open->raster, true, err))) &&
           (!testing || (labels->testing = read_labels(reader, testing, open->raster, false, err)));
}

static bool make_legend(struct reader *reader, bool with_test, struct legend *legend, struct error *err) {
    int count = 0;
    for (int number = 1; number <= LABEL_MAX; number++)
        count += reader->classes[number].trains || (with_test && reader->classes[number].tests);
    uint16_t *numbers = SCOPE_NEW(reader->owner, uint16_t, count, err);
    const char **names = SCOPE_NEW(reader->owner, const char *, count, err);
    *legend = (struct legend){0, numbers, names};
    for (int number = 1; numbers && names && legend->count < count; number++)
        if (reader->classes[number].trains || (with_test && reader->classes[number].tests)) {
            numbers[legend->count] = number;
            names[legend->count++] = reader->classes[number].name;
        }
    return numbers && names;
}

static bool number_classes(struct reader *reader, int most_classes, struct error *err) {
    struct labelled_scenes *scenes = reader->scenes;
    const struct legend *training = &scenes->training_classes, *all = &scenes->all_classes;
    if (!make_legend(reader, false, &scenes->training_classes, err) ||
        !make_legend(reader, true, &scenes->all_classes, err))
        return false;
    if (training->count == 0)
        return FAIL(err, ERROR_INPUT, "labels",
                    "The labels hold no class: every pixel is 0 or no-data, or lies under no shape. Number "
                    "the classes from 1.");
    if (training->count == 1)
        return FAIL(err, ERROR_INPUT, "labels",
                    "The labels hold a single class, number %d, and training needs at least two classes. "
                    "0 means unlabelled, so number the classes from 1.",
                    training->numbers[0]);
    if (all->count > most_classes)
        return FAIL(err, ERROR_TOO_LARGE, training->count > most_classes ? "labels" : "test_labels",
                    "The labels hold %d classes, over the limit of %d. Are they class numbers?", all->count,
                    most_classes);
    scenes->numbers = SCOPE_NEW(reader->owner, uint16_t, all->count, err);
    for (int i = 0, trained = 0, others = training->count; scenes->numbers && i < all->count; i++) {
        struct known_class *known = &reader->classes[all->numbers[i]];
        known->label = known->trains ? ++trained : ++others;
        scenes->numbers[known->label - 1] = all->numbers[i];
    }
    scenes->truth.classes = all->count;
    return scenes->numbers;
}

static bool merge_labels(struct reader *reader, struct error *err) {
    struct labelled_scenes *scenes = reader->scenes;
    struct ground_truth *truth = &scenes->truth;
    truth->labels = SCOPE_NEW(reader->owner, uint16_t, truth->pixels, err);
    scenes->roles = SCOPE_NEW(reader->owner, uint8_t, truth->pixels, err);
    if (!truth->labels || !scenes->roles)
        return false;
    int64_t in_both = 0;
    for (int index = 0; index < truth->tile_count; index++) {
        const struct tile_labels *labels = &reader->labels[index];
        for (int64_t place = 0, pixel = truth->tiles[index].first; place < tile_pixels(&truth->tiles[index]);
             place++, pixel++) {
            int training = labels->training ? labels->training[place] : 0,
                testing = labels->testing ? labels->testing[place] : 0;
            if (!training && !testing)
                continue;
            truth->labels[pixel] = reader->classes[training ? training : testing].label;
            scenes->roles[pixel] = training ? ROLE_TRAIN : ROLE_TEST;
            in_both += training && testing;
        }
    }
    if (in_both)
        job_warn(
            scenes->job,
            "%lld pixels of `test_labels` are in `labels` too. They train, and are left out of the test.",
            (long long)in_both);
    return true;
}

static bool same_files(const struct file *these, int count, const struct file *those, int other_count) {
    bool same = count == other_count;
    for (int i = 0; same && i < count; i++)
        same = strcmp(these[i].path, those[i].path) == 0 &&
               strcmp(these[i].variable ? these[i].variable : "",
                      those[i].variable ? those[i].variable : "") == 0 &&
               same_files(these[i].members, these[i].member_count, those[i].members, those[i].member_count);
    return same;
}

/* Each mention of an image is a tile of its own, so nothing else would notice a pixel in both roles. */
static void warn_of_repeated_image(const struct labelled_scenes *scenes) {
    JSON_SCOPED json_t *seen = json_object();
    for (int index = 0; index < scenes->truth.tile_count; index++) {
        const struct file *image = &scenes->scenes[index].image;
        char key[4096];
        (void)snprintf(key, sizeof key, "%s#%s", image->address, image->variable ? image->variable : "");
        if (json_object_get(seen, key)) {
            job_warn(scenes->job,
                     "%s is given more than once. A pixel that trains in one copy may test in another, which "
                     "flatters the accuracy.",
                     image->address);
            return;
        }
        (void)json_object_set_new_nocheck(seen, key, json_true());
    }
}

bool labelled_scenes_read(struct job *job, const struct scene_inputs *inputs, int most_classes,
                          struct labelled_scenes *scenes, struct error *err) {
    SCOPED struct scope scope = {0};
    JSON_SCOPED json_t *numbering = json_object();
    JSON_SCOPED json_t *warned = json_object();
    struct reader reader = {scenes, job_task(job)->scope, &scope,
                            .options = {most_classes, inputs->class_field, .numbering = numbering},
                            .warned = warned};
    bool apart = inputs->test_image.count && !same_files(inputs->test_image.items, inputs->test_image.count,
                                                         inputs->image.items, inputs->image.count);
    if (inputs->test_image.count && !inputs->test_labels.count)
        return FAIL(err, ERROR_INPUT, "test_labels", "`test_image` needs `test_labels`.");
    if (!pairing_match(reader.owner, &inputs->image, &inputs->labels, &reader.training, err) ||
        (inputs->test_labels.count &&
         !pairing_match(reader.owner, apart ? &inputs->test_image : &inputs->image, &inputs->test_labels,
                        &reader.testing, err)))
        return false;
    reader.test_offset = apart ? reader.training.count : 0;
    int count = reader.training.count + (apart ? reader.testing.count : 0);
    reader.tiles = SCOPE_NEW(reader.owner, struct tile, count, err);
    reader.labels = SCOPE_NEW(&scope, struct tile_labels, count, err);
    reader.classes = SCOPE_NEW(&scope, struct known_class, LABEL_MAX + 1, err);
    reader.shared = labels_share_shapes(&scope, err);
    *scenes = (struct labelled_scenes){job,
                                       SCOPE_NEW(reader.owner, struct labelled_scene, count, err),
                                       reader.training.count,
                                       {reader.training.count, open_cube, scenes},
                                       .truth = {reader.tiles, .tile_count = count}};
    if (!reader.tiles || !reader.labels || !reader.classes || !reader.shared || !scenes->scenes)
        return false;
    for (int index = 0; index < count; index++)
        if (!read_tile(&reader, index, err))
            return false;
    warn_of_repeated_image(scenes);
    return number_classes(&reader, most_classes, err) && merge_labels(&reader, err);
}
