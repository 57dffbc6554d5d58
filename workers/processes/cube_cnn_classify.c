/* The cube-cnn-classify process. */
#include "base/json.h"
#include "workers/methods/cnn_classify.h"
#include "workers/processes/common/classification.h"
#include "workers/processes/common/cnn_file.h"

struct arguments {
    struct file image, model;
    bool smoothing;
};

static bool classify(struct task *task, const struct team *team, const void *model, const struct cube *cube,
                     map_taker *take, void *context, struct error *err) {
    return cnn_classify(task, team, model, cube, take, context, err);
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct cnn_file stored;
    if (!cnn_file_read(job_task(job)->scope, &arguments->model, &stored, err))
        return false;
    if (job_has_input(job, "smoothing"))
        stored.model.smoothing = arguments->smoothing;
    json_put(job_report(job), "context", json_string(cnn_contexts[stored.model.context]));
    json_put(job_report(job), "smoothing", json_boolean(stored.model.smoothing));
    struct classification classification = {&stored.legend, stored.signature, &stored.model.survey, classify,
                                            &stored.model};
    return classification_run(job, &arguments->image, &classification, err);
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"image", "The image to classify, of the same bands as the model was trained on.", INPUT_FILE, AT(image),
     .required = true},
    {"model", "A model from cube-cnn-train.", INPUT_FILE, AT(model), .required = true},
    {"smoothing", "Whether to smooth the map. Unset, it follows the model.", INPUT_BOOLEAN,
     .offset = AT(smoothing)},
};

static const struct output outputs[] = {CLASSIFICATION_OUTPUTS("The probability of each pixel's class.")};

const struct process cube_cnn_classify_process = {
    .id = "cube-cnn-classify",
    .title = "Classify an image with a Cube CNN",
    .help = "Gives every valid pixel of an image its class. The image streams through, so it may be larger "
            "than memory.",
    .workload = WORKLOAD_NETWORK,
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
