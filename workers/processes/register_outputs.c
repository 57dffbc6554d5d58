/* Writes the moved rasters and their pictures. */
#include "workers/methods/resampling.h"
#include "workers/processes/common/shared_output.h"
#include "workers/processes/register.h"

struct picture_part {
    struct preview *preview; /* NULL where none is wanted */
    int channels, bands[3];
};

struct destination {
    struct job *job;
    struct geotiff_layout layout;
    double nodata;
    struct geotiff *geotiff; /* NULL where only the preview is wanted */
    struct picture_part shown;
};

static bool take_rows(void *context, const struct resampled_rows *rows, struct error *err) {
    const struct destination *to = context;
    struct strip strip = {(void *)rows->samples, to->layout.type, INTERLEAVE_BSQ,
                          to->layout.width,      rows->rows,      rows->bands};
    double start = clock_seconds();
    for (int channel = 0; to->shown.preview && channel < to->shown.channels; channel++) {
        int band = to->shown.bands[channel] - rows->first_band;
        if (band >= 0 && band < rows->bands)
            preview_add(to->shown.preview, channel, &strip, band, rows->first_row,
                        isnan(to->nodata) && strip.type != SAMPLE_F32 ? 0 : to->nodata);
    }
    bool written = !to->geotiff || geotiff_write(to->geotiff, rows->first_band, rows->first_row, &strip, err);
    job_time(to->job, PHASE_WRITE, clock_seconds() - start);
    return written;
}

/* The bytes of a value as an integer sample; false if the type cannot hold it. */
static bool encode(double value, enum sample_type type, uint64_t *bytes) {
    *bytes = !(value >= -0x1p63 && value < 0x1p64) ? 0
             : value < 0                           ? (uint64_t)(int64_t)value
                                                   : (uint64_t)value;
    char sample[sizeof *bytes] __attribute__((aligned));
    memcpy(sample, bytes, sizeof sample);
    return sample_at(sample, type, 0) == value;
}

bool moving_keeps_type(const struct moving *moving) {
    const struct cube *cube = &moving->source->cube;
    const struct raster *raster = moving->source->raster;
    bool keeps = moving->kind == INTERPOLATION_NEAREST && raster_holds_integers(raster) &&
                 raster->type == raster->stored_type;
    for (int band = 1; band < cube->bands; band++)
        keeps &= cube->coding[band].nodata == cube->coding->nodata ||
                 (isnan(cube->coding[band].nodata) && isnan(cube->coding->nodata));
    return keeps;
}

/* Leaves the layout without one unless the raster is a class map with names. */
static bool keep_legend(struct scope *scope, const struct raster *raster, struct geotiff_layout *layout,
                        struct error *err) {
    if (raster->class_name_count < 2 || raster->bands > 1 ||
        (layout->type != SAMPLE_U8 && layout->type != SAMPLE_U16))
        return true;
    int count = LESSER(raster->class_name_count - 1, layout->type == SAMPLE_U8 ? UINT8_MAX : LABEL_MAX);
    struct legend *legend = SCOPE_NEW(scope, struct legend, 1, err);
    uint16_t *numbers = SCOPE_NEW(scope, uint16_t, count, err);
    if (!legend || !numbers)
        return false;
    for (int i = 0; i < count; i++)
        numbers[i] = (uint16_t)(i + 1);
    *legend = (struct legend){count, numbers, raster->class_names + 1};
    layout->legend = legend;
    return true;
}

static bool move_raster(const struct register_plan *plan, struct task *task, int index,
                        const struct placement *found, struct picture_part shown, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct moving *moving = &plan->rasters[index];
    const struct raster *grid = plan->reference->raster, *raster = moving->source->raster;
    const struct cube *cube = &moving->source->cube;
    if (moving->holds_fill && !(cube = raster_cube_blank_fill(&scope, moving->source, err)))
        return false;
    const char *name = register_outputs[index].name;
    struct destination to = {plan->job,
                             {grid->width, grid->height, raster->bands, SAMPLE_F32, raster->info,
                              grid->georeference, raster->quantity, raster->reduced_by, plan->compress,
                              .nodata = &to.nodata},
                             NAN,
                             .shown = shown};
    struct resampling resampling = {cube,
                                    raster->file.field,
                                    (int)grid->width,
                                    (int)grid->height,
                                    {found->map, found->bend, moving->onward},
                                    moving->kind,
                                    moving_keeps_type(moving),
                                    .take = take_rows,
                                    .context = &to};
    if (resampling.verbatim) {
        to.layout.type = cube->type;
        if (encode(cube->coding->nodata, cube->type, &resampling.outside))
            to.nodata = cube->coding->nodata;
        else
            resampling.outside = 0;
    }
    if (job_wants_output(plan->job, name)) {
        const char *path = job_output_path(plan->job, name, MEDIA_GEOTIFF, err);
        if (!path || !keep_legend(&scope, raster, &to.layout, err) ||
            !(to.geotiff = shared_geotiff_create(plan->job, &scope, path, &to.layout, err)))
            return false;
    }
    return (!to.geotiff && !shown.preview) ||
           (resampling_run(task, job_team(plan->job), &resampling, err) &&
            (!to.geotiff || shared_geotiff_finish(plan->job, to.geotiff, err)));
}

