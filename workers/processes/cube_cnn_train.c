/* The cube-cnn-train process. */
#include "base/json.h"
#include "workers/methods/cnn_classify.h"
#include "workers/methods/cnn_train.h"
#include "workers/processes/common/cnn_file.h"
#include "workers/processes/common/evaluation.h"
#include "workers/processes/common/usable_bands.h"

enum { USUAL_STEPS = 3000, FEWEST_EPOCHS = 2, MOST_STEPS = 10000000, MOST_WEIGHTS_AT_ONCE = 200000000 };

struct arguments {
    struct holdout_inputs holdout;
    int preset, context, activation, optimizer, schedule;
    int64_t filters, kernel_length, hidden, batch, steps, epochs, sample_memory;
    double learning_rate, weight_decay, label_smoothing;
    bool smoothing, augment;
};

struct trainer {
    struct job *job;
    const struct arguments *arguments;
    struct labelled_scenes scenes;
    struct band_survey survey;
    struct cnn_training training;
};

static bool choose_recipe(struct trainer *self, int64_t training_pixels, struct error *err) {
    const struct arguments *given = self->arguments;
    int bands = self->survey.bands;
    struct cnn_shape shape = {bands,
                              (int)given->filters,
                              given->kernel_length ? (int)given->kernel_length
                                                   : cnn_default_kernel_length(bands),
                              (int)given->hidden,
                              self->scenes.training_classes.count,
                              given->activation};
    if (shape.kernel_length > bands)
        return FAIL(err, ERROR_INPUT, "kernel_length",
                    "`kernel_length` is %d, but the image has only %d usable bands.", shape.kernel_length,
                    bands);
    if (!cnn_shape_is_possible(&shape))
        return FAIL(err, ERROR_TOO_LARGE, "hidden",
                    "That network has over %d million weights. Lower `hidden` or `filters`.",
                    CNN_MAX_WEIGHTS / 1000000);
    int64_t networks = given->holdout.repeats * (given->context == CNN_CONTEXT_AUTO ? 2 * FOLDS : 1);
    if (networks * cnn_layout_of(&shape).size > MOST_WEIGHTS_AT_ONCE)
        return FAIL(err, ERROR_TOO_LARGE, "repeats",
                    "The %lld networks that train together have over %d million weights. Lower `repeats` or "
                    "`hidden`, or name a `context`.",
                    (long long)networks, MOST_WEIGHTS_AT_ONCE / 1000000);
    int64_t epoch = LESSER(DIVIDE_UP(training_pixels, given->batch), MOST_STEPS);
    int64_t steps = given->epochs  ? given->epochs * epoch
                    : given->steps ? given->steps
                                   : CLAMP(FEWEST_EPOCHS * epoch, USUAL_STEPS, MOST_STEPS);
    steps = given->steps ? LESSER(steps, given->steps) : steps;
    if (steps > MOST_STEPS)
        return FAIL(err, ERROR_TOO_LARGE, "epochs",
                    "%lld epochs are %lld steps, over the limit of %d. Lower `epochs` or raise `batch`.",
                    (long long)given->epochs, (long long)steps, MOST_STEPS);
    self->training.recipe =
        (struct cnn_recipe){shape,
                            {given->optimizer, (float)given->weight_decay, (float)given->label_smoothing},
                            given->schedule,
                            given->learning_rate,
                            (int)given->batch,
                            (int)steps,
                            (int)epoch,
                            given->augment};
    json_put(job_report(self->job), "kernel_length", json_integer(shape.kernel_length));
    json_put(job_report(self->job), "steps", json_integer(steps));
    return true;
}

static bool train(struct trainer *self, struct task *task, const struct holdout *holdouts,
                  struct error *err) {
    const struct arguments *given = self->arguments;
    int repeats = (int)given->holdout.repeats;
    struct cnn_run *runs = SCOPE_NEW(task->scope, struct cnn_run, repeats, err);
    for (int repeat = 0; runs && repeat < repeats; repeat++)
        runs[repeat] = (struct cnn_run){holdouts[repeat].roles, .seed = holdouts[repeat].seed};
    self->training = (struct cnn_training){&self->scenes.cubes,
                                           &self->scenes.truth,
                                           &self->survey,
                                           .context = given->context,
                                           given->sample_memory * 1000000,
                                           runs,
                                           repeats};
    if (!runs || !choose_recipe(self, holdouts->training_pixels, err) ||
        !cnn_train(task, &self->training, err))
        return false;
    for (int i = 0; i < runs->curve_points; i++)
        json_push(job_report(self->job), "loss_curve",
                  json_pack("{si sf}", "step", runs->curve[i].step, "loss", runs->curve[i].loss));
    return true;
}

