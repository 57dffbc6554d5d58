/* The register process: its declaration, its inputs and its report. */
#include "workers/processes/register.h"

#include "base/json.h"
#include "workers/processes/common/absent_bands.h"

#include <float.h>

enum { METHOD_AUTO, METHOD_HYFM };
enum { TRANSFORM_SIMILARITY, TRANSFORM_AFFINE };

struct arguments {
    struct file reference, target;
    struct list also;
    int method, transform, resampling;
    double nodata;
    bool compress;
};

static const double SAME_WAVELENGTH = 0.02; /* relative */
static const double SAME_GRID = 0.05;       /* pixels */
/* Past these a result gets a warning. */
static const double NOTABLE_MISFIT = 0.5, LOW_AGREEMENT = 0.3;

static struct raster_cube *open_raster(struct job *job, const struct file *file, const double *nodata,
                                       struct error *err) {
    struct scope *scope = job_task(job)->scope;
    struct raster_cube *image = raster_cube_open(job, scope, file, err);
    struct band_coding *coding = image ? SCOPE_NEW(scope, struct band_coding, image->cube.bands, err) : NULL;
    if (!coding)
        return NULL;
    if (image->raster->warning)
        job_warn(job, "%s", image->raster->warning);
    for (int band = 0; band < image->cube.bands; band++) {
        coding[band] = image->cube.coding[band];
        if (nodata && isnan(coding[band].nodata))
            coding[band].nodata = image->cube.type == SAMPLE_F32 ? (float)*nodata : *nodata;
    }
    image->cube.coding = coding;
    image->fill_search = FILL_NOWHERE;
    return image;
}

/* One of `also` lies on the target's grid, or on another of the same CRS. */
static bool open_also(struct job *job, const struct raster *target, const struct file *file,
                      enum interpolation kind, struct moving *moving, struct error *err) {
    struct raster_cube *source = open_raster(job, file, NULL, err);
    struct placement placement = {.map = AFFINE_IDENTITY};
    bool placed = false;
    if (!source || !register_place(job_task(job)->scope, target, source->raster, &placement, &placed, err))
        return false;
    const struct raster *raster = source->raster;
    double bend = 0;
    struct box extent = {0, 0, (double)target->width, (double)target->height};
    *moving =
        (struct moving){source, placed ? register_straighten(&placement, extent, &bend) : AFFINE_IDENTITY,
                        .kind = raster_holds_integers(raster) ? INTERPOLATION_NEAREST : kind};
    if (!placed && (raster->width != target->width || raster->height != target->height))
        return FAIL(
            err, ERROR_INPUT, "also",
            "%s is %d x %d pixels and the target %d x %d. Give it the target's size, or georeference both.",
            file->address, source->cube.width, source->cube.height, (int)target->width, (int)target->height);
    if (!raster_check_way_up(raster, target, err))
        return false;
    if (bend > SAME_GRID)
        return FAIL(err, ERROR_INPUT, "also",
                    "%s is in another CRS than the target. Reproject it to the target's.", file->address);
    struct box own = {0, 0, (double)raster->width, (double)raster->height};
    return box_area(box_intersect(box_map(moving->onward, extent), own)) > 0 ||
           FAIL(err, ERROR_INPUT, "also",
                "By its georeferencing, %s lies outside the target. Give rasters of the target's own ground.",
                file->address);
}

static bool open_plan(const struct arguments *arguments, struct register_plan *plan, struct error *err) {
    struct job *job = plan->job;
    const double *nodata = job_has_input(job, "nodata") ? &arguments->nodata : NULL;
    if (arguments->also.count > REGISTER_MOST_ALSO)
        return FAIL(err, ERROR_TOO_LARGE, "also",
                    "`also` lists %d rasters; the limit is %d. Stack some as bands of one file.",
                    arguments->also.count, REGISTER_MOST_ALSO);
    plan->rasters[0] = (struct moving){NULL, AFFINE_IDENTITY, .kind = arguments->resampling};
    if (!(plan->reference = open_raster(job, &arguments->reference, nodata, err)) ||
        !(plan->rasters->source = open_raster(job, &arguments->target, nodata, err)))
        return false;
    const struct file *also = arguments->also.items;
    for (plan->count = 1; plan->count <= arguments->also.count; plan->count++)
        if (!open_also(job, plan->rasters->source->raster, &also[plan->count - 1], arguments->resampling,
                       &plan->rasters[plan->count], err))
            return false;
    return true;
}

