#include "workers/methods/resampling.h"

#include "workers/methods/feed.h"

static const int64_t ALLOWANCE = (int64_t)3 << 30;
enum { STRIPS_IN_ALLOWANCE = 96 };

struct run {
    const struct resampling *job;
    struct task *task;
    struct share rows; /* of the output */
    int64_t allowance, window_pixels;
    int strip_rows, strips;
    bool upward; /* the strips go from the bottom, so that the source is still read from the top */
    int read_rows;
    struct resample resample;
    const struct band_coding *coding;
    struct feed *feed;
    struct staging outputs[2];
    int loaded;    /* the source's rows before this have passed through the window */
    double margin; /* rows of the source that the bend and the filter may add on either side */
    double progress;
};

static int64_t output_size(const struct resampling *job) {
    return job->verbatim ? sample_size(job->cube->type) : (int)sizeof(float);
}

static struct share strip_of(const struct run *run, int index) {
    int64_t first = (int64_t)(run->upward ? run->strips - 1 - index : index) * run->strip_rows;
    return (struct share){run->rows.first + first, LESSER(run->strip_rows, run->rows.count - first)};
}

/* The most that the bend moves a position along the source's rows. */
static double bend_reach(const struct route *route) {
    double reach = 0;
    for (int i = 0; route->bend.nodes && i < BEND_NODES; i++)
        reach = fmax(reach, fabs(route->onward.yx * route->bend.nodes[i].x +
                                 route->onward.yy * route->bend.nodes[i].y));
    return reach;
}

/* The source's rows that a strip of the output needs, widened to whole reads. */
static struct share rows_needed(const struct run *run, struct share strip) {
    const struct resampling *job = run->job;
    struct affine map = affine_compose(job->route.onward, job->route.map);
    double margin = run->margin;
    struct box box =
        box_map(map, (struct box){0, (double)strip.first, job->width, (double)(strip.first + strip.count)});
    int top = (int)CLAMP(box.top - margin, 0, job->cube->height),
        bottom = (int)CLAMP(box.bottom + margin, 0, job->cube->height);
    if (top == bottom)
        return (struct share){0, 0};
    top -= top % run->read_rows;
    return (struct share){top, LESSER(ROUND_UP(bottom, run->read_rows), job->cube->height) - top};
}

/* Sizes the window, with as many bands as the allowance holds. */
static bool plan_window(struct run *run, struct row_window *window, struct error *err) {
    const struct resampling *job = run->job;
    const struct cube *cube = job->cube;
    int64_t rows = 1, allowance = run->allowance;
    for (int i = 0; i < run->strips; i++)
        while (rows < rows_needed(run, strip_of(run, i)).count)
            rows *= 2;
    int64_t stride = run->window_pixels = LESSER(rows, cube->height) * cube->width,
            bands = allowance / (stride * output_size(job));
    *window =
        (struct row_window){NULL, cube->width, cube->height, (int)LESSER(bands, cube->bands), (int)rows - 1};
    return bands > 0 ||
           FAIL(err, ERROR_TOO_LARGE, job->field,
                "At this angle and scale, resampling would hold %.1f GB of one band at once; the limit is "
                "%.1f GB. Cut the image into parts, or ask for the report alone.",
                (double)(stride * output_size(job)) / 1e9, (double)allowance / 1e9);
}

static bool open_buffers(struct run *run, struct scope *scope, struct error *err) {
    const struct resampling *job = run->job;
    struct stream *stream = run->task->stream;
    struct row_window *window = &run->resample.window;
    struct bend *bend = &run->resample.route.bend;
    if (bend->nodes &&
        !(bend->nodes = device_upload(stream, scope, bend->nodes, BEND_NODES, sizeof *bend->nodes, err)))
        return false;
    window->samples = device_alloc(stream, scope, run->window_pixels * window->bands + RESAMPLE_SLACK,
                                   output_size(job), err);
    run->coding = device_upload(stream, scope, job->cube->coding, job->cube->bands, sizeof *run->coding, err);
    run->feed = feed_open(stream, scope, job->cube, run->read_rows, err);
    bool opened = window->samples && run->coding && run->feed;
    for (int i = 0; opened && i < 2; i++)
        opened =
            device_staging(stream, scope, output_size(job) * window->bands * run->strip_rows * job->width,
                           &run->outputs[i], err);
    return opened;
}

