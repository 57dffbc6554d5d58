/* Plans the calibration of a Landsat scene: which bands, with which coefficients. */
#include "base/json.h"
#include "workers/formats/landsat_coefficients.h"
#include "workers/processes/calibrate.h"

#include <stdio.h>

/* DOS1 takes the darkest object to reflect this much, and all else that it sends to be haze (Chavez 1996). */
static const double DARK_OBJECT_REFLECTANCE = 0.01;
/* The share of a DOS1 job's progress that goes to finding dark objects. */
static const double SURVEY_SHARE = 0.4;

static void append(char *list, size_t size, const struct landsat_band *band) {
    size_t used = strlen(list);
    (void)snprintf(list + used, size - used, "%s%s (%s)", used ? ", " : "", band->id, band->name);
}

static bool mark_named(const struct landsat_scene *scene, const char *name, bool *named, struct error *err) {
    char known[400] = "";
    bool found = false;
    for (int i = 0; i < scene->band_count; i++) {
        bool matches = landsat_band_is(scene->bands[i].band, name);
        named[i] |= matches;
        found |= matches;
        append(known, sizeof known, scene->bands[i].band);
    }
    return found || FAIL(err, ERROR_INPUT, "bands", "This scene has no band \"%.40s\". Its bands are %s.",
                         name, known);
}

/* A band that the user names must be there; of the rest, whatever is there will do. */
static bool choose_bands(const struct plan *plan, const struct landsat_scene *scene, bool *chosen,
                         struct error *err) {
    const struct list *names = &plan->arguments->bands;
    for (int i = 0; i < names->count; i++)
        if (!mark_named(scene, ((const char *const *)names->items)[i], chosen, err))
            return false;
    char absent[400] = "";
    const struct scene_band *first_absent = NULL;
    int count = 0;
    for (int i = 0; i < scene->band_count; i++) {
        const struct scene_band *band = &scene->bands[i];
        chosen[i] = (chosen[i] || !names->count) && plan->wanted[band->band->kind];
        if (chosen[i] && !band->file) {
            append(absent, sizeof absent, band->band);
            first_absent = first_absent ? first_absent : band;
            chosen[i] = false;
        }
        count += chosen[i];
    }
    if (first_absent && (names->count || !count))
        return FAIL(err, ERROR_INPUT, names->count ? "bands" : "scene",
                    "Band files are missing beside %s: %s. Put them there under the names that it gives, "
                    "such as %.100s.",
                    scene->mtl.file.address, absent, first_absent->file_name);
    if (first_absent)
        job_warn(plan->job, "Bands whose files are missing were left out: %s.", absent);
    return count > 0 || FAIL(err, ERROR_INPUT, "outputs",
                             "None of the %s bands belongs in the outputs asked for. Ask for other outputs.",
                             names->count ? "chosen" : "scene's");
}

static bool share_grid(const struct raster *one, const struct raster *other) {
    return one->width == other->width && one->height == other->height &&
           georeference_agrees(&one->georeference, &other->georeference, one->width, one->height);
}

static bool check_stacks(const struct plan *plan, const struct part *part, struct error *err) {
    const struct raster *raster = part->raster;
    if (raster->bands != 1)
        return FAIL(err, ERROR_INPUT, "scene",
                    "%s has %d bands, where a Landsat band file has one. Use the original file.",
                    raster->file.address, raster->bands);
    for (const struct part *other = plan->parts; other < part; other++)
        if (other->output == part->output && !share_grid(other->raster, raster))
            return FAIL(
                err, ERROR_INPUT, "scene",
                "%s (%lld x %lld) and %s (%lld x %lld) are on different grids. Crop them alike, or choose "
                "bands of one grid with `bands`.",
                other->raster->file.address, (long long)other->raster->width,
                (long long)other->raster->height, raster->file.address, (long long)raster->width,
                (long long)raster->height);
    return true;
}

static bool set_temperature(const struct landsat_scene *scene, const struct landsat_band *band,
                            struct band_calibration *calibration, json_t *entry, struct error *err) {
    struct thermal_constants constants;
    if (!landsat_thermal(scene, band, &constants, err))
        return false;
    calibration->k1 = (float)constants.k1;
    calibration->k2 = (float)constants.k2;
    (void)json_object_update_new(entry, json_pack("{sf sf ss}", "k1", constants.k1, "k2", constants.k2,
                                                  "thermal_source", constants.source));
    return true;
}

static bool subtract_haze(struct plan *plan, const struct part *part, double progress, json_t *entry,
                          struct error *err) {
    const struct calibration_source *source = &part->calibration.scene;
    double dark = 0;
    plan->pass.stage = "finding dark objects";
    plan->pass.begin = plan->pass.end;
    plan->pass.end = progress;
    if (!calibration_dark_number(job_task(plan->job), source, plan->arguments->dark_fraction, &plan->pass,
                                 &dark, err))
        return false;
    double haze = source->bands->gain * dark + source->bands->offset - DARK_OBJECT_REFLECTANCE;
    if (isnan(dark))
        job_warn(plan->job, "%s has no valid pixel, and so no dark object.", part->raster->file.address);
    else
        source->bands->offset -= haze;
    (void)json_object_update_new(
        entry, json_pack("{so so}", "dark_number", json_figure(dark), "haze", json_figure(haze)));
    return true;
}

