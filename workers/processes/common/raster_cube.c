#include "workers/processes/common/raster_cube.h"

#include "base/fill.h"
#include "base/json.h"
#include "workers/methods/feed.h"
#include "workers/methods/random.h"

enum { FILL_PROBES = 512 }; /* pixels of a strip */

static int64_t start_of(const struct strip *strip, int64_t pixel) {
    struct strides strides = strip_strides(strip);
    return strip->interleave == INTERLEAVE_BIL ? pixel / strip->width * strides.y + pixel % strip->width
                                               : pixel * strides.x;
}

/* The value of a pixel that holds only fill, some of it untagged; otherwise NaN. */
static double untagged_fill(const struct raster *raster, const struct strip *strip, int64_t pixel) {
    struct strides strides = strip_strides(strip);
    int64_t start = start_of(strip, pixel);
    double fill = NAN;
    for (int band = 0; band < strip->bands; band++) {
        double sample = sample_at(strip->data, strip->type, start + band * strides.band);
        if (raster->info[band].bad || !sample_is_valid(sample, raster->coding[band].nodata))
            continue;
        if (!sample_may_be_fill(sample, raster->coding[band].nodata, strip->bands))
            return NAN;
        fill = sample;
    }
    return fill;
}

static void report_fill(struct job *job, const struct raster *raster, double fill) {
    json_put(job_report(job), "untagged_fill", json_figure(fill));
    job_warn(
        job,
        "Some pixels of %s hold only fill, such as %g, that is not tagged as no-data. They were left out "
        "as no-data.%s",
        raster->file.address, fill, fill == 0 ? " To keep zeros as data, tag another value as no-data." : "");
}

/* Once a job, however many tiles it has. */
static void look_for_fill(const struct raster_cube *self, const struct strip *strip) {
    if (json_object_get(job_report(self->job), "untagged_fill"))
        return;
    int64_t pixels = strip->rows * strip->width, first = pixels;
    int64_t probes = self->fill_search == FILL_EVERYWHERE ? pixels : LESSER(pixels, FILL_PROBES);
#pragma omp parallel for reduction(min : first) if (probes > 16 * FILL_PROBES)
    for (int64_t i = 0; i < probes; i++) {
        int64_t pixel = probes == pixels || !i ? i : (int64_t)(random_hash(i) % (uint64_t)pixels);
        if (pixel < first && !isnan(untagged_fill(self->raster, strip, pixel)))
            first = pixel;
    }
    if (first < pixels)
        report_fill(self->job, self->raster, untagged_fill(self->raster, strip, first));
}

bool raster_cube_pool_fill(struct job *job, const struct raster *raster, struct error *err) {
    const struct team *team = job_team(job);
    const json_t *seen = json_object_get(job_report(job), "untagged_fill");
    double own = seen ? json_number_value(seen) : NAN, fill = NAN;
    double *all = SCOPE_NEW(job_task(job)->scope, double, team_size(team), err);
    if (!all || !team_collect(team, &own, all, sizeof own, err))
        return false;
    for (int rank = 0; isnan(fill) && rank < team_size(team); rank++)
        fill = all[rank];
    if (!seen && !isnan(fill))
        report_fill(job, raster, fill);
    return true;
}

bool raster_cube_keep(struct raster_cube *self, struct error *err) {
    struct task *task = job_task(self->job);
    return job_team(self->job) ||
           feed_keep(task->stream, task->scope, &self->cube, self->raster->is_encoded, err);
}

static bool read_rows(void *context, int first_row, int rows, void *data, struct error *err) {
    struct raster_cube *self = context;
    double start = clock_seconds();
    bool read = raster_read(self->raster, first_row, rows, data, err);
    job_time(self->job, PHASE_READ, clock_seconds() - start);
    struct strip strip = cube_strip(&self->cube, rows, data);
    if (read && self->fill_search != FILL_NOWHERE && first_row + rows > self->searched_rows) {
        look_for_fill(self, &strip);
        self->searched_rows = first_row <= self->searched_rows ? first_row + rows : self->searched_rows;
    }
    const struct team *team = job_team(self->job);
    if (team && team->bytes_read)
        *team->bytes_read += rows * cube_row_bytes(&self->cube);
    return read;
}

struct raster_cube *raster_cube_of(struct job *job, struct scope *scope, struct raster *raster,
                                   struct error *err) {
    struct raster_cube *self = SCOPE_NEW(scope, struct raster_cube, 1, err);
    raster->progress = job_task(job)->progress;
    raster->watcher = job_task(job)->watcher;
    if (self)
        *self = (struct raster_cube){job, raster,
                                     .cube = {(int)raster->width, (int)raster->height, raster->bands,
                                              raster->type, raster->interleave, (int)raster->block_rows,
                                              raster->coding, read_rows, .context = self}};
    return self;
}

struct raster_cube *raster_cube_open(struct job *job, struct scope *scope, const struct file *file,
                                     struct error *err) {
    double start = clock_seconds();
    struct raster *raster = raster_open(scope, file, err);
    job_time(job, PHASE_READ, clock_seconds() - start);
    struct raster_cube *self = raster ? raster_cube_of(job, scope, raster, err) : NULL;
    if (self)
        self->fill_search = FILL_IN_SAMPLE;
    return self;
}

static bool read_blanked(void *context, int first_row, int rows, void *data, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct raster_cube *self = context;
    struct strip stored =
        cube_strip(&self->cube, rows, scope_alloc(&scope, rows, cube_row_bytes(&self->cube), err));
    if (!stored.data || !self->cube.read(self->cube.context, first_row, rows, stored.data, err))
        return false;
    struct strides strides = strip_strides(&stored);
#pragma omp parallel for
    for (int64_t pixel = 0; pixel < rows * stored.width; pixel++) {
        bool is_fill = !isnan(untagged_fill(self->raster, &stored, pixel));
        int64_t at = start_of(&stored, pixel);
        for (int band = 0; band < stored.bands; band++, at += strides.band) {
            const struct band_coding *coding = &self->cube.coding[band];
            double sample = sample_at(stored.data, stored.type, at);
            ((float *)data)[at] = is_fill || !sample_is_valid(sample, coding->nodata)
                                      ? NAN
                                      : (float)(sample * coding->scale + coding->offset);
        }
    }
    return true;
}

const struct cube *raster_cube_blank_fill(struct scope *scope, struct raster_cube *self, struct error *err) {
    struct cube *cube = SCOPE_NEW(scope, struct cube, 1, err);
    struct band_coding *coding = SCOPE_NEW(scope, struct band_coding, self->cube.bands, err);
    if (!cube || !coding)
        return NULL;
    for (int band = 0; band < self->cube.bands; band++)
        coding[band] = (struct band_coding){1, 0, NAN};
    *cube = self->cube;
    cube->type = SAMPLE_F32, cube->coding = coding, cube->read = read_blanked, cube->context = self;
    return cube;
}
