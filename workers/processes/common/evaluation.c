#include "workers/processes/common/evaluation.h"

#include "base/json.h"
#include "workers/methods/proximity.h"
#include "workers/processes/common/accuracy_report.h"
#include "workers/processes/common/class_map.h"

#include <math.h>

struct evaluator {
    struct job *job;
    const struct evaluation *evaluation;
    struct tile_output classes, split, test_classes;
    uint16_t *index_of; /* by class number: its place among all classes */
    /* The repeat and the tile in hand. */
    const struct holdout *holdout;
    const struct tile *tile;
    struct confusion confusion;
    int64_t trained_rightly;
    struct class_map *map, *split_map;
};

static bool take_rows(void *context, const struct map_rows *rows, struct error *err) {
    SCOPED struct scope scope = {0};
    struct evaluator *self = context;
    const struct labelled_scenes *scenes = self->evaluation->scenes;
    int64_t first = self->tile->first + (int64_t)rows->first_row * self->tile->width,
            count = (int64_t)rows->rows * self->tile->width;
    uint16_t *split = SCOPE_NEW(&scope, uint16_t, count, err);
    if (!split)
        return false;
    for (int64_t i = 0; i < count; i++) {
        split[i] = self->holdout->roles[first + i] & (ROLE_TRAIN | ROLE_TEST);
        int actual = split[i] ? scenes->numbers[scenes->truth.labels[first + i] - 1] : 0;
        if (split[i] == ROLE_TEST)
            self->confusion.counts[self->index_of[actual] * self->confusion.classes +
                                   self->index_of[rows->numbers[i]]]++;
        self->trained_rightly += split[i] == ROLE_TRAIN && actual == rows->numbers[i];
    }
    struct map_rows split_rows = {rows->first_row, rows->rows, split, NULL};
    return (!self->map || class_map_write(self->map, rows, err)) &&
           (!self->split_map || class_map_write(self->split_map, &split_rows, err));
}

static bool open_maps(struct evaluator *self, struct scope *scope, int index, const struct raster *image,
                      struct error *err) {
    const struct legend split_legend = {2, (const uint16_t[]){ROLE_TRAIN, ROLE_TEST},
                                        (const char *const[]){"train", "test"}};
    const struct labelled_scenes *scenes = self->evaluation->scenes;
    int test_index = index - scenes->training_tiles;
    struct class_map_paths paths = {.classes = test_index < 0 ? self->classes.paths[index]
                                                              : self->test_classes.paths[test_index]};
    struct class_map_paths split_paths = {.classes = test_index < 0 ? self->split.paths[index] : NULL};
    if (index == 0 && job_wants_output(self->job, "preview") &&
        !(paths.preview = job_output_path(self->job, "preview", MEDIA_PNG, err)))
        return false;
    self->map = class_map_open(self->job, scope, image, &scenes->training_classes, &paths, err);
    self->split_map = class_map_open(self->job, scope, image, &split_legend, &split_paths, err);
    return self->map && self->split_map;
}

static bool map_tile(struct evaluator *self, struct task *task, int repeat, int index, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct evaluation *evaluation = self->evaluation;
    const struct raster_cube *image = labelled_scenes_open(evaluation->scenes, index, &scope, err);
    self->tile = &evaluation->scenes->truth.tiles[index];
    self->map = self->split_map = NULL;
    return image && (repeat || open_maps(self, &scope, index, image->raster, err)) &&
           evaluation->classify(evaluation->classifier, repeat, task, &image->cube, take_rows, self, err) &&
           (repeat || (class_map_finish(self->map, err) && class_map_finish(self->split_map, err)));
}

static json_t *split_report(const struct evaluation *evaluation) {
    const struct split_rule *rule = evaluation->rule;
    bool given = rule->kind == SPLIT_NONE && evaluation->holdouts->test_pixels;
    json_t *report = json_pack("{ss}", "kind", given ? "test_labels" : holdout_splits[rule->kind]);
    if (rule->kind != SPLIT_NONE && !rule->per_class)
        json_put(report, "train_fraction", json_real(rule->fraction));
    return report;
}

