/* The calibrate process: its declaration, and the writing of what a planner has laid out. */
#include "workers/processes/calibrate.h"

#include "workers/formats/geotiff.h"
#include "workers/formats/landsat.h"
#include "workers/formats/preview.h"

/* Where one part's values go. */
struct destination {
    struct geotiff *geotiff; /* NULL where only the preview is wanted */
    int first_band;
    struct preview *preview; /* NULL unless it shows this part's output */
    int channels, shown[3];  /* bands of the output */
    _Atomic bool has_values; /* other than NaN */
};

static bool read_raster(void *raster, int64_t first_row, int64_t rows, void *data, struct error *err) {
    return raster_read(raster, first_row, rows, data, err);
}

struct calibration_source calibrate_source(struct raster *raster, struct band_calibration *bands,
                                           int band_count) {
    return (struct calibration_source){raster_strip(raster, raster->height, NULL),
                                       raster->block_rows,
                                       read_raster,
                                       raster,
                                       bands,
                                       band_count};
}

struct raster *calibrate_open(const struct plan *plan, const struct file *file, struct error *err) {
    struct raster *raster = raster_open(job_task(plan->job)->scope, file, err);
    if (raster && (raster->quantity || raster->reduced_by))
        return FAIL_NULL(err, ERROR_INPUT, file->field,
                         "%s is already calibrated: it holds %.40s. Give the sensor's raw numbers.",
                         file->address, raster->reduced_by ? "a model's components" : raster->quantity);
    if (raster && raster->warning)
        job_warn(plan->job, "%s", raster->warning);
    return raster;
}

bool calibrate_forbid(const struct plan *plan, const char *const *names, const char *why, struct error *err) {
    for (; *names; names++)
        if (job_has_input(plan->job, *names))
            return FAIL(err, ERROR_INPUT, *names, "Leave out `%s`: %s.", *names, why);
    return true;
}

static bool write_values(void *context, int lane, const struct strip *values, int64_t first_row,
                         struct error *err) {
    (void)lane;
    struct destination *to = context;
    for (int64_t i = 0; !to->has_values && i < values->bands * values->rows * values->width; i++)
        if (!isnan(((const float *)values->data)[i]))
            to->has_values = true;
    for (int channel = 0; to->preview && channel < to->channels; channel++) {
        int band = to->shown[channel] - to->first_band;
        if (band >= 0 && band < values->bands)
            preview_add(to->preview, channel, values, band, first_row, NAN);
    }
    return !to->geotiff || geotiff_write(to->geotiff, to->first_band, first_row, values, err);
}

/* Stacks the parts of an output. `layout->bands` is 0 if it has none. */
static bool lay_out(const struct plan *plan, enum landsat_kind output, struct geotiff_layout *layout,
                    struct error *err) {
    int most = 0;
    for (int i = 0; i < plan->count; i++)
        most += plan->parts[i].calibration.scene.band_count;
    struct band_info *info = SCOPE_NEW(job_task(plan->job)->scope, struct band_info, most, err);
    *layout =
        (struct geotiff_layout){.type = SAMPLE_F32, .info = info, .compress = plan->arguments->compress};
    for (const struct part *part = plan->parts; info && part < plan->parts + plan->count; part++) {
        if (part->output != output)
            continue;
        layout->width = part->raster->width;
        layout->height = part->raster->height;
        layout->georeference = part->raster->georeference;
        layout->quantity = part->quantity;
        for (int band = 0; band < part->calibration.scene.band_count; band++)
            info[layout->bands++] = part->info[band];
    }
    return info != NULL;
}

/* Creates an output's file, and the preview if that is wanted and this is the first output. */
static bool open_output(const struct plan *plan, enum landsat_kind output, struct destination *to,
                        struct preview **preview, struct error *err) {
    struct scope *scope = job_task(plan->job)->scope;
    struct geotiff_layout layout;
    if (!lay_out(plan, output, &layout, err))
        return false;
    const char *name = calibrate_outputs[output].name;
    if (layout.bands && job_wants_output(plan->job, name)) {
        const char *path = job_output_path(plan->job, name, MEDIA_GEOTIFF, err);
        to->geotiff = path ? geotiff_create(scope, path, &layout, err) : NULL;
        if (!to->geotiff)
            return false;
    }
    if (layout.bands && !*preview && job_wants_output(plan->job, "preview")) {
        to->channels = preview_choose_bands(layout.info, layout.bands, to->shown);
        *preview = to->preview = preview_create(scope, layout.width, layout.height, to->channels, false, err);
        return *preview != NULL;
    }
    return true;
}

static bool stream_parts(struct plan *plan, struct destination *outputs, struct error *err) {
    struct destination destinations[LANDSAT_MOST_BANDS];
    struct calibration calibrations[LANDSAT_MOST_BANDS];
    int count = 0;
    for (const struct part *part = plan->parts; part < plan->parts + plan->count; part++) {
        struct destination *output = &outputs[part->output];
        if (!output->geotiff && !output->preview)
            continue;
        destinations[count] = *output;
        output->first_band += part->calibration.scene.band_count;
        calibrations[count] = part->calibration;
        calibrations[count].write = write_values;
        calibrations[count].context = &destinations[count];
        count++;
    }
    plan->pass.stage = "calibrating";
    plan->pass.begin = plan->pass.end;
    plan->pass.end = 1;
    if (!calibration_run(job_task(plan->job), calibrations, count, &plan->pass, err))
        return false;
    return !count || !plan->arguments->white.path || destinations[0].has_values ||
           FAIL(err, ERROR_INPUT, "white",
                "`white` is no brighter than `dark` wherever the scene has data. Check that they are not "
                "swapped.");
}