static struct cnn_model model_of(const struct trainer *self, int repeat) {
    const struct cnn_run *run = &self->training.runs[repeat];
    return (struct cnn_model){
        self->training.recipe.shape,           run->context, self->arguments->smoothing, self->survey,
        self->scenes.training_classes.numbers, run->weights};
}

static bool classify(void *trainer, int repeat, struct task *task, const struct cube *cube, map_taker *take,
                     void *context, struct error *err) {
    struct cnn_model model = model_of(trainer, repeat);
    return cnn_classify(task, NULL, &model, cube, take, context, err);
}

static void describe(void *trainer, int repeat, json_t *entry) {
    const struct cnn_training *training = &((const struct trainer *)trainer)->training;
    const struct cnn_run *run = &training->runs[repeat];
    json_put(entry, "context", json_string(cnn_contexts[run->context]));
    json_put(entry, "cross_validation",
             training->context != CNN_CONTEXT_AUTO
                 ? json_null()
                 : json_pack("{so so so}", "accuracy", json_figure(run->estimates[run->context]),
                             cnn_contexts[CONTEXT_3X3], json_figure(run->estimates[CONTEXT_3X3]),
                             cnn_contexts[CONTEXT_RINGS], json_figure(run->estimates[CONTEXT_RINGS])));
}

static bool save_model(const struct trainer *self, struct error *err) {
    double start = clock_seconds();
    struct cnn_file stored = {model_of(self, 0), self->scenes.training_classes, self->scenes.signature};
    const char *path = job_output_path(self->job, "model", MEDIA_SAFETENSORS, err);
    bool saved = path && cnn_file_write(path, &stored, err);
    job_time(self->job, PHASE_WRITE, clock_seconds() - start);
    return saved;
}

static bool run(struct job *job, const void *given, struct error *err) {
    struct trainer self = {job, .arguments = given};
    const struct holdout_inputs *inputs = &self.arguments->holdout;
    struct task *task = job_task(job);
    struct task surveying = task_part(task, 0, 0.05), training = task_part(task, 0.05, 0.9),
                mapping = task_part(task, 0.9, 1);
    struct split_rule rule;
    if (!holdout_rule(job, inputs, &rule, err) ||
        !labelled_scenes_read(job, &inputs->scenes, CNN_MAX_CLASSES, &self.scenes, err) ||
        !usable_bands_find(&surveying, &self.scenes, true, &self.survey, err))
        return false;
    const struct holdout *holdouts = holdout_draw(job, inputs, &rule, &self.scenes, err);
    if (!holdouts || !train(&self, &training, holdouts, err) || !save_model(&self, err))
        return false;
    job_log(job, "Trained on %lld pixels for %d steps, with %s context.",
            (long long)holdouts->training_pixels, self.training.recipe.steps,
            cnn_contexts[self.training.runs->context]);
    struct evaluation evaluation = {&self.scenes, &rule,    holdouts, (int)inputs->repeats,
                                    classify,     describe, &self};
    bool evaluated = evaluation_run(job, &mapping, &evaluation, err);
    job_time_rest(job, PHASE_COMPUTE);
    return evaluated;
}