static bool have_same_bands(const struct raster *a, const struct raster *b) {
    bool same = a->bands == b->bands &&
                strcmp(a->reduced_by ? a->reduced_by : "", b->reduced_by ? b->reduced_by : "") == 0;
    for (int band = 0; same && band < a->bands; band++)
        same = !(fabs(a->info[band].wavelength / b->info[band].wavelength - 1) > SAME_WAVELENGTH);
    return same;
}

/* Of the same bands, one that is bad or empty in either image is left out of both. */
static bool describe_images(const struct register_plan *plan, struct registration_request *request,
                            struct error *err) {
    const struct raster_cube *images[2] = {plan->reference, plan->rasters->source};
    request->same_bands = have_same_bands(images[0]->raster, images[1]->raster);
    bool *absent[2];
    for (int i = 0; i < 2; i++)
        if (!(absent[i] = absent_bands_find(plan->job, job_task(plan->job)->scope, images[i]->raster,
                                            &images[i]->cube, NULL, 0, err)))
            return false;
    json_t *dropped = json_object();
    json_put(job_report(plan->job), "dropped_bands", dropped);
    for (int i = 0; i < 2; i++) {
        const struct raster *raster = images[i]->raster;
        bool *flagged = absent[i];
        for (int band = 0; request->same_bands && band < raster->bands; band++)
            flagged[band] |= absent[!i][band];
        json_put(dropped, raster->file.field, absent_bands_list(flagged, raster->bands));
        request->images[i] = (struct pyramid_source){&images[i]->cube, flagged, .field = raster->file.field};
    }
    return true;
}

/* Where the middle of the overlap is found, less where the georeferencing puts it. */
static void report_shift(const struct register_plan *plan, const struct registration *found) {
    const struct georeference *grid = &plan->reference->raster->georeference;
    struct point centre = box_centre(found->overlap);
    struct point seen = bend_apply(&found->placement.bend, &found->placement.map, centre.x, centre.y);
    double x = seen.x, y = seen.y;
    georeference_convert(&plan->rasters->source->raster->georeference, grid, 1, &x, &y);
    struct point pixels = {centre.x - x, centre.y - y};
    struct affine linear = georeference_affine(grid);
    linear.x0 = linear.y0 = 0;
    struct point units = affine_apply(&linear, pixels.x, pixels.y);
    json_put(job_report(plan->job), "shift_pixels",
             json_pack("[oo]", json_figure(pixels.x), json_figure(pixels.y)));
    json_put(job_report(plan->job), "shift_map",
             json_pack("[oo]", json_figure(units.x), json_figure(units.y)));
}

static void report(struct job *job, const struct registration *found) {
    static const char *const finders[] = {
        [FINDER_PLACEMENT] = "georeferencing", [FINDER_HYFM] = "hyfm", [FINDER_WIDE] = "wide"};
    json_t *report = job_report(job);
    double bend = 0;
    struct affine map = affine_invert(register_straighten(&found->placement, found->overlap, &bend));
    json_put(report, "matrix", json_pack("[[fff][fff]]", map.xx, map.xy, map.x0, map.yx, map.yy, map.y0));
    const struct {
        const char *name;
        double value;
    } figures[] = {{"scale", affine_scale(map)},         {"angle", affine_angle(map) * 180 / M_PI},
                   {"confidence", found->confidence},    {"score", found->score},
                   {"standard_error", found->deviation}, {"overlap", found->overlap_share},
                   {"agreement", found->agreement},      {"matrix_error", bend}};
    for (int i = 0; i < COUNT_OF(figures); i++)
        json_put(report, figures[i].name, json_figure(figures[i].value));
    json_put(report, "found_by", json_string(finders[found->finder]));
}

