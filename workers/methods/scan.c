#include "workers/methods/scan.h"

#include "workers/methods/feed.h"

static bool upload_scaling(struct task *task, struct scope *scope, struct scan *scan, struct error *err) {
    const struct band_survey *survey = scan->survey;
    struct band_scaling *scaling = SCOPE_NEW(scope, struct band_scaling, survey->bands, err);
    if (!scaling)
        return false;
    for (int band = 0; band < survey->bands; band++) {
        const struct band_coding *coding = &scan->cube.coding[survey->sources[band]];
        scaling[band] = (struct band_scaling){
            coding->nodata, (float)((survey->means[band] - coding->offset) / coding->scale),
            (float)(coding->scale / survey->deviations[band]), survey->sources[band]};
    }
    scan->scaling = device_upload(task->stream, scope, scaling, survey->bands, sizeof *scaling, err);
    return scan->scaling;
}

bool scan_open(struct task *task, struct scope *scope, struct scan *scan, struct error *err) {
    const struct cube *cube = &scan->cube;
    struct window *window = &scan->window;
    int pitch = spectra_pitch(scan->survey->bands);
    scan->strip_rows = cube_strip_rows(cube, scan->working_bytes + (int64_t)pitch * (scan->rings ? 6 : 2));
    if (cube->resident)
        scan->strip_rows = LESSER(8 * scan->strip_rows, cube->height);
    int capacity =
        LESSER(scan->strip_rows + 2 * scan_reach(scan->rings) + 1 + scan->rows_behind, cube->height);
    size_t pixels = (size_t)capacity * cube->width;
    *window = (struct window){cube->width, cube->height, capacity, scan->survey->bands, .pitch = pitch};
    window->spectra = DEVICE_NEW(task->stream, scope, half_bits, pixels * pitch, err);
    window->valid = DEVICE_NEW(task->stream, scope, uint8_t, pixels, err);
    window->sums = scan->rings ? DEVICE_NEW(task->stream, scope, uint32_t, pixels * pitch, err) : NULL;
    if (!window->spectra || !window->valid || (scan->rings && !window->sums))
        return false;
    scan->feed = feed_open(task->stream, scope, cube, scan->strip_rows, err);
    return scan->feed && upload_scaling(task, scope, scan, err);
}

static bool load_strip(struct task *task, const struct scan *scan, int row, struct error *err) {
    struct strip strip;
    if (!feed_load(scan->feed, row, LESSER(scan->strip_rows, scan->cube.height - row), &strip, err))
        return false;
    DEVICE_RUN(task->stream, spectra_standardise, scan->window, strip, row, scan->scaling);
    if (scan->rings)
        DEVICE_RUN(task->stream, spectra_accumulate, scan->window, row, (int)strip.rows);
    return true;
}

bool scan_run(struct task *task, const struct scan *scan, scan_visitor *visit, void *context,
              struct error *err) {
    int height = scan->cube.height, visited = 0;
    for (int row = 0; row < height; row += scan->strip_rows) {
        int loaded = row + scan->strip_rows,
            ready = loaded >= height ? height : loaded - scan_reach(scan->rings);
        if (!task_progress(task, (double)visited / height, scan->stage, err) ||
            !load_strip(task, scan, row, err))
            return false;
        if (ready > visited && !visit(context, visited, ready, err))
            return false;
        visited = GREATER(visited, ready);
    }
    return device_wait(task->stream, err);
}
