#include "workers/processes/common/classification.h"

#include "base/json.h"
#include "workers/processes/common/absent_bands.h"
#include "workers/processes/common/accuracy_report.h"
#include "workers/processes/common/class_map.h"
#include "workers/processes/common/range_watch.h"
#include "workers/processes/common/raster_cube.h"
#include "workers/processes/common/signature.h"

struct tally {
    struct class_map *map;
    int64_t width;
    int64_t *pixels; /* by class number */
    int numbers;     /* the greatest, plus one */
};

static bool take_rows(void *context, const struct map_rows *rows, struct error *err) {
    const struct tally *tally = context;
    int64_t count = rows->rows * tally->width, *pixels = tally->pixels;
#pragma omp parallel for reduction(+ : pixels[:tally->numbers]) if (count > PARALLEL_LABELS)
    for (int64_t i = 0; i < count; i++)
        pixels[rows->numbers[i]]++;
    return class_map_write(tally->map, rows, err);
}

static bool sum_tallies(const struct team *team, int64_t *pixels, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    double *sums = SCOPE_NEW(&scope, double, count, err);
    for (int number = 0; sums && number < count; number++)
        sums[number] = (double)pixels[number];
    if (!sums || !team_sum(team, sums, count, err))
        return false;
    for (int number = 0; number < count; number++)
        pixels[number] = (int64_t)sums[number];
    return true;
}

static bool check_image(struct job *job, const struct classification *classification,
                        const struct raster *image, struct error *err) {
    if (!signature_check(classification->signature, "the model's training image", image, err))
        return false;
    if (image->warning)
        job_warn(job, "%s", image->warning);
    return true;
}

static bool wanted_path(struct job *job, const char *name, enum media media, const char **path,
                        struct error *err) {
    return !job_wants_output(job, name) || (*path = job_output_path(job, name, media, err));
}

static void report_classes(json_t *report, const struct legend *legend, const int64_t *pixels) {
    for (int c = 0; c < legend->count; c++) {
        int number = legend->numbers[c];
        json_push(report, "classes", json_integer(number));
        json_push(report, "per_class",
                  json_pack("{si so so sI}", "class", number, "name", json_text(legend->names[c]), "colour",
                            accuracy_report_colour(number), "pixels", (json_int_t)pixels[number]));
    }
    json_put(report, "nodata_pixels", json_integer(pixels[0]));
}

bool classification_run(struct job *job, const struct file *file, const struct classification *classification,
                        struct error *err) {
    struct task *task = job_task(job);
    struct class_map_paths paths = {0};
    const struct raster_cube *image = raster_cube_open(job, task->scope, file, err);
    const struct cube *cube = image ? &image->cube : NULL;
    if (!image || !check_image(job, classification, image->raster, err) ||
        !absent_bands_drop(job, image->raster, classification->survey, true, &cube, err) ||
        !wanted_path(job, "classes", MEDIA_GEOTIFF, &paths.classes, err) ||
        !wanted_path(job, "confidence", MEDIA_GEOTIFF, &paths.confidence, err) ||
        !wanted_path(job, "preview", MEDIA_PNG, &paths.preview, err))
        return false;
    int numbers = classification->legend->numbers[classification->legend->count - 1] + 1;
    struct tally tally = {
        class_map_open(job, task->scope, image->raster, classification->legend, &paths, err),
        image->cube.width, SCOPE_NEW(task->scope, int64_t, numbers, err), numbers};
    struct range_watch watch = {cube, .survey = classification->survey};
    struct cube watched = range_watch_cube(&watch);
    if (!tally.map || !tally.pixels ||
        !classification->classify(task, job_team(job), classification->model, &watched, take_rows, &tally,
                                  err) ||
        !sum_tallies(job_team(job), tally.pixels, numbers, err))
        return false;
    if (tally.pixels[0] == tally.width * image->cube.height)
        return FAIL(err, ERROR_INPUT, "image",
                    "%s has no pixel to classify: each is no-data in at least one band that the model uses.",
                    file->address);
    if (!raster_cube_pool_fill(job, image->raster, err) || !range_watch_report(&watch, job, err))
        return false;
    report_classes(job_report(job), classification->legend, tally.pixels);
    bool finished = class_map_finish(tally.map, err);
    job_time_rest(job, PHASE_COMPUTE);
    return finished;
}
