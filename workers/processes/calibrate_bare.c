/* Plans the calibration of a raster that has no MTL: by gains and offsets, or by dark and white frames. */
#include "base/json.h"
#include "workers/processes/calibrate.h"
#include "workers/processes/common/absent_bands.h"
#include "workers/processes/common/raster_cube.h"

#include <stdlib.h>
#include <strings.h>

/* The share of the job's progress that goes to averaging one frame. */
static const double AVERAGING_SHARE = 0.1;

static bool check_request(const struct plan *plan, struct error *err) {
    static const char *const linear[] = {"gain", "offset", NULL};
    const struct calibrate_arguments *arguments = plan->arguments;
    if (!plan->wanted[LANDSAT_REFLECTIVE])
        return FAIL(err, ERROR_INPUT, "outputs",
                    "A bare raster's result is the output `image`. Ask for that.");
    if (arguments->quantity == QUANTITY_DOS1)
        return FAIL(err, ERROR_INPUT, "quantity",
                    "\"dos1\" needs a Landsat scene. Give its MTL file or its folder as `scene`.");
    if (!arguments->dark.path && !arguments->white.path)
        return arguments->gain.count ||
               FAIL(
                   err, ERROR_INPUT, "gain",
                   "%s is a bare raster, so it needs `gain` (and any `offset`), or `dark` and `white`. For a "
                   "Landsat scene, give its MTL file or its folder as `scene`.",
                   arguments->scene.address);
    if (!arguments->dark.path || !arguments->white.path)
        return FAIL(err, ERROR_INPUT, arguments->dark.path ? "white" : "dark",
                    "Give both `dark` and `white`.");
    if (arguments->quantity == QUANTITY_RADIANCE)
        return FAIL(err, ERROR_INPUT, "quantity",
                    "Dark and white frames give reflectance, not radiance. Leave out `quantity`.");
    return calibrate_forbid(plan, linear, "`dark` and `white` already set the scale", err);
}

/* From 0, by its number from 1 or by its name; or -1. */
static int find_band(const struct raster *raster, const char *name) {
    char *end = NULL;
    long number = strtol(name, &end, 10);
    if (!*end && number >= 1 && number <= raster->bands)
        return (int)number - 1;
    for (int band = 0; band < raster->bands; band++)
        if (raster->info[band].name && strcasecmp(raster->info[band].name, name) == 0)
            return band;
    return -1;
}

/* Makes a part of the chosen bands, with only their `source` set. */
static bool choose_bands(struct plan *plan, struct raster *raster, struct error *err) {
    struct scope *scope = job_task(plan->job)->scope;
    const struct list *names = &plan->arguments->bands;
    bool *named = SCOPE_NEW(scope, bool, raster->bands, err);
    struct band_calibration *bands = SCOPE_NEW(scope, struct band_calibration, raster->bands, err);
    struct band_info *info = SCOPE_NEW(scope, struct band_info, raster->bands, err);
    if (!named || !bands || !info)
        return false;
    for (int i = 0; i < names->count; i++) {
        const char *name = ((const char *const *)names->items)[i];
        int band = find_band(raster, name);
        if (band < 0)
            return FAIL(err, ERROR_INPUT, "bands",
                        "%s has no band \"%.40s\". Give numbers from 1 to %d, or the file's own band names.",
                        raster->file.address, name, raster->bands);
        named[band] = true;
    }
    int count = 0;
    for (int band = 0; band < raster->bands; band++) {
        if (names->count && !named[band])
            continue;
        bands[count].source = band;
        info[count] = raster->info[band];
        if (!info[count].name && !(info[count].name = scope_printf(scope, err, "band %d", band + 1)))
            return false;
        count++;
    }
    plan->parts[plan->count++] = (struct part){raster, LANDSAT_REFLECTIVE, .info = info,
                                               .calibration.scene = calibrate_source(raster, bands, count)};
    return true;
}

/* Sets a band to give the values that its file means. */
static void decode(struct band_calibration *band, const struct raster *raster, int source, double fill) {
    const struct band_coding *coding = &raster->coding[source];
    *band = (struct band_calibration){source, coding->scale, coding->offset, coding->nodata, .fill = fill};
}

static bool check_count(const struct list *list, const char *name, const struct raster *raster,
                        struct error *err) {
    return list->count <= 1 || list->count == raster->bands ||
           FAIL(err, ERROR_INPUT, name,
                "`%s` has %d values, but %s has %d band%s. Give one value, or one for each band.", name,
                list->count, raster->file.address, raster->bands, raster->bands == 1 ? "" : "s");
}

static double for_band(const struct list *list, int band) {
    return list->count ? ((const double *)list->items)[list->count == 1 ? 0 : band] : 0;
}

static bool use_gains(const struct plan *plan, struct part *part, struct error *err) {
    const struct calibrate_arguments *arguments = plan->arguments;
    if (!check_count(&arguments->gain, "gain", part->raster, err) ||
        !check_count(&arguments->offset, "offset", part->raster, err))
        return false;
    bool overrides = false;
    for (int i = 0; i < part->calibration.scene.band_count; i++) {
        struct band_calibration *band = &part->calibration.scene.bands[i];
        overrides |= band->gain != 1 || band->offset != 0;
        band->gain = for_band(&arguments->gain, band->source);
        band->offset = for_band(&arguments->offset, band->source);
    }
    if (overrides)
        job_warn(plan->job, "%s states a scale or an offset of its own. `gain` and `offset` replace them.",
                 part->raster->file.address);
    /* Reflectance is the default, so it says nothing of what the user's gains give. */
    part->quantity = arguments->quantity == QUANTITY_RADIANCE ? "radiance" : "calibrated values";
    return true;
}