/* Both in colour, or else both in grey. */
static bool open_pictures(const struct register_plan *plan, struct scope *scope, struct picture_part parts[2],
                          struct error *err) {
    const struct raster *rasters[2] = {plan->reference->raster, plan->rasters->source->raster};
    for (int i = 0; i < 2; i++)
        parts[i].channels = preview_choose_bands(rasters[i]->info, rasters[i]->bands, parts[i].bands);
    parts[0].channels = parts[1].channels = LESSER(parts[0].channels, parts[1].channels);
    for (int i = 0; i < 2; i++)
        parts[i].preview =
            preview_create(scope, rasters[0]->width, rasters[0]->height, parts[i].channels, false, err);
    return parts[0].preview && parts[1].preview;
}

static bool show_reference(const struct cube *cube, struct task *task, const struct team *team,
                           const struct picture_part *shown, struct error *err) {
    SCOPED struct scope scope = {0};
    int step = cube_strip_rows(cube, 0);
    void *data = device_pinned(task->stream, &scope, step, cube_row_bytes(cube), err);
    struct share own = team_share((struct sharing){team, cube->height, 1});
    for (int row = (int)own.first, end = row + (int)own.count; data && row < end; row += step) {
        struct strip strip = cube_strip(cube, LESSER(step, end - row), data);
        if (!task_progress(task, (double)(row - own.first) / (double)own.count, "drawing the preview", err) ||
            !cube->read(cube->context, row, (int)strip.rows, data, err))
            return false;
        for (int channel = 0; channel < shown->channels; channel++)
            preview_add(shown->preview, channel, &strip, shown->bands[channel], row,
                        cube->coding[shown->bands[channel]].nodata);
    }
    return data;
}

/* `other` may be NULL. Each picture has its own `turn`, so that ranks save them side by side. */
static bool save_picture(struct job *job, int turn, const char *name, struct preview *preview,
                         const struct preview *other, struct error *err) {
    if (!job_wants_output(job, name))
        return true;
    const char *path = job_output_path(job, name, MEDIA_PNG, err);
    bool is_ours = turn % team_size(job_team(job)) == team_rank(job_team(job));
    return path && (!is_ours || preview_save_chequered(preview, other, path, err));
}

bool register_write(const struct register_plan *plan, struct task *task, const struct placement *found,
                    struct error *err) {
    SCOPED struct scope scope = {0};
    struct picture_part parts[2] = {0};
    struct task moving = task_part(task, 0, 0.9), drawing = task_part(task, 0.9, 1);
    bool previewed = job_wants_output(plan->job, "preview") ||
                     job_wants_output(plan->job, "reference_preview") ||
                     job_wants_output(plan->job, "image_preview");
    if (previewed && !open_pictures(plan, &scope, parts, err))
        return false;
    for (int i = 0; i < plan->count; i++) {
        struct task part = task_step(&moving, i, plan->count);
        if (!move_raster(plan, &part, i, found, i == 0 ? parts[1] : (struct picture_part){0}, err))
            return false;
    }
    if (!previewed)
        return true;
    return show_reference(&plan->reference->cube, &drawing, job_team(plan->job), &parts[0], err) &&
           shared_preview_gather(plan->job, parts[0].preview, plan->reference->cube.height, err) &&
           shared_preview_gather(plan->job, parts[1].preview, plan->reference->cube.height, err) &&
           save_picture(plan->job, 2, "preview", parts[0].preview, parts[1].preview, err) &&
           save_picture(plan->job, 1, "reference_preview", parts[0].preview, NULL, err) &&
           save_picture(plan->job, 0, "image_preview", parts[1].preview, NULL, err);
}