/* Sets the part's quantity and coefficients, and adds to the band's entry in the report. */
static bool set_coefficients(struct plan *plan, const struct landsat_scene *scene,
                             const struct landsat_sun *sun, int index, struct part *part, json_t *entry,
                             struct error *err) {
    const struct landsat_band *band = scene->bands[index].band;
    struct band_calibration *calibration = part->calibration.scene.bands;
    enum quantity quantity = plan->arguments->quantity;
    bool kelvin = band->kind == LANDSAT_THERMAL && quantity != QUANTITY_RADIANCE;
    struct rescaling rescaling;
    double esun = NAN;
    if (kelvin || quantity == QUANTITY_RADIANCE
            ? !landsat_radiance(scene, band, &rescaling, err)
            : !landsat_reflectance(scene, band, sun, &rescaling, &esun, err))
        return false;
    /* 0 is fill in every Level-1 product, whether or not the file says so. */
    *calibration = (struct band_calibration){.gain = rescaling.gain,
                                             .offset = rescaling.offset,
                                             .nodata = part->raster->coding->nodata,
                                             .fill = 0};
    part->quantity = kelvin ? "temperature" : calibrate_quantities[quantity];
    if (kelvin ? !set_temperature(scene, band, calibration, entry, err)
               : quantity == QUANTITY_DOS1 &&
                     !subtract_haze(plan, part, SURVEY_SHARE * (index + 1) / scene->band_count, entry, err))
        return false;
    (void)json_object_update_new(entry, json_pack("{ss sf sf ss}", "quantity", part->quantity, "gain",
                                                  calibration->gain, "offset", calibration->offset, "source",
                                                  rescaling.source));
    if (!isnan(esun))
        (void)json_object_set_new(entry, "esun", json_real(esun));
    return true;
}

static bool add_part(struct plan *plan, const struct landsat_scene *scene, const struct landsat_sun *sun,
                     int index, struct error *err) {
    struct scope *scope = job_task(plan->job)->scope;
    const struct landsat_band *band = scene->bands[index].band;
    struct raster *raster = calibrate_open(plan, scene->bands[index].file, err);
    struct band_calibration *calibration = raster ? SCOPE_NEW(scope, struct band_calibration, 1, err) : NULL;
    struct band_info *info = calibration ? SCOPE_NEW(scope, struct band_info, 1, err) : NULL;
    const char *name = info ? scope_printf(scope, err, "B%s %s", band->id, band->name) : NULL;
    if (!name)
        return false;
    *info = (struct band_info){.name = name, .wavelength = band->wavelength};
    struct part *part = &plan->parts[plan->count++];
    *part = (struct part){raster, band->kind, .info = info,
                          .calibration.scene = calibrate_source(raster, calibration, 1)};
    JSON_SCOPED json_t *entry = json_pack("{ss ss ss sf so}", "band", band->id, "name", band->name, "output",
                                          calibrate_outputs[band->kind].name, "wavelength", band->wavelength,
                                          "file", json_text(raster->file.address));
    (void)json_array_append(json_object_get(job_report(plan->job), "bands"), entry);
    return check_stacks(plan, part, err) && set_coefficients(plan, scene, sun, index, part, entry, err);
}

bool calibrate_plan_landsat(struct plan *plan, struct error *err) {
    static const char *const bare_only[] = {"gain", "offset", "nodata", "dark", "white", NULL};
    struct landsat_scene scene;
    struct landsat_sun sun;
    bool chosen[LANDSAT_MOST_BANDS] = {0};
    if (!landsat_open(job_task(plan->job)->scope, &plan->arguments->scene, &scene, err) ||
        !calibrate_forbid(plan, bare_only, "it is for a bare raster, and this scene is calibrated by its MTL",
                          err) ||
        !choose_bands(plan, &scene, chosen, err) || !landsat_sun(&scene, &sun, err))
        return false;
    (void)json_object_update_new(
        job_report(plan->job),
        json_pack("{ss ss so so so so so so ss s[]}", "quantity",
                  calibrate_quantities[plan->arguments->quantity], "source", "MTL", "mtl",
                  json_text(scene.mtl.file.address), "spacecraft", json_text(scene.spacecraft), "sensor",
                  json_text(scene.sensor), "date", json_text(scene.date), "sun_elevation",
                  json_figure(sun.elevation), "sun_distance", json_figure(sun.distance),
                  "sun_distance_source", sun.distance_source, "bands"));
    for (int i = 0; i < scene.band_count; i++)
        if (chosen[i] && !add_part(plan, &scene, &sun, i, err))
            return false;
    return true;
}