static void warn(struct job *job, const struct arguments *arguments, bool placed,
                 const struct registration *found) {
    if (placed && found->finder != FINDER_PLACEMENT && arguments->method != METHOD_HYFM)
        job_warn(job, "The images do not match where their georeferencing puts them, so the transform was "
                      "found without it.");
    if (found->misfit > NOTABLE_MISFIT)
        job_warn(job,
                 "A stretch or shear leaves the result about %.1f pixels off. Set `transform` to \"affine\" "
                 "to remove it.",
                 found->misfit);
    if (found->agreement < LOW_AGREEMENT)
        job_warn(job,
                 "Only %.0f%% of the overlap matches. The rest is featureless, clouded, changed or "
                 "distorted: check the preview.",
                 100 * found->agreement);
    if (found->has_fill[1])
        job_warn(job, "Part of the target holds one value, as fill or saturation does. It was left out of "
                      "the match, but is resampled as data: if it marks no-data, set `nodata`.");
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct task *task = job_task(job), finding = task_part(task, 0, 0.5), writing = task_part(task, 0.5, 1);
    struct register_plan plan = {job, .compress = arguments->compress};
    struct registration_request request = {.hyfm_only = arguments->method == METHOD_HYFM,
                                           .affine = arguments->transform == TRANSFORM_AFFINE};
    struct placement placement;
    struct registration found;
    bool placed = false;
    if (!open_plan(arguments, &plan, err) || !raster_cube_keep(plan.reference, err) ||
        !raster_cube_keep(plan.rasters->source, err) || !describe_images(&plan, &request, err) ||
        !register_place(task->scope, plan.reference->raster, plan.rasters->source->raster, &placement,
                        &placed, err))
        return false;
    request.placement = placed ? &placement : NULL;
    struct moving *target = plan.rasters;
    if (!job_has_input(job, "nodata") && !moving_keeps_type(target))
        target->source->fill_search = FILL_EVERYWHERE;
    if (!registration_find(&finding, job_team(job), &request, &found, err) ||
        !raster_cube_pool_fill(job, target->source->raster, err))
        return false;
    target->source->fill_search = FILL_NOWHERE;
    target->holds_fill = json_object_get(job_report(job), "untagged_fill");
    report(job, &found);
    if (placed)
        report_shift(&plan, &found);
    warn(job, arguments, placed, &found);
    bool written = register_write(&plan, &writing, &found.placement, err);
    job_time_rest(job, PHASE_COMPUTE);
    return written;
}

static const char *const methods[] = {"auto", "hyfm", NULL}, *const transforms[] = {"similarity", "affine",
                                                                                    NULL};
static const char *const resamplings[] = {[INTERPOLATION_NEAREST] = "nearest",
                                          [INTERPOLATION_BILINEAR] = "bilinear",
                                          [INTERPOLATION_CUBIC] = "cubic",
                                          NULL};

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"reference", "The image whose grid and georeferencing the result takes.", INPUT_FILE, AT(reference),
     .required = true},
    {"target", "The image to move. Its size, pixel size and bands may differ from the reference's.",
     INPUT_FILE, AT(target), .required = true},
    {"also",
     "Up to 16 more rasters of the target's ground, to move with it. Integers go by nearest neighbour.",
     INPUT_FILE, AT(also), .list = true},
    {"method", "auto tries the georeferencing, then HYFM, then a wider search. hyfm tries HYFM alone.",
     INPUT_CHOICE, AT(method), .choices = methods, .fallback = "\"auto\""},
    {"transform", "similarity is scale, rotation and shift. affine adds a slight stretch and shear.",
     INPUT_CHOICE, AT(transform), .choices = transforms, .fallback = "\"similarity\""},
    {"resampling", "How to interpolate. bilinear and cubic also filter when they shrink.", INPUT_CHOICE,
     AT(resampling), .choices = resamplings, .fallback = "\"bilinear\""},
    {"nodata", "The value that marks no-data in a reference or target that declares none.", INPUT_NUMBER,
     AT(nodata), .minimum = -FLT_MAX, .maximum = FLT_MAX},
    {"compress", "Whether to compress the rasters, which is slower.", INPUT_BOOLEAN, AT(compress),
     .fallback = "false"},
};

#define ALSO(n) \
    { "also_" #n, "Item " #n " of `also`, on the reference's grid.", .media = MEDIA_GEOTIFF }
const struct output register_outputs[] = {
    {"image", "Every band of the target, on the reference's grid.", .media = MEDIA_GEOTIFF},
    ALSO(1),
    ALSO(2),
    ALSO(3),
    ALSO(4),
    ALSO(5),
    ALSO(6),
    ALSO(7),
    ALSO(8),
    ALSO(9),
    ALSO(10),
    ALSO(11),
    ALSO(12),
    ALSO(13),
    ALSO(14),
    ALSO(15),
    ALSO(16),
    {"preview", "A chequerboard of the reference and the moved target.", .media = MEDIA_PNG},
    {"reference_preview", "The reference alone, as a picture.", .media = MEDIA_PNG},
    {"image_preview", "The moved target alone, as a picture of the same size.", .media = MEDIA_PNG},
};

const struct process register_process = {
    .id = "register",
    .title = "Register one image to another",
    .help = "Finds the scale, rotation and shift between two images of the same ground, and resamples the "
            "target onto "
            "the reference's grid. It fails, saying why, unless the match is verified.",
    .workload = WORKLOAD_RESAMPLING,
    PROCESS_PARTS(inputs, register_outputs, struct arguments, run),
};
