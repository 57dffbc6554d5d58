/* The svm-train process. */
#include "workers/processes/common/evaluation.h"
#include "workers/processes/common/svm_file.h"
#include "workers/processes/common/svm_inputs.h"
#include "workers/processes/common/usable_bands.h"

struct arguments {
    struct holdout_inputs holdout;
    struct svm_inputs svm;
    bool standardize;
};

struct trainer {
    const struct arguments *arguments;
    struct labelled_scenes scenes;
    struct band_survey survey;
    struct svm_recipe recipe;
    struct pixel_svm_run *runs;
};

static bool train(struct trainer *self, struct task *task, const struct holdout *holdouts,
                  struct error *err) {
    const struct legend *classes = &self->scenes.training_classes;
    int repeats = (int)self->arguments->holdout.repeats;
    self->runs = SCOPE_NEW(task->scope, struct pixel_svm_run, repeats, err);
    for (int repeat = 0; self->runs && repeat < repeats; repeat++) {
        struct task part = task_step(task, repeat, repeats);
        struct pixel_svm_run *run = &self->runs[repeat];
        *run = (struct pixel_svm_run){&self->scenes.cubes,
                                      &self->scenes.truth,
                                      &self->survey,
                                      classes->count,
                                      holdouts[repeat].roles,
                                      holdouts[repeat].seed,
                                      .standardise = self->arguments->standardize};
        if (!pixel_svm_train(&part, &self->recipe, run, err))
            return false;
        run->model.numbers = classes->numbers;
    }
    return self->runs;
}

static bool classify(void *trainer, int repeat, struct task *task, const struct cube *cube, map_taker *take,
                     void *context, struct error *err) {
    return pixel_svm_classify(task, &((const struct trainer *)trainer)->runs[repeat].model, cube, take,
                              context, err);
}

static void describe(void *trainer, int repeat, json_t *entry) {
    svm_report(entry, &((const struct trainer *)trainer)->runs[repeat].training);
}

static bool save_model(struct job *job, const struct trainer *self, struct error *err) {
    double start = clock_seconds();
    struct pixel_svm_file stored = {self->runs->model, self->scenes.training_classes, self->scenes.signature};
    const char *path = job_output_path(job, "model", MEDIA_SAFETENSORS, err);
    bool saved = path && pixel_svm_file_write(path, &stored, err);
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    return saved;
}

static bool run(struct job *job, const void *given, struct error *err) {
    struct trainer self = {.arguments = given};
    const struct holdout_inputs *inputs = &self.arguments->holdout;
    struct task *task = job_task(job);
    struct task surveying = task_part(task, 0, 0.05), training = task_part(task, 0.05, 0.7),
                mapping = task_part(task, 0.7, 1);
    struct split_rule rule;
    if (!holdout_rule(job, inputs, &rule, err) ||
        !labelled_scenes_read(job, &inputs->scenes, SVM_MAX_CLASSES, &self.scenes, err) ||
        !svm_inputs_recipe(&self.arguments->svm, self.scenes.training_classes.count, &self.recipe, err) ||
        !usable_bands_find(&surveying, &self.scenes, false, &self.survey, err))
        return false;
    const struct holdout *holdouts = holdout_draw(job, inputs, &rule, &self.scenes, err);
    if (!holdouts || !train(&self, &training, holdouts, err) || !save_model(job, &self, err))
        return false;
    job_log(job, "Trained on %lld pixels, of which %d are support vectors.",
            (long long)holdouts->training_pixels, self.runs->model.svm.count);
    bool evaluated = evaluation_run(
        job, &mapping,
        &(struct evaluation){&self.scenes, &rule, holdouts, (int)inputs->repeats, classify, describe, &self},
        err);
    job_time_rest(job, PHASE_COMPUTE);
    return evaluated;
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    HOLDOUT_INPUTS,
    SVM_INPUTS(AT(svm), "100", "1"),
    {"standardize", "Gives each band a mean of 0 and a deviation of 1 over the training pixels.",
     INPUT_BOOLEAN, AT(standardize), .fallback = "true"},
};

static const struct output outputs[] = {
    {"model", "The trained SVM, for svm-classify.", .media = MEDIA_SAFETENSORS},
    EVALUATION_OUTPUTS,
};

const struct process svm_train_process = {
    .id = "svm-train",
    .title = "Train an SVM on pixels",
    .help =
        "Trains a support vector machine on the spectra, or reduced features, of an image's labelled pixels, "
        "classifies the whole image, and measures the accuracy on any labels that are held out.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
