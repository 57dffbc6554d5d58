/* The svm-classify process. */
#include "workers/processes/common/classification.h"
#include "workers/processes/common/svm_file.h"

struct arguments {
    struct file image, model;
};

static bool classify(struct task *task, const struct team *team, const void *model, const struct cube *cube,
                     map_taker *take, void *context, struct error *err) {
    (void)team;
    return pixel_svm_classify(task, model, cube, take, context, err);
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct pixel_svm_file stored;
    if (!pixel_svm_file_read(job_task(job)->scope, &arguments->model, &stored, err))
        return false;
    struct classification classification = {&stored.legend, stored.signature, &stored.model.survey, classify,
                                            &stored.model};
    return classification_run(job, &arguments->image, &classification, err);
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"image", "The image to classify, of the same bands as the model was trained on.", INPUT_FILE, AT(image),
     .required = true},
    {"model", "A model from svm-train.", INPUT_FILE, AT(model), .required = true},
};

static const struct output outputs[] = {CLASSIFICATION_OUTPUTS(
    "From 0 to 1, how clearly each pixel's class beats its closest rival. It is not a probability.")};

const struct process svm_classify_process = {
    .id = "svm-classify",
    .title = "Classify an image with an SVM",
    .help = "Gives every valid pixel the class of its spectrum, strip by strip, so the image may be larger "
            "than memory.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
