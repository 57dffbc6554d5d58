#include "workers/methods/pyramid.h"

#include "workers/methods/fill.h"

/* In the first level. A larger scene keeps fewer components, down to those that matching needs, and then is
 * shrunk. So a pair takes at most 4.3 GB. */
static const int64_t MOST_VALUES = 400000000;

static const char STAGE[] = "finding the components";

enum { COARSEST_SIDE = 8, CLEARANCE_ROWS = 64, SHARED_LEVELS = 2 };

struct projection {
    struct stream *stream;
    const struct pyramid *pyramid;
    int width;
    const double *weights;
    struct tall components;
    int first_row; /* of the part being streamed */
};

static bool project_strip(void *context, const struct pixel_strip *strip, struct error *err) {
    (void)err;
    const struct projection *self = context;
    DEVICE_RUN(self->stream, tall_combine, strip->count, strip->pixels, self->components, self->weights,
               .may_round = true);
    DEVICE_RUN(self->stream, planes_store, self->components, strip->valid, self->width,
               self->first_row + strip->first_row, strip->rows, self->pyramid->unit,
               self->pyramid->levels[0]);
    return true;
}

static bool gather_planes(struct stream *stream, struct sharing rows, const struct planes *planes,
                          struct error *err) {
    for (int k = 0; k < planes->count; k++)
        if (!team_gather_device(rows, stream, planes->values + k * planes->stride,
                                sizeof(float) * planes->width, err))
            return false;
    return true;
}

static bool project_share(struct task *task, struct share own, const struct pixel_source *pixels,
                          struct projection *projection, struct error *err) {
    const struct pyramid *pyramid = projection->pyramid;
    struct cube_part part;
    struct pixel_source source = *pixels;
    projection->first_row = (int)own.first * pyramid->unit;
    source.cube = cube_part_open(&part, pixels->cube, projection->first_row, (int)own.count * pyramid->unit);
    return own.count == 0 || pixel_stream_run(task, NULL, &source, STAGE, project_strip, projection, err);
}

static bool project(struct task *task, const struct team *team, const struct pyramid_basis *basis,
                    const struct pyramid *pyramid, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct planes *first = &pyramid->levels[0];
    struct projection projection = {
        task->stream,
        pyramid,
        basis->pixels.cube->width,
        device_upload(task->stream, &scope, basis->weights,
                      (size_t)(basis->pixels.band_count + 1) * basis->count, sizeof(double), err),
        {DEVICE_NEW(task->stream, &scope, float, pixel_stream_capacity(&basis->pixels) * basis->count, err),
         basis->count, basis->count},
        0};
    if (!projection.weights || !projection.components.data)
        return false;
    /* The ranks share the first level's rows, so that none cuts through a shrunken pixel. */
    struct sharing rows = {team, first->height, 1};
    struct share own = team_share(rows);
    for (int k = 0; k < first->count; k++)
        device_zero(task->stream, first->values + k * first->stride + own.first * first->width,
                    sizeof(float) * own.count * first->width);
    return project_share(task, own, &basis->pixels, &projection, err) &&
           gather_planes(task->stream, rows, first, err);
}

static bool allocate(struct stream *stream, struct scope *scope, const struct pyramid_basis *basis,
                     struct pyramid *pyramid, struct error *err) {
    const struct cube *cube = basis->pixels.cube;
    int64_t pixels = (int64_t)cube->width * cube->height;
    int count = (int)LESSER(basis->count, GREATER(MOST_VALUES / pixels, MATCH_PLANES));
    pyramid->unit = (int)ceil(sqrt((double)pixels * count / (double)MOST_VALUES));
    int width = cube->width / pyramid->unit, height = cube->height / pyramid->unit;
    for (;; width = DIVIDE_UP(width, 2), height = DIVIDE_UP(height, 2)) {
        int64_t size = (int64_t)width * height;
        float *values = DEVICE_NEW(stream, scope, float, size *count + PLANES_SLACK, err);
        pyramid->levels[pyramid->level_count++] = (struct planes){values, width, height, count, size};
        if (!values || GREATER(width, height) <= COARSEST_SIDE)
            return values;
    }
}

static struct planes some_rows(struct planes planes, int first, int end) {
    planes.values += (int64_t)first * planes.width;
    planes.height = LESSER(end, planes.height) - first;
    return planes;
}