static const char *const presets[] = {"default", "paper", NULL};
static const char *const optimizers[] = {[OPTIMIZER_ADAMW] = "adamw", [OPTIMIZER_SGD] = "sgd", NULL};
static const char *const schedules[] = {
    [SCHEDULE_COSINE] = "cosine", [SCHEDULE_PLATEAU] = "plateau", [SCHEDULE_CONSTANT] = "constant", NULL};

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    HOLDOUT_INPUTS,
    {"preset", "`paper` sets the defaults to the network and training of Leng et al. (2016).", INPUT_CHOICE,
     AT(preset), .choices = presets, .fallback = "\"default\"",
     .presets =
         "{\"paper\": {\"context\": \"3x3\", \"smoothing\": false, \"augment\": false, \"activation\": "
         "\"tanh\", "
         "\"optimizer\": \"sgd\", \"schedule\": \"plateau\", \"epochs\": 300, \"label_smoothing\": 0}}"},
    {"context",
     "A pixel's nine spectra: `3x3` is it and its neighbours; `rings` are means over squares of up to 31 "
     "pixels; "
     "`auto` keeps whichever cross-validates better.",
     INPUT_CHOICE, AT(context), .choices = cnn_contexts, .fallback = "\"auto\""},
    {"smoothing", "Averages the class probabilities among similar neighbours.", INPUT_BOOLEAN, AT(smoothing),
     .fallback = "true"},
    {"filters", "Convolution filters.", INPUT_INTEGER, AT(filters), .minimum = 1, .maximum = CNN_MAX_FILTERS,
     .fallback = "20"},
    {"kernel_length", "Bands that a filter spans. Unset, 19, or fewer to fit the image.", INPUT_INTEGER,
     AT(kernel_length), .minimum = 1, .maximum = SPECTRA_MAX_BANDS},
    {"hidden", "Units of the hidden layer.", INPUT_INTEGER, AT(hidden), .minimum = 1,
     .maximum = CNN_MAX_HIDDEN, .fallback = "100"},
    {"activation", "Of the filters and the hidden layer.", INPUT_CHOICE, AT(activation),
     .choices = cnn_activations, .fallback = "\"relu\""},
    {"batch", "Samples in a step.", INPUT_INTEGER, AT(batch), .minimum = 1, .maximum = CNN_MAX_BATCH,
     .fallback = "100"},
    {"steps",
     "Steps to train for. With `epochs` too, the shorter holds. With neither, 3000 steps or two epochs, "
     "whichever is longer.",
     INPUT_INTEGER, AT(steps), .minimum = 1, .maximum = MOST_STEPS},
    {"epochs", "Passes over the training pixels.", INPUT_INTEGER, AT(epochs), .minimum = 1,
     .maximum = MOST_STEPS},
    {"optimizer", "`sgd` is plain mini-batch descent.", INPUT_CHOICE, AT(optimizer), .choices = optimizers,
     .fallback = "\"adamw\"", .presets = "{\"sgd\": {\"learning_rate\": 0.04, \"weight_decay\": 0}}"},
    {"learning_rate", "The rate at the first step.", INPUT_NUMBER, AT(learning_rate), .minimum = 1e-9,
     .maximum = 100, .fallback = "0.003"},
    {"schedule",
     "`cosine` lowers the rate to 0; `plateau` takes a tenth off after each epoch that does not lower the "
     "loss.",
     INPUT_CHOICE, AT(schedule), .choices = schedules, .fallback = "\"cosine\""},
    {"weight_decay", "Each step shrinks the weights by this times the rate.", INPUT_NUMBER, AT(weight_decay),
     .minimum = 0, .maximum = 10, .fallback = "0.05"},
    {"label_smoothing", "The share of each target that is spread over all classes.", INPUT_NUMBER,
     AT(label_smoothing), .minimum = 0, .maximum = 0.9, .fallback = "0.1"},
    {"augment",
     "Turns and mirrors 3x3 samples at random. With up to 20,000 training pixels, also centres rings on "
     "neighbours that have no training label.",
     INPUT_BOOLEAN, AT(augment), .fallback = "true"},
    {"sample_memory",
     "Megabytes for samples. More samples than fit are gathered and trained on in up to 32 turns.",
     INPUT_INTEGER, AT(sample_memory), .minimum = 1, .maximum = 1000000, .fallback = "1000"},
};

static const struct output outputs[] = {
    {"model", "The trained network, for cube-cnn-classify.", .media = MEDIA_SAFETENSORS},
    EVALUATION_OUTPUTS,
};

const struct process cube_cnn_train_process = {
    .id = "cube-cnn-train",
    .title = "Train a Cube CNN",
    .help = "Trains a spectral-spatial network on an image's labelled pixels, classifies the whole image, "
            "and measures "
            "the accuracy on any labels that are held out.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