static bool write_outputs(struct plan *plan, struct error *err) {
    struct destination outputs[LANDSAT_KIND_COUNT] = {0};
    struct preview *preview = NULL;
    for (int output = 0; output < LANDSAT_KIND_COUNT; output++)
        if (!open_output(plan, output, &outputs[output], &preview, err))
            return false;
    if (!stream_parts(plan, outputs, err))
        return false;
    double start = clock_seconds();
    for (int output = 0; output < LANDSAT_KIND_COUNT; output++)
        if (outputs[output].geotiff && !geotiff_finish(outputs[output].geotiff, err))
            return false;
    const char *path = preview ? job_output_path(plan->job, "preview", MEDIA_PNG, err) : NULL;
    if (preview && (!path || !preview_save(preview, path, err)))
        return false;
    job_time(plan->job, PHASE_READ, plan->pass.reading);
    job_time(plan->job, PHASE_COMPUTE, plan->pass.computing);
    job_time(plan->job, PHASE_WRITE, plan->pass.writing + clock_seconds() - start);
    return true;
}

/* A folder or an archive may also hold one bare raster, such as an ENVI header with its data. */
static bool is_landsat(const struct calibrate_arguments *arguments) {
    const struct file *scene = &arguments->scene;
    if (!file_is_folder(scene))
        return landsat_may_be_mtl(scene);
    return (!arguments->gain.count && !arguments->white.path) || landsat_folder_has_mtl(scene);
}

static bool run(struct job *job, const void *arguments, struct error *err) {
    struct plan plan = {.job = job, .arguments = arguments};
    bool wants_raster = false;
    for (int output = 0; output < LANDSAT_KIND_COUNT; output++)
        wants_raster |= job_wants_output(job, calibrate_outputs[output].name);
    /* The report and the preview alone describe the whole scene. */
    for (int output = 0; output < LANDSAT_KIND_COUNT; output++)
        plan.wanted[output] = !wants_raster || job_wants_output(job, calibrate_outputs[output].name);
    return (is_landsat(plan.arguments) ? calibrate_plan_landsat : calibrate_plan_bare)(&plan, err) &&
           write_outputs(&plan, err);
}

const char *const calibrate_quantities[] = {"radiance", "reflectance", "dos1", NULL};

#define AT(member) offsetof(struct calibrate_arguments, member)
static const struct input inputs[] = {
    {"scene", "A Landsat Level-1 scene, as its MTL file, its folder or its tar archive; or a bare raster.",
     INPUT_FILE, AT(scene), .required = true},
    {"quantity",
     "Radiance, top-of-atmosphere reflectance, or reflectance less the haze over a dark object (DOS1). "
     "With the last two, thermal bands give brightness temperature in kelvin.",
     INPUT_CHOICE, AT(quantity), .choices = calibrate_quantities, .fallback = "\"reflectance\""},
    {"bands",
     "Band numbers, or names such as red, nir and thermal. All that are present by default. Results keep "
     "band order.",
     INPUT_NAME, AT(bands), .list = true},
    {"dark_fraction",
     "For dos1: the share of a band's valid pixels that are no brighter than its dark object.", INPUT_NUMBER,
     AT(dark_fraction), .minimum = 0, .maximum = 0.5, .fallback = "0.0001"},
    {"gain", "For a bare raster: multiplies the stored numbers. One value, or one for each band of the file.",
     INPUT_NUMBER, AT(gain), .list = true, .minimum = -1e30, .maximum = 1e30},
    {"offset", "For a bare raster: added after the gain. One value, or one for each band of the file.",
     INPUT_NUMBER, AT(offset), .list = true, .minimum = -1e30, .maximum = 1e30},
    {"nodata", "For a bare raster: a stored number that is fill, beside the file's own no-data value.",
     INPUT_NUMBER, AT(nodata), .minimum = -DBL_MAX, .maximum = DBL_MAX},
    {"dark", "For a bare raster: a frame taken with no light, of the scene's width and bands.", INPUT_FILE,
     .offset = AT(dark)},
    {"white", "For a bare raster: a frame of a white reference, of the scene's width and bands.", INPUT_FILE,
     .offset = AT(white)},
    {"average_lines",
     "Average the lines of dark and white even where they have the scene's height, as a line-scan camera "
     "needs. "
     "Frames of any other height are always averaged.",
     INPUT_BOOLEAN, AT(average_lines), .fallback = "false"},
    {"compress", "Compress the rasters with DEFLATE.", INPUT_BOOLEAN, AT(compress), .fallback = "false"},
};

const struct output calibrate_outputs[] = {
    [LANDSAT_REFLECTIVE] = {"image", "The reflective bands, in band order; or a bare raster's bands.",
                            .media = MEDIA_GEOTIFF},
    [LANDSAT_THERMAL] = {"thermal",
                         "The thermal bands: radiance if that is the quantity, and otherwise kelvin.",
                         .media = MEDIA_GEOTIFF},
    [LANDSAT_PANCHROMATIC] = {"panchromatic", "The panchromatic band, on its own grid.",
                              .media = MEDIA_GEOTIFF},
    {"preview", "A picture of the first raster.", .media = MEDIA_PNG},
};

const struct process calibrate_process = {
    .id = "calibrate",
    .title = "Radiometric calibration",
    .help = "Turns a Landsat 1-9 Level-1 scene into radiance, or reflectance and brightness temperature. "
            "Calibrates any other raster by gains and offsets, or by dark and white reference frames.",
    .prefers_cpu = true, /* the work is decoding and writing, to which a GPU adds two copies */
    PROCESS_PARTS(inputs, calibrate_outputs, struct calibrate_arguments, run),
};
