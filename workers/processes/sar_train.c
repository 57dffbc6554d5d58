/* The sar-train process. */
#include "workers/methods/sar_train.h"

#include "base/json.h"
#include "workers/processes/common/chip_classes.h"
#include "workers/processes/common/recognition.h"
#include "workers/processes/common/svm_inputs.h"

enum { USUAL_COMPONENTS = 80, MOST_PASSES = 100 };

struct arguments {
    struct file chips, test_chips;
    int features, normalization;
    int64_t components, lda_scores, iterations, crop, shift, seed;
    double power, despeckle, unknown_beyond;
    bool center;
    struct svm_inputs svm;
};

struct trainer {
    struct job *job;
    const struct arguments *given;
    struct chip_set chips, test_chips;
    struct chip_classes classes;
    struct sar_recipe recipe;
    struct sar_training training;
};

/* The name of the input that sizes the basis. */
static const char *size_input(const struct trainer *self) {
    return self->given->features == SAR_LDA ? "lda_scores" : "components";
}

static bool choose_sizes(struct trainer *self, struct error *err) {
    const struct arguments *given = self->given;
    struct sar_recipe *recipe = &self->recipe;
    bool lda = given->features == SAR_LDA;
    int chips = self->chips.folder.count, classes = self->classes.legend.count;
    int wanted = (int)(lda ? given->lda_scores : given->components),
        samples = chips * chip_copies(&recipe->form);
    int most = LESSER(samples - 1, recipe->form.crop * recipe->form.crop);
    if (!lda && given->lda_scores)
        return FAIL(err, ERROR_INPUT, "lda_scores", "`lda_scores` is for `lda` features. Give `components`.");
    if (wanted > most)
        return FAIL(err, ERROR_INPUT, size_input(self),
                    "`%s` is %d, but %d samples of %d x %d pixels have at most %d.", size_input(self), wanted,
                    samples, recipe->form.crop, recipe->form.crop, most);
    /* With as many scores as chips, discriminants would separate any labels at all. */
    int usual = lda ? CLAMP((chips - classes) / 2, 1, USUAL_COMPONENTS) : USUAL_COMPONENTS;
    recipe->components = wanted ? wanted : LESSER(usual, most);
    recipe->discriminants = given->components ? LESSER((int)given->components, classes - 1) : classes - 1;
    if (lda && given->components > recipe->discriminants)
        job_warn(self->job, "%d classes have only %d discriminants, so that many are used, not %d.", classes,
                 classes - 1, (int)given->components);
    return true;
}

static bool choose_recipe(struct trainer *self, struct error *err) {
    const struct arguments *given = self->given;
    if (given->features == SAR_NMF && given->normalization == CHIP_STANDARD)
        return FAIL(err, ERROR_INPUT, "normalization",
                    "`standard` normalization makes negative values, which NMF cannot take. Use `unit`.");
    if (given->features != SAR_NMF && given->iterations > MOST_PASSES)
        return FAIL(err, ERROR_INPUT, "iterations", "`iterations` is at most %d for `pca` and `lda`.",
                    MOST_PASSES);
    self->recipe = (struct sar_recipe){{(int)given->crop, (int)given->shift, given->normalization},
                                       {given->center, given->power, given->despeckle},
                                       given->features,
                                       .iterations = (int)given->iterations,
                                       given->seed};
    return choose_sizes(self, err) &&
           svm_inputs_recipe(&given->svm, self->classes.legend.count, &self->recipe.svm, err);
}

static bool list_test_chips(struct trainer *self, struct error *err) {
    const struct file *source = &self->given->test_chips;
    const struct folder *folder = &self->test_chips.folder;
    if (!source->path)
        return true;
    if (!chip_set_list(self->job, source, &self->test_chips, err))
        return false;
    for (int i = 0; i < folder->count; i++)
        if (chip_class_of(&self->classes.legend, folder->names[i]) >= 0)
            return true;
    return FAIL(
        err, ERROR_INPUT, source->field,
        "No chip of %s lies in a folder that is named for a training class, such as %s. For chips of no "
        "known class, use sar-recognize.",
        source->address, self->classes.legend.names[0]);
}

/* The test chips too, so that a bad one fails the job before it trains. */
static bool read_chips(struct trainer *self, struct task *task, struct error *err) {
    const struct sar_recipe *recipe = &self->recipe;
    struct task first = task_step(task, 0, 2), second = task_step(task, 1, 2);
    struct chip_reading reading = {recipe->form, recipe->cut, recipe->features == SAR_NMF, .strict = true};
    struct sar_model outline = {recipe->form, recipe->cut, .features = recipe->features};
    return chip_set_read(self->job, &first, &reading, &self->chips, err) &&
           (!self->test_chips.source ||
            recognition_read(self->job, &second, &outline, true, &self->test_chips, err));
}

static void report_training(const struct trainer *self) {
    const struct sar_training *training = &self->training;
    json_t *report = job_report(self->job);
    int components = training->model.basis.components;
    json_put(report, "training_chips", json_integer(training->windows.count));
    json_put(report, "training_samples", json_integer(training->svm.samples.count));
    json_put(report, "basis_chips", json_integer(training->basis_chips));
    json_put(report, "skipped_files",
             json_integer(self->chips.folder.clutter + self->test_chips.folder.clutter));
    json_put(report, size_input(self), json_integer(components));
    json_put(report, "components", json_integer(training->svm.samples.features));
    svm_report(report, &training->svm);
    if (components < self->recipe.components)
        job_warn(self->job, "The chips have only %d components, so that many are used, not %d.", components,
                 self->recipe.components);
    job_log(self->job, "Trained on %d chips of %d classes.", training->windows.count, training->classes);
}