static bool load_rows(struct run *run, int first_band, struct share needed, struct error *err) {
    const struct cube *cube = run->job->cube;
    struct stream *stream = run->task->stream;
    for (run->loaded = GREATER(run->loaded, (int)needed.first); run->loaded < needed.first + needed.count;
         run->loaded += run->read_rows) {
        struct strip strip;
        if (!task_progress(run->task, run->progress, "resampling", err) ||
            !feed_load(run->feed, run->loaded, LESSER(run->read_rows, cube->height - run->loaded), &strip,
                       err))
            return false;
        DEVICE_RUN(stream, window_load, strip, run->job->verbatim ? NULL : run->coding, first_band,
                   run->loaded, run->resample.window);
    }
    return true;
}

/* A strip is handed over while the device works on the next. */
static bool move_bands(struct run *run, int first_band, struct error *err) {
    const struct resampling *job = run->job;
    struct stream *stream = run->task->stream;
    struct resample *resample = &run->resample;
    int bands = resample->window.bands = LESSER(resample->window.bands, job->cube->bands - first_band);
    struct resampled_rows ready = {0};
    struct marker *made = NULL;
    run->loaded = 0;
    for (int i = 0; i < run->strips; i++) {
        struct share strip = strip_of(run, i);
        const struct staging *output = &run->outputs[i % 2];
        run->progress = (first_band + (double)bands * i / run->strips) / job->cube->bands;
        if (!task_progress(run->task, run->progress, "resampling", err) ||
            !load_rows(run, first_band, rows_needed(run, strip), err))
            return false;
        resample->first_row = (int)strip.first;
        resample->rows = (int)strip.count;
        resample->out = output->device;
        stream->backend->resample(stream, resample);
        device_copy(stream, output->host, output->device,
                    output_size(job) * bands * strip.count * job->width);
        struct marker *next = device_mark(stream);
        if (i > 0 && !(device_wait_for(stream, made, err) && job->take(job->context, &ready, err)))
            return false;
        ready = (struct resampled_rows){first_band, bands, (int)strip.first, (int)strip.count, output->host};
        made = next;
    }
    return device_wait_for(stream, made, err) && job->take(job->context, &ready, err);
}

bool resampling_run(struct task *task, const struct team *team, const struct resampling *job,
                    struct error *err) {
    SCOPED struct scope scope = {0};
    const struct cube *cube = job->cube;
    struct affine map = affine_compose(job->route.onward, job->route.map);
    struct filter filter = filter_for(job->kind, &map);
    struct run run = {job,
                      task,
                      team_share((struct sharing){team, job->height, 1}),
                      job->allowance ? job->allowance : ALLOWANCE,
                      .upward = map.yy < 0,
                      .margin = bend_reach(&job->route) + filter_radius(filter.kind) * filter.stretch_y + 2,
                      .resample = {.route = job->route,
                                   filter,
                                   job->verbatim ? sample_size(cube->type) : 0,
                                   job->outside,
                                   job->width}};
    if (run.rows.count == 0)
        return true;
    run.read_rows = (int)CLAMP(run.allowance / 16 / cube_row_bytes(cube), 1, cube_strip_rows(cube, 0));
    if (team_size(team) > 1) /* whole reads would take in the other ranks' rows */
        run.read_rows = LESSER(run.read_rows, ROUND_UP(DIVIDE_UP((int)run.rows.count, 8), cube->block_rows));
    /* When shrinking, a strip is sized by the source's rows under it. */
    double row_bytes =
        (double)(output_size(job) * cube->bands) * fmax(job->width, cube->width * fabs(map.yy));
    int64_t strip_rows = nesting_rows((int64_t)((double)run.allowance / STRIPS_IN_ALLOWANCE / row_bytes));
    run.strip_rows = (int)LESSER(strip_rows, run.rows.count);
    run.strips = (int)DIVIDE_UP(run.rows.count, run.strip_rows);
    if (!plan_window(&run, &run.resample.window, err) || !open_buffers(&run, &scope, err))
        return false;
    for (int band = 0; band < cube->bands; band += run.resample.window.bands)
        if (!move_bands(&run, band, err))
            return false;
    return true;
}