static bool use_frame(struct plan *plan, const struct part *part, const struct file *file,
                      struct calibration_reference *reference, struct error *err) {
    struct task *task = job_task(plan->job);
    const struct raster *scene = part->raster;
    struct raster *raster = calibrate_open(plan, file, err);
    if (!raster)
        return false;
    if (raster->width != scene->width || raster->bands != scene->bands)
        return FAIL(
            err, ERROR_INPUT, file->field,
            "%s is %lld wide with %d bands, but the scene is %lld wide with %d. Use a frame taken with "
            "the same camera settings.",
            file->address, (long long)raster->width, raster->bands, (long long)scene->width, scene->bands);
    int count = part->calibration.scene.band_count;
    struct band_calibration *bands = SCOPE_NEW(task->scope, struct band_calibration, count, err);
    struct calibration_source *source = SCOPE_NEW(task->scope, struct calibration_source, 1, err);
    if (!bands || !source)
        return false;
    for (int i = 0; i < count; i++)
        decode(&bands[i], raster, part->calibration.scene.bands[i].source, NAN);
    *source = calibrate_source(raster, bands, count);
    bool averaged = plan->arguments->average_lines || raster->height != scene->height;
    (void)json_object_set_new(
        job_report(plan->job), file->field,
        json_pack("{sI sb}", "lines", (json_int_t)raster->height, "averaged", averaged));
    if (!averaged) {
        reference->frame = source;
        return true;
    }
    plan->pass.stage = "averaging a reference frame";
    plan->pass.begin = plan->pass.end;
    plan->pass.end += AVERAGING_SHARE;
    reference->line = calibration_mean_line(task, source, &plan->pass, err);
    return reference->line != NULL;
}

static void warn_of_dead_elements(const struct plan *plan, const struct calibration *calibration) {
    int64_t count = calibration->scene.band_count * calibration->scene.shape.width, dead = 0;
    for (int64_t i = 0; calibration->dark.line && calibration->white.line && i < count; i++)
        dead += !(calibration->white.line[i] > calibration->dark.line[i]);
    if (dead)
        job_warn(plan->job,
                 "`white` is no brighter than `dark` at %lld of %lld detector elements, which give no-data.",
                 (long long)dead, (long long)count);
}

static bool use_frames(struct plan *plan, struct part *part, struct error *err) {
    part->quantity = "reflectance";
    if (!use_frame(plan, part, &plan->arguments->dark, &part->calibration.dark, err) ||
        !use_frame(plan, part, &plan->arguments->white, &part->calibration.white, err))
        return false;
    warn_of_dead_elements(plan, &part->calibration);
    return true;
}

static void report(const struct plan *plan, const struct part *part) {
    json_t *bands = json_array();
    for (int i = 0; i < part->calibration.scene.band_count; i++) {
        const struct band_calibration *band = &part->calibration.scene.bands[i];
        (void)json_array_append_new(
            bands, json_pack("{so so ss so so so}", "band", json_sprintf("%d", band->source + 1), "name",
                             json_text(part->info[i].name), "output", "image", "wavelength",
                             json_figure(part->info[i].wavelength), "gain", json_figure(band->gain), "offset",
                             json_figure(band->offset)));
    }
    (void)json_object_update_new(job_report(plan->job),
                                 json_pack("{ss ss so}", "quantity", part->quantity, "source",
                                           plan->arguments->white.path ? "reference frames" : "request",
                                           "bands", bands));
}

/* They keep their places and their flags, so that the result's bands still match a model's or a frame's. */
static bool report_absent_bands(struct job *job, struct raster *raster, struct error *err) {
    SCOPED struct scope local = {0};
    const struct raster_cube *image = raster_cube_of(job, &local, raster, err);
    bool *absent = image ? absent_bands_find(job, &local, raster, &image->cube, NULL, 0, err) : NULL;
    if (!absent)
        return false;
    json_put(job_report(job), "bad_bands", json_array());
    json_put(job_report(job), "empty_bands", json_array());
    for (int band = 0; band < raster->bands; band++)
        if (absent[band])
            json_push(job_report(job), raster->info[band].bad ? "bad_bands" : "empty_bands",
                      json_integer(band + 1));
    return true;
}

bool calibrate_plan_bare(struct plan *plan, struct error *err) {
    const struct calibrate_arguments *arguments = plan->arguments;
    struct raster *raster = calibrate_open(plan, &arguments->scene, err);
    if (!raster || !check_request(plan, err) || !choose_bands(plan, raster, err))
        return false;
    struct part *part = plan->parts;
    for (int i = 0; i < part->calibration.scene.band_count; i++) {
        struct band_calibration *band = &part->calibration.scene.bands[i];
        decode(band, raster, band->source, job_has_input(plan->job, "nodata") ? arguments->nodata : NAN);
    }
    if (arguments->white.path ? !use_frames(plan, part, err) : !use_gains(plan, part, err))
        return false;
    report(plan, part);
    return report_absent_bands(plan->job, raster, err);
}
