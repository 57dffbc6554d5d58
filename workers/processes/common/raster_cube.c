#include "workers/processes/common/raster_cube.h"

static bool read_rows(void *context, int first_row, int rows, void *data, struct error *err) {
    const struct raster_cube *self = context;
    double start = clock_seconds();
    bool read = raster_read(self->raster, first_row, rows, data, err);
    job_time(self->job, PHASE_READ, clock_seconds() - start);
    const struct team *team = job_team(self->job);
    if (team && team->bytes_read)
        *team->bytes_read += rows * cube_row_bytes(&self->cube);
    return read;
}

struct raster_cube *raster_cube_of(struct job *job, struct scope *scope, struct raster *raster,
                                   struct error *err) {
    struct raster_cube *self = SCOPE_NEW(scope, struct raster_cube, 1, err);
    if (self)
        *self = (struct raster_cube){job,
                                     raster,
                                     {(int)raster->width, (int)raster->height, raster->bands, raster->type,
                                      raster->interleave, (int)raster->block_rows, raster->coding, read_rows,
                                      .context = self}};
    return self;
}

struct raster_cube *raster_cube_open(struct job *job, struct scope *scope, const struct file *file,
                                     struct error *err) {
    double start = clock_seconds();
    struct raster *raster = raster_open(scope, file, err);
    job_time(job, PHASE_READ, clock_seconds() - start);
    return raster ? raster_cube_of(job, scope, raster, err) : NULL;
}