static bool run(struct job *job, const void *given, struct error *err) {
    struct trainer self = {job, .given = given};
    struct task *task = job_task(job);
    struct task reading = task_part(task, 0, 0.4), training = task_part(task, 0.4, 0.95),
                testing = task_part(task, 0.95, 1);
    if (!chip_set_list(job, &self.given->chips, &self.chips, err) ||
        !chip_classes_find(task->scope, &self.chips, &self.classes, err) || !choose_recipe(&self, err) ||
        !list_test_chips(&self, err) || !read_chips(&self, &reading, err))
        return false;
    self.training =
        (struct sar_training){self.chips.windows, self.classes.labels, .classes = self.classes.legend.count};
    if (!sar_train(&training, &self.recipe, &self.training, err))
        return false;
    report_training(&self);
    double start = clock_seconds();
    struct sar_file stored = {self.training.model, self.classes.legend, self.classes.counts,
                              self.given->unknown_beyond};
    const char *path = job_output_path(job, "model", MEDIA_SAFETENSORS, err);
    if (!path || !sar_file_write(path, &stored, err))
        return false;
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    bool tested = recognition_run(job, &testing, &stored, &self.test_chips, err);
    job_time_rest(job, PHASE_COMPUTE);
    return tested;
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"chips",
     "A folder or archive with a folder of chips for each class: JPEG, PNG, TIFF or MSTAR's Phoenix.",
     INPUT_FILE, AT(chips), .required = true},
    {"test_chips", "Chips in the same arrangement that only measure accuracy.", INPUT_FILE,
     .offset = AT(test_chips)},
    {"features", "Principal components, the linear discriminants of those, or non-negative factors.",
     INPUT_CHOICE, AT(features), .choices = sar_feature_names, .fallback = "\"pca\"",
     .presets = "{\"lda\": {\"c\": 1}, \"nmf\": {\"iterations\": 20}}"},
    {"components",
     "Features for the SVM. Unset, 80 or as many as the chips have; for `lda`, one fewer than the classes.",
     INPUT_INTEGER, AT(components), .minimum = 1, .maximum = BASIS_MAX_COMPONENTS},
    {"lda_scores", "The principal components that `lda` starts from. Unset, 80, or fewer for few chips.",
     INPUT_INTEGER, AT(lda_scores), .minimum = 1, .maximum = BASIS_MAX_COMPONENTS},
    {"iterations", "Passes of the eigensolver for `pca` and `lda`, or iterations of `nmf`.", INPUT_INTEGER,
     AT(iterations), .minimum = 1, .maximum = 100000, .fallback = "1"},
    {"crop", "The side of the square that is cut from each chip, in pixels.", INPUT_INTEGER, AT(crop),
     .minimum = SAR_MIN_CROP, .maximum = SAR_MAX_CROP, .fallback = "64"},
    {"center", "Cuts the square around the bright return, not around the middle of the chip.", INPUT_BOOLEAN,
     AT(center), .fallback = "true"},
    {"power", "Magnitudes are raised to this, which tames the strongest scatterers.", INPUT_NUMBER, AT(power),
     .minimum = 0.05, .maximum = 1, .fallback = "0.5"},
    {"despeckle", "The deviation of a Gaussian filter that follows the power, in pixels. 0 for none.",
     INPUT_NUMBER, AT(despeckle), .minimum = 0, .maximum = CHIP_MAX_DESPECKLE, .fallback = "1.4"},
    {"normalization", "`unit` gives each crop a length of 1; `standard` first takes its mean off.",
     INPUT_CHOICE, AT(normalization), .choices = sar_normalisations, .fallback = "\"unit\""},
    {"shift", "Also trains on four crops moved by this many pixels, up, down, left and right. 0 for none.",
     INPUT_INTEGER, AT(shift), .minimum = 0, .maximum = SAR_MAX_SHIFT, .fallback = "2"},
    SVM_INPUTS(AT(svm), "10", "2"),
    {"unknown_beyond",
     "A chip is `unknown` if it is further from every training chip than this many times the "
     "distance within which 99% of those have a neighbour.",
     INPUT_NUMBER, AT(unknown_beyond), .minimum = 0.01, .maximum = 1e9, .fallback = "1.3"},
    {"seed", "Seeds the folds, and the start of `nmf`.", INPUT_INTEGER, AT(seed), .minimum = 0,
     .maximum = 4294967295.0, .fallback = "0"},
};

static const struct output outputs[] = {
    {"model", "The preprocessing, the features and the SVM, for sar-recognize.", .media = MEDIA_SAFETENSORS},
    {"predictions", "For `test_chips`, as sar-recognize gives them.", .media = MEDIA_CSV},
};

const struct process sar_train_process = {
    .id = "sar-train",
    .title = "Train a SAR target recogniser",
    .help = "Learns PCA, LDA or NMF features from chips of SAR targets, and trains a support vector machine "
            "on them.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