/* Each rank makes its own rows and one more on either side. Those two lack half of their neighbours, but are
 * then replaced by their owners'. */
static bool halve(struct stream *stream, const struct team *team, struct planes from, struct planes to,
                  struct error *err) {
    struct sharing rows = {team, to.height, 1};
    struct share own = team_share(rows);
    int first = (int)GREATER(own.first - 1, 0), end = (int)(own.first + own.count + 1);
    DEVICE_RUN(stream, planes_halve, some_rows(from, 2 * first, 2 * end), some_rows(to, first, end));
    return gather_planes(stream, rows, &to, err);
}

/* A GPU halves a level sooner than it could fetch the result. */
static bool build_levels(struct stream *stream, const struct team *team, const struct pyramid *pyramid,
                         struct error *err) {
    const struct planes *levels = pyramid->levels;
    double cpus = stream->device.capability == 0;
    if (!team_sum(team, &cpus, 1, err))
        return false;
    for (int level = 1; level < pyramid->level_count; level++)
        if (!halve(stream, cpus > 0 && level <= SHARED_LEVELS ? team : NULL, levels[level - 1], levels[level],
                   err))
            return false;
    return true;
}

static void summarise(struct pyramid *pyramid) {
    double unit = pyramid->unit;
    for (int y = 0; y < pyramid->levels[0].height; y++) {
        struct row_extent row = pyramid->rows[y];
        if (row.valid == 0)
            continue;
        pyramid->area += row.valid * unit * unit;
        pyramid->box = box_include(pyramid->box, (struct point){row.left * unit, y * unit});
        pyramid->box = box_include(pyramid->box, (struct point){row.right * unit, (y + 1) * unit});
    }
}

bool pyramid_build(struct task *task, const struct team *team, struct scope *scope,
                   const struct pyramid_basis *basis, struct pyramid *pyramid, struct error *err) {
    struct stream *stream = task->stream;
    *pyramid = (struct pyramid){.box = BOX_EMPTY};
    if (!allocate(stream, scope, basis, pyramid, err) || !project(task, team, basis, pyramid, err))
        return false;
    const struct planes *levels = pyramid->levels;
    struct fills fills;
    struct row_extent *rows = DEVICE_NEW(stream, scope, struct row_extent, levels->height, err);
    pyramid->rows = SCOPE_NEW(scope, struct row_extent, levels->height, err);
    if (!rows || !pyramid->rows || !fill_find(stream, levels, &fills, err))
        return false;

    DEVICE_RUN(stream, planes_outline, levels[0], fills, rows);
    if (!build_levels(stream, team, pyramid, err))
        return false;
    device_copy(stream, pyramid->rows, rows, sizeof *rows * levels->height);
    if (!device_wait(stream, err))
        return false;
    pyramid->has_fill = fills.count;
    summarise(pyramid);
    return true;
}

struct view pyramid_view(const struct pyramid *pyramid, struct affine map, enum interpolation kind) {
    double step = fmin(hypot(map.xx, map.xy), hypot(map.yx, map.yy)) / pyramid->unit;
    /* A level holds some aliases, which shift what is interpolated from it unless the filter is wider. */
    int level = CLAMP(ilogb(kind == INTERPOLATION_CUBIC ? step / 1.45 : step), 0, pyramid->level_count - 1);
    double shrink = ldexp(1.0 / pyramid->unit, -level);
    struct view view = {pyramid->levels[level],
                        .map = affine_compose((struct affine){.xx = shrink, .yy = shrink}, map)};
    view.filter = filter_for(kind, &view.map);
    return view;
}

double pyramid_clearance(const struct pyramid *pyramid, struct point point) {
    struct box box = pyramid->box;
    double unit = pyramid->unit, clearance = fmin(point.y - box.top, box.bottom - point.y);
    for (int i = 0; i < CLEARANCE_ROWS && clearance > 0; i++) {
        double y = box.top + (i + 0.5) * (box.bottom - box.top) / CLEARANCE_ROWS;
        struct row_extent row = pyramid->rows[(int)(y / unit)];
        double across = fmax(fmin(point.x - row.left * unit, row.right * unit - point.x), 0);
        if (row.valid > 0) /* a dropped line is no edge */
            clearance = fmin(clearance, sqrt(across * across + (y - point.y) * (y - point.y)));
    }
    return fmax(clearance, 0);
}