/* Returns the repeat's entry. The first also puts its figures in full in the report. */
static json_t *evaluate(struct evaluator *self, struct task *task, int repeat, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct evaluation *evaluation = self->evaluation;
    const struct labelled_scenes *scenes = evaluation->scenes;
    int classes = scenes->all_classes.count;
    const struct holdout *holdout = self->holdout = &evaluation->holdouts[repeat];
    self->confusion = (struct confusion){classes, SCOPE_NEW(&scope, int64_t, (size_t)classes * classes, err)};
    self->trained_rightly = 0;
    int64_t *trained = SCOPE_NEW(&scope, int64_t, classes, err);
    double nearest = NAN;
    if (!self->confusion.counts || !trained ||
        !proximity_accuracy(&scenes->truth, holdout->roles, &nearest, err))
        return NULL;
    for (int index = 0; index < scenes->truth.tile_count; index++) {
        struct task part = task_step(task, index, scenes->truth.tile_count);
        if (!map_tile(self, &part, repeat, index, err))
            return NULL;
    }
    json_t *entry = json_pack("{sI sI sI so so}", "seed", (json_int_t)holdout->seed, "training_pixels",
                              (json_int_t)holdout->training_pixels, "test_pixels",
                              (json_int_t)holdout->test_pixels, "training_accuracy",
                              json_figure((double)self->trained_rightly / (double)holdout->training_pixels),
                              "nearest_label_accuracy", json_figure(nearest));
    accuracy_report_figures(entry, &self->confusion);
    evaluation->describe(evaluation->classifier, repeat, entry);
    if (repeat == 0) {
        for (int c = 0; c < classes; c++)
            trained[self->index_of[scenes->numbers[c]]] = holdout->training_counts[c];
        (void)json_object_update(job_report(self->job), entry);
        accuracy_report_classes(job_report(self->job), &self->confusion, &scenes->all_classes, trained);
        json_put(job_report(self->job), "split", split_report(evaluation));
    }
    return json_keep(task->scope, entry, err);
}

static bool open_outputs(struct evaluator *self, struct scope *scope, struct error *err) {
    const struct labelled_scenes *scenes = self->evaluation->scenes;
    int all = scenes->truth.tile_count, training = scenes->training_tiles;
    const char **names = SCOPE_NEW(scope, const char *, all, err);
    for (int index = 0; names && index < all; index++)
        names[index] = scenes->scenes[index].name;
    return names && tile_output_open(self->job, "classes", names, training, &self->classes, err) &&
           tile_output_open(self->job, "split", names, training, &self->split, err) &&
           tile_output_open(self->job, "test_classes", names + training, all - training, &self->test_classes,
                            err);
}

bool evaluation_run(struct job *job, struct task *task, const struct evaluation *evaluation,
                    struct error *err) {
    SCOPED struct scope scope = {0};
    const struct legend *classes = &evaluation->scenes->all_classes;
    struct evaluator self = {job, evaluation, .index_of = SCOPE_NEW(&scope, uint16_t, LABEL_MAX + 1, err)};
    json_t *entries = json_keep(&scope, json_array(), err);
    if (!self.index_of || !entries || !open_outputs(&self, &scope, err))
        return false;
    for (int i = 0; i < classes->count; i++)
        self.index_of[classes->numbers[i]] = i;
    for (int repeat = 0; repeat < evaluation->repeats; repeat++) {
        struct task part = task_step(task, repeat, evaluation->repeats);
        json_t *entry = evaluate(&self, &part, repeat, err);
        if (!entry)
            return false;
        (void)json_array_append(entries, entry);
    }
    if (evaluation->repeats > 1)
        json_put(job_report(job), "repeats", accuracy_report_repeats(entries));
    return tile_output_finish(&self.classes, err) && tile_output_finish(&self.split, err) &&
           tile_output_finish(&self.test_classes, err);
}
