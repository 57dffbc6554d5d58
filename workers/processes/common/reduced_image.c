#include "workers/processes/common/reduced_image.h"

#include "workers/processes/common/shared_output.h"

#include <float.h>

static bool open_mask(struct job *job, const struct file *file, struct masked_image *opened,
                      struct error *err) {
    struct scope *scope = job_task(job)->scope;
    const struct raster *image = opened->raster;
    struct raster *mask = raster_open_plane(scope, file, image, err);
    if (!mask)
        return false;
    if (mask->bands != 1 || mask->width != image->width || mask->height != image->height)
        return FAIL(
            err, ERROR_INPUT, file->field,
            "%s is %lld x %lld with %d band(s), but a mask must be one band of the image's %lld x %lld.",
            file->address, (long long)mask->width, (long long)mask->height, mask->bands,
            (long long)image->width, (long long)image->height);
    if (!georeference_agrees(&mask->georeference, &image->georeference, image->width, image->height))
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s covers other ground than the image. Resample it onto the image's grid.",
                    file->address);
    if (!raster_check_way_up(mask, image, err))
        return false;
    const struct raster_cube *cube = raster_cube_of(job, scope, mask, err);
    opened->mask = cube ? &cube->cube : NULL;
    return cube;
}

bool masked_image_open(struct job *job, const struct file *image, const struct file *mask, bool is_reread,
                       struct masked_image *opened, struct error *err) {
    struct raster_cube *cube = raster_cube_open(job, job_task(job)->scope, image, err);
    if (!cube || (is_reread && !raster_cube_keep(cube, err)))
        return false;
    *opened = (struct masked_image){cube->raster, .cube = &cube->cube};
    if (cube->raster->warning)
        job_warn(job, "%s", cube->raster->warning);
    return !mask->path || open_mask(job, mask, opened, err);
}

struct writer {
    struct job *job;
    int64_t width, valid;
    int bands, channels;
    struct geotiff *geotiff;
    struct preview *preview;
};

static bool take_rows(void *context, const struct score_rows *rows, struct error *err) {
    struct writer *self = context;
    double start = clock_seconds();
    int64_t size = rows->rows * self->width, valid = 0;
    int infinite = 0;
#pragma omp parallel if (size * self->bands > PARALLEL_VALUES)
    {
#pragma omp for reduction(+ : valid) nowait
        for (int64_t i = 0; i < size; i++)
            valid += !isnan(rows->planes[i]);
#pragma omp for reduction(| : infinite) nowait
        for (int64_t i = 0; i < size * self->bands; i++)
            infinite |= fabsf(rows->planes[i]) > FLT_MAX;
    }
    self->valid += valid;
    if (infinite)
        return FAIL(err, ERROR_INPUT, "image",
                    "Some pixels' components are too large for float32. If the image holds fill, such as "
                    "-3.4e38, tag that value as no-data or leave it out with a mask.");
    struct strip strip = {(void *)rows->planes, SAMPLE_F32, INTERLEAVE_BSQ,
                          self->width,          rows->rows, self->bands};
    for (int channel = 0; self->preview && channel < self->channels; channel++)
        preview_add(self->preview, channel, &strip, channel, rows->first_row, NAN);
    bool written = !self->geotiff || geotiff_write(self->geotiff, 0, rows->first_row, &strip, err);
    job_time(self->job, PHASE_WRITE, clock_seconds() - start);
    return written;
}

static struct geotiff *create_image(struct job *job, struct scope *scope, const struct raster *source,
                                    const struct reduction_file *stored, bool compress, struct error *err) {
    static const char *const prefixes[] = {[REDUCTION_PCA] = "PC",
                                           [REDUCTION_MNF] = "MNF",
                                           [REDUCTION_KPCA] = "KPC",
                                           [REDUCTION_ISOMAP] = "ISOMAP"};
    int bands = stored->model.components;
    struct band_info *info = SCOPE_NEW(scope, struct band_info, bands, err);
    const char *path = info ? job_output_path(job, "image", MEDIA_GEOTIFF, err) : NULL;
    if (!path)
        return NULL;
    for (int band = 0; band < bands; band++) {
        info[band] = (struct band_info){
            scope_printf(scope, err, "%s %d", prefixes[stored->model.method], band + 1), NAN, false};
        if (!info[band].name)
            return NULL;
    }
    struct geotiff_layout layout = {source->width,
                                    source->height,
                                    bands,
                                    SAMPLE_F32,
                                    info,
                                    source->georeference,
                                    .reduced_by = stored->hash,
                                    compress};
    return shared_geotiff_create(job, scope, path, &layout, err);
}

bool reduced_image_write(struct job *job, struct task *task, const struct masked_image *image,
                         const struct reduction_file *stored, const struct reduction_fit *fit, bool compress,
                         int64_t *valid, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct raster *source = image->raster;
    int bands = stored->model.components;
    struct writer self = {job, source->width, .bands = bands, bands < 3 ? 1 : 3};
    const char *preview_path = NULL;
    if (job_wants_output(job, "image") &&
        !(self.geotiff = create_image(job, &scope, source, stored, compress, err)))
        return false;
    if (job_wants_output(job, "preview") &&
        (!(preview_path = job_output_path(job, "preview", MEDIA_PNG, err)) ||
         !(self.preview = preview_create(&scope, source->width, source->height, self.channels, false, err))))
        return false;
    struct score_sink sink = {take_rows, &self};
    if (!(fit && reduction_has_scores(fit)
              ? reduction_scores(task, job_team(job), fit, image->cube, sink, err)
              : reduction_project(task, job_team(job), &stored->model, image->cube, image->mask, sink, err)))
        return false;
    double count = (double)self.valid;
    if (!team_sum(job_team(job), &count, 1, err))
        return false;
    *valid = (int64_t)count;
    double start = clock_seconds();
    bool finished =
        (!self.geotiff || shared_geotiff_finish(job, self.geotiff, err)) &&
        (!self.preview || shared_preview_save(job, self.preview, source->height, preview_path, err));
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    return finished;
}
