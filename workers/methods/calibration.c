/* A lane reads a strip of whole blocks, then calibrates and writes it in slices. On the CPU a slice is small
 * enough to be written from the cache; on a GPU it is large enough to hide the cost of waiting for it. */
#include "workers/methods/calibration.h"
#include "workers/methods/lanes.h"

enum {
    SLICE_BYTES_CPU = 1 << 20,
    SLICE_BYTES_GPU = 4 << 20,
    BAND_WRITE_BYTES = 128 << 10, /* so that a slice holds whole strips of the result */
    SLICE_BYTES_MOST = 16 << 20,
};

enum role { ROLE_SCENE, ROLE_DARK, ROLE_WHITE, ROLE_COUNT };

/* A calibration, cut up, with its constants on the device. */
struct prepared {
    const struct calibration *calibration;
    int64_t strip_rows, slice_rows;
    const struct calibration_source *sources[ROLE_COUNT];
    const struct band_calibration *bands[ROLE_COUNT];
    const float *lines[ROLE_COUNT];
};

struct lane {
    struct staging stored[ROLE_COUNT], values[ROLE_COUNT];
    double reading, computing, writing;
};

struct pipeline {
    struct stream *stream;
    struct prepared *prepared;
    int count;
    int64_t strips, most_strips; /* in all, and of any one raster */
    int64_t stored_bytes[ROLE_COUNT], value_bytes[ROLE_COUNT];
    struct lane *lanes;
};

static struct strip strip_of(const struct calibration_source *source, int64_t rows, void *data) {
    struct strip strip = source->shape;
    strip.rows = rows;
    strip.data = data;
    return strip;
}

static struct strip values_of(const struct calibration_source *source, int64_t rows, void *data) {
    return (struct strip){data, SAMPLE_F32, INTERLEAVE_BSQ, source->shape.width, rows, source->band_count};
}

static void cut(struct prepared *prepared, bool on_cpu) {
    const struct calibration_source *scene = prepared->sources[ROLE_SCENE];
    int64_t bytes = CLAMP((int64_t)scene->band_count * BAND_WRITE_BYTES,
                          on_cpu ? SLICE_BYTES_CPU : SLICE_BYTES_GPU, SLICE_BYTES_MOST);
    /* By the stored bands, which may be many more than those chosen. */
    int64_t row_bytes = scene->shape.width * scene->shape.bands * (int64_t)sizeof(float), block_rows = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (prepared->sources[role])
            block_rows = GREATER(block_rows, prepared->sources[role]->block_rows);
    int64_t rows = nesting_rows(bytes / row_bytes);
    prepared->strip_rows = LESSER(GREATER(rows / block_rows, 1) * block_rows, scene->shape.rows);
    prepared->slice_rows = LESSER(rows, prepared->strip_rows);
}

static bool prepare(struct pipeline *pipeline, struct scope *scope, const struct calibration *calibration,
                    struct prepared *prepared, struct error *err) {
    const struct calibration_source *scene = &calibration->scene;
    const float *lines[ROLE_COUNT] = {NULL, calibration->dark.line, calibration->white.line};
    *prepared =
        (struct prepared){calibration, .sources = {scene, calibration->dark.frame, calibration->white.frame}};
    cut(prepared, pipeline->stream->backend->shares_host_memory);
    int64_t strips = DIVIDE_UP(scene->shape.rows, prepared->strip_rows);
    pipeline->strips += strips;
    pipeline->most_strips = GREATER(pipeline->most_strips, strips);
    for (int role = 0; role < ROLE_COUNT; role++) {
        const struct calibration_source *source = prepared->sources[role];
        if (source) {
            struct strip stored = strip_of(source, prepared->strip_rows, NULL);
            struct strip values = values_of(source, prepared->slice_rows, NULL);
            pipeline->stored_bytes[role] = GREATER(pipeline->stored_bytes[role], strip_bytes(&stored));
            pipeline->value_bytes[role] = GREATER(pipeline->value_bytes[role], strip_bytes(&values));
            prepared->bands[role] = device_upload(pipeline->stream, scope, source->bands,
                                                  (size_t)source->band_count, sizeof *source->bands, err);
            if (!prepared->bands[role])
                return false;
        } else if (lines[role]) {
            prepared->lines[role] =
                device_upload(pipeline->stream, scope, lines[role],
                              (size_t)(scene->band_count * scene->shape.width), sizeof(float), err);
            if (!prepared->lines[role])
                return false;
        }
    }
    return true;
}

static bool equip(const struct pipeline *pipeline, struct scope *scope, struct lane *lane,
                  struct error *err) {
    for (int role = 0; role < ROLE_COUNT; role++)
        if (pipeline->stored_bytes[role] &&
            !(device_staging(pipeline->stream, scope, (size_t)pipeline->stored_bytes[role],
                             &lane->stored[role], err) &&
              device_staging(pipeline->stream, scope, (size_t)pipeline->value_bytes[role],
                             &lane->values[role], err)))
            return false;
    return true;
}

