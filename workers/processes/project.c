/* The project process. */
#include "base/json.h"
#include "workers/process.h"
#include "workers/processes/common/absent_bands.h"
#include "workers/processes/common/range_watch.h"
#include "workers/processes/common/reduced_image.h"
#include "workers/processes/common/signature.h"

struct arguments {
    struct file image, model, mask;
    bool compress;
};

/* A constant band counts for nothing, so no value of it is far. */
static bool survey_of(struct scope *scope, const struct reduction *model, struct band_survey *survey,
                      struct error *err) {
    float *means = SCOPE_NEW(scope, float, 2 * (size_t)model->bands, err);
    if (!means)
        return false;
    float *deviations = means + model->bands;
    for (int band = 0; band < model->bands; band++) {
        means[band] = (float)model->means[band];
        deviations[band] = model->scales[band] == 0 ? INFINITY : (float)model->deviations[band];
    }
    *survey = (struct band_survey){model->bands, model->sources, means, .deviations = deviations};
    return true;
}

/* A polynomial kernel on values as they are keeps their origin, and so stores no means. */
static bool is_centred(const struct reduction *model) {
    bool centred = model->method != REDUCTION_KPCA || model->kernel.degree <= 1;
    for (int band = 0; band < model->bands; band++)
        centred |= model->means[band] != 0;
    return centred;
}

static enum workload workload_of(const struct reduction *model) {
    return model->weights                    ? WORKLOAD_STREAM
           : model->method == REDUCTION_KPCA ? WORKLOAD_KERNEL
                                             : WORKLOAD_PATHS;
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct task *task = job_task(job);
    struct reduction_file stored;
    struct masked_image image;
    struct band_survey survey;
    int64_t valid;
    if (!reduction_file_read(task->scope, &arguments->model, &stored, err) ||
        !job_rebalance(job, workload_of(&stored.model), err) ||
        !masked_image_open(job, &arguments->image, &arguments->mask, false, &image, err) ||
        !signature_check(stored.signature, "the model's training image", image.raster, err) ||
        !survey_of(task->scope, &stored.model, &survey, err) ||
        !absent_bands_drop(job, image.raster, &survey, is_centred(&stored.model), &image.cube, err))
        return false;
    struct range_watch watch = {image.cube, .survey = &survey};
    struct cube watched = range_watch_cube(&watch);
    /* The watch cannot tell which pixels a mask leaves out. */
    if (!image.mask)
        image.cube = &watched;
    if (!reduced_image_write(job, task, &image, &stored, NULL, arguments->compress, &valid, err))
        return false;
    if (valid == 0)
        return FAIL(err, ERROR_INPUT, "image",
                    "%s has no valid pixel: each is no-data in at least one band that the model uses%s.",
                    arguments->image.address, image.mask ? ", or is left out by the mask" : "");
    if (!raster_cube_pool_fill(job, image.raster, err) || !range_watch_report(&watch, job, err))
        return false;
    json_t *report = job_report(job);
    json_put(report, "method", json_string(reduction_names[stored.model.method]));
    json_put(report, "components", json_integer(stored.model.components));
    json_put(report, "pixels", json_integer(valid));
    json_put(report, "nodata_pixels", json_integer(image.raster->width * image.raster->height - valid));
    json_put(report, "model_hash", json_string(stored.hash));
    job_time_rest(job, PHASE_COMPUTE);
    return true;
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"image", "The image to reduce, of the same bands as the model was fitted to.", INPUT_FILE, AT(image),
     .required = true},
    {"model", "A model from pca, mnf, kpca or isomap.", INPUT_FILE, AT(model), .required = true},
    {"mask", MASK_HELP, INPUT_FILE, .offset = AT(mask)},
    {"compress", "Compress the image with DEFLATE.", INPUT_BOOLEAN, AT(compress), .fallback = "false"},
};

static const struct output outputs[] = {REDUCED_IMAGE_OUTPUT, REDUCED_PREVIEW_OUTPUT};

const struct process project_process = {
    .id = "project",
    .title = "Reduce an image with a saved model",
    .help =
        "Gives another scene the same components as the scene that a model was fitted to. The image streams "
        "through, so it may be larger than memory.",
    .workload = WORKLOAD_STREAM,
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
