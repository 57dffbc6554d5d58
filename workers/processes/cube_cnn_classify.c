/* The cube-cnn-classify process. */
#include "base/json.h"
#include "workers/methods/cnn_classify.h"
#include "workers/process.h"
#include "workers/processes/common/class_map.h"
#include "workers/processes/common/cnn_file.h"
#include "workers/processes/common/raster_cube.h"
#include "workers/processes/common/signature.h"

struct arguments {
    struct file image, model;
    bool smoothing;
};

struct tally {
    struct class_map *map;
    int64_t width;
    int64_t *pixels; /* by class number */
};

static bool take_rows(void *context, const struct map_rows *rows, struct error *err) {
    const struct tally *tally = context;
    for (int64_t i = 0; i < rows->rows * tally->width; i++)
        tally->pixels[rows->numbers[i]]++;
    return class_map_write(tally->map, rows, err);
}

static bool check_image(struct job *job, const struct cnn_file *stored, const struct raster *image,
                        struct error *err) {
    if (!signature_check(stored->signature, "the model's training image", image, err))
        return false;
    if (image->warning)
        job_warn(job, "%s", image->warning);
    const struct band_survey *survey = &stored->model.survey;
    for (int band = 0; band < survey->bands; band++)
        if (image->info[survey->sources[band]].bad)
            return FAIL(err, ERROR_INPUT, "image",
                        "Band %d of %s is flagged bad, but the model uses it. Train on an image with the "
                        "same bad bands.",
                        survey->sources[band] + 1, image->file.address);
    return true;
}

static bool wanted_path(struct job *job, const char *name, enum media media, const char **path,
                        struct error *err) {
    return !job_wants_output(job, name) || (*path = job_output_path(job, name, media, err));
}

static void report(struct job *job, const struct cnn_file *stored, const int64_t *pixels) {
    json_t *report = job_report(job);
    for (int c = 0; c < stored->legend.count; c++) {
        int number = stored->legend.numbers[c];
        json_push(report, "classes", json_integer(number));
        json_push(report, "per_class",
                  json_pack("{si so sI}", "class", number, "name", json_text(stored->legend.names[c]),
                            "pixels", (json_int_t)pixels[number]));
    }
    json_put(report, "nodata_pixels", json_integer(pixels[0]));
    json_put(report, "context", json_string(cnn_contexts[stored->model.context]));
    json_put(report, "smoothing", json_boolean(stored->model.smoothing));
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct task *task = job_task(job);
    struct cnn_file stored;
    struct class_map_paths paths = {0};
    if (!cnn_file_read(task->scope, &arguments->model, &stored, err))
        return false;
    if (job_has_input(job, "smoothing"))
        stored.model.smoothing = arguments->smoothing;
    const struct raster_cube *image = raster_cube_open(job, task->scope, &arguments->image, err);
    if (!image || !check_image(job, &stored, image->raster, err) ||
        !wanted_path(job, "classes", MEDIA_GEOTIFF, &paths.classes, err) ||
        !wanted_path(job, "confidence", MEDIA_GEOTIFF, &paths.confidence, err) ||
        !wanted_path(job, "preview", MEDIA_PNG, &paths.preview, err))
        return false;
    struct tally tally = {class_map_open(job, task->scope, image->raster, &stored.legend, &paths, err),
                          image->cube.width, SCOPE_NEW(task->scope, int64_t, LABEL_MAX + 1, err)};
    if (!tally.map || !tally.pixels ||
        !cnn_classify(task, &stored.model, &image->cube, take_rows, &tally, err))
        return false;
    if (tally.pixels[0] == tally.width * image->cube.height)
        return FAIL(err, ERROR_INPUT, "image",
                    "%s has no pixel to classify: each is no-data in at least one band that the model uses.",
                    arguments->image.address);
    report(job, &stored, tally.pixels);
    bool finished = class_map_finish(tally.map, err);
    job_time_rest(job, PHASE_COMPUTE);
    return finished;
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"image", "The image to classify, of the same bands as the model was trained on.", INPUT_FILE, AT(image),
     .required = true},
    {"model", "A model from cube-cnn-train.", INPUT_FILE, AT(model), .required = true},
    {"smoothing", "Whether to smooth the map. Unset, it follows the model.", INPUT_BOOLEAN,
     .offset = AT(smoothing)},
};

static const struct output outputs[] = {
    {"classes", "The class of each pixel, with 0 for no-data.", .media = MEDIA_GEOTIFF},
    {"confidence", "The probability of each pixel's class.", .media = MEDIA_GEOTIFF},
    {"preview", "The class map as a picture.", .media = MEDIA_PNG},
};

const struct process cube_cnn_classify_process = {
    .id = "cube-cnn-classify",
    .title = "Classify an image with a Cube CNN",
    .help = "Gives every valid pixel of an image its class. The image streams through, so it may be larger "
            "than memory.",
    .inputs = inputs,
    .input_count = COUNT_OF(inputs),
    .outputs = outputs,
    .output_count = COUNT_OF(outputs),
    .arguments_size = sizeof(struct arguments),
    .run = run,
};