/* Adds the time since `*clock` to a total, and restarts the clock. */
static void charge(double *total, double *clock) {
    double now = clock_seconds();
    *total += now - *clock;
    *clock = now;
}

static bool read_strip(struct stream *stream, const struct prepared *prepared, struct lane *lane,
                       int64_t first_row, int64_t rows, struct error *err) {
    for (int role = 0; role < ROLE_COUNT; role++) {
        const struct calibration_source *source = prepared->sources[role];
        if (!source)
            continue;
        struct strip strip = strip_of(source, rows, lane->stored[role].host);
        if (!source->read(source->context, first_row, rows, strip.data, err))
            return false;
        device_copy(stream, lane->stored[role].device, strip.data, (size_t)strip_bytes(&strip));
    }
    return true;
}

/* Fills `values`, in host memory, from the lane's strip of `strip_rows` rows. */
static bool compute_slice(struct stream *stream, const struct prepared *prepared, struct lane *lane,
                          int64_t strip_rows, int64_t first_row, const struct strip *values,
                          struct error *err) {
    struct reference_frame frames[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        const struct calibration_source *source = prepared->sources[role];
        frames[role] = source ? (struct reference_frame){lane->values[role].device, values->rows}
                              : (struct reference_frame){prepared->lines[role], 1};
        if (source)
            DEVICE_RUN(stream, calibrate, .input = strip_of(source, strip_rows, lane->stored[role].device),
                       .first_row = first_row, .rows = values->rows, .bands = prepared->bands[role],
                       .band_count = values->bands, .output = lane->values[role].device);
    }
    float *result = lane->values[ROLE_SCENE].device;
    if (frames[ROLE_WHITE].values)
        DEVICE_RUN(stream, flat_field, .values = result, .width = values->width, .rows = values->rows,
                   .bands = values->bands, .dark = frames[ROLE_DARK], .white = frames[ROLE_WHITE]);
    device_copy(stream, values->data, result, (size_t)strip_bytes(values));
    return device_wait(stream, err);
}

/* Items go round the rasters, so that the lanes are spread over the files that they read and write. */
static bool run_strip(void *context, int lane_number, int64_t item, struct error *err) {
    struct pipeline *pipeline = context;
    struct lane *lane = &pipeline->lanes[lane_number];
    const struct prepared *prepared = &pipeline->prepared[item % pipeline->count];
    const struct calibration *calibration = prepared->calibration;
    int64_t first_row = item / pipeline->count * prepared->strip_rows;
    int64_t rows = LESSER(prepared->strip_rows, calibration->scene.shape.rows - first_row);
    double clock = clock_seconds();
    if (rows > 0 && !read_strip(pipeline->stream, prepared, lane, first_row, rows, err))
        return false;
    charge(&lane->reading, &clock);
    for (int64_t row = 0; row < rows; row += prepared->slice_rows) {
        struct strip values = values_of(&calibration->scene, LESSER(prepared->slice_rows, rows - row),
                                        lane->values[ROLE_SCENE].host);
        if (!compute_slice(pipeline->stream, prepared, lane, rows, row, &values, err))
            return false;
        charge(&lane->computing, &clock);
        if (!calibration->write(calibration->context, lane_number, &values, first_row + row, err))
            return false;
        charge(&lane->writing, &clock);
    }
    return true;
}

bool calibration_run(struct task *task, const struct calibration *calibrations, int count,
                     struct calibration_pass *pass, struct error *err) {
    SCOPED struct scope local = {0};
    struct pipeline pipeline = {task->stream, SCOPE_NEW(&local, struct prepared, count, err), .count = count};
    if (!pipeline.prepared)
        return false;
    for (int i = 0; i < count; i++)
        if (!prepare(&pipeline, &local, &calibrations[i], &pipeline.prepared[i], err))
            return false;
    int64_t lane_bytes = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        lane_bytes += pipeline.stored_bytes[role] + pipeline.value_bytes[role];
    struct lanes lanes = {.count = pass->in_order ? 1 : lanes_count(pipeline.strips, lane_bytes),
                          .items = pipeline.most_strips * count,
                          .run = run_strip,
                          .context = &pipeline,
                          .stage = pass->stage,
                          .begin = pass->begin,
                          .end = pass->end};
    pipeline.lanes = SCOPE_NEW(&local, struct lane, lanes.count, err);
    if (!pipeline.lanes)
        return false;
    for (int i = 0; i < lanes.count; i++)
        if (!equip(&pipeline, &local, &pipeline.lanes[i], err))
            return false;
    if (!lanes_run(task, &lanes, err))
        return false;
    for (int i = 0; i < lanes.count; i++) {
        pass->reading += pipeline.lanes[i].reading / lanes.count;
        pass->computing += pipeline.lanes[i].computing / lanes.count;
        pass->writing += pipeline.lanes[i].writing / lanes.count;
    }
    return true;
}
