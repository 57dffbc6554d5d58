#include "workers/processes/common/holdout.h"

const char *const holdout_splits[] = {
    [SPLIT_NONE] = "none", [SPLIT_RANDOM] = "random", [SPLIT_BLOCKS] = "blocks", NULL};

bool holdout_rule(const struct job *job, const struct holdout_inputs *inputs, struct split_rule *rule,
                  struct error *err) {
    const char *share = inputs->train_per_class  ? "train_per_class"
                        : inputs->train_fraction ? "train_fraction"
                                                 : NULL;
    *rule = (struct split_rule){job_has_input(job, "split") ? inputs->split
                                : share                     ? SPLIT_RANDOM
                                                            : SPLIT_NONE,
                                inputs->train_fraction ? inputs->train_fraction : 0.1,
                                inputs->train_per_class, (int)inputs->block_size, (int)inputs->gap};
    if (rule->kind == SPLIT_NONE && share)
        return FAIL(err, ERROR_INPUT, share, "`%s` needs a split, but `split` is none.", share);
    if (rule->kind == SPLIT_BLOCKS && inputs->train_per_class)
        return FAIL(err, ERROR_INPUT, "train_per_class",
                    "`train_per_class` is for a random split. For blocks, give `train_fraction`.");
    const char *of_blocks = inputs->block_size ? "block_size" : job_has_input(job, "gap") ? "gap" : NULL;
    if (rule->kind != SPLIT_BLOCKS && of_blocks)
        return FAIL(err, ERROR_INPUT, of_blocks, "`%s` is for a block split. Set `split` to blocks.",
                    of_blocks);
    if (inputs->train_per_class && inputs->train_fraction)
        return FAIL(err, ERROR_INPUT, "train_per_class",
                    "Give `train_fraction` or `train_per_class`, not both.");
    bool has_test = inputs->scenes.test_labels.count;
    if (rule->kind != SPLIT_NONE && has_test)
        return FAIL(err, ERROR_INPUT, "test_labels", "Give `test_labels` or a split, not both.");
    if (rule->kind == SPLIT_NONE && !has_test && inputs->repeats > 1)
        return FAIL(err, ERROR_INPUT, "repeats",
                    "`repeats` averages held-out accuracy, so it needs a `split` or `test_labels`.");
    return true;
}

static bool draw_one(struct job *job, const struct split_rule *rule, const struct labelled_scenes *scenes,
                     bool needs_test, struct holdout *holdout, struct error *err) {
    const struct ground_truth *truth = &scenes->truth;
    holdout->roles = SCOPE_NEW(job_task(job)->scope, uint8_t, truth->pixels, err);
    holdout->training_counts = SCOPE_NEW(job_task(job)->scope, int64_t, truth->classes, err);
    if (!holdout->roles || !holdout->training_counts)
        return false;
    for (int64_t pixel = 0; pixel < truth->pixels; pixel++)
        if (truth->labels[pixel])
            holdout->roles[pixel] = scenes->roles[pixel];
    if (!split_apply(truth, rule, holdout->seed, holdout->roles, err))
        return false;
    holdout->test_pixels = split_count(truth, holdout->roles, ROLE_TEST, holdout->training_counts);
    holdout->training_pixels = split_count(truth, holdout->roles, ROLE_TRAIN, holdout->training_counts);
    int trained = 0;
    for (int c = 0; c < truth->classes; c++)
        trained += holdout->training_counts[c] > 0;
    bool blocks = rule->kind == SPLIT_BLOCKS;
    if (trained < 2)
        return FAIL(err, ERROR_INPUT, blocks ? "split" : "labels",
                    "Fewer than two classes have pixels to train on: %s.",
                    blocks ? "raise `train_fraction` or lower `block_size`"
                           : "the other labels lie on no-data");
    if (needs_test && !holdout->test_pixels)
        return FAIL(err, ERROR_INPUT, rule->kind == SPLIT_NONE ? "test_labels" : "split",
                    "No labelled pixel is left to test on: %s.",
                    blocks ? "lower `gap` or `train_fraction`, or raise `block_size`"
                    : rule->kind == SPLIT_RANDOM
                        ? "each class has a single pixel"
                        : "each test label is 0, lies on no-data or is in `labels` too");
    return task_progress(job_task(job), 0, "splitting the labels", err);
}

struct holdout *holdout_draw(struct job *job, const struct holdout_inputs *inputs,
                             const struct split_rule *rule, const struct labelled_scenes *scenes,
                             struct error *err) {
    struct holdout *holdouts = SCOPE_NEW(job_task(job)->scope, struct holdout, inputs->repeats, err);
    if (!holdouts)
        return NULL;
    for (int repeat = 0; repeat < inputs->repeats; repeat++) {
        holdouts[repeat].seed = inputs->seed + repeat;
        if (!draw_one(job, rule, scenes, rule->kind != SPLIT_NONE || inputs->scenes.test_labels.count,
                      &holdouts[repeat], err))
            return NULL;
    }
    for (int c = 0; c < scenes->truth.classes; c++)
        if (!holdouts->training_counts[c])
            job_warn(job, "Class %d has no pixel to train on, so the model does not learn it.",
                     scenes->numbers[c]);
    return holdouts;
}
