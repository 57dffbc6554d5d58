#include "workers/processes/common/chip_set.h"

#include "workers/formats/chip.h"
#include "workers/methods/lanes.h"

static const double MOST_WINDOW_BYTES = 8e9;

static bool list_chips(struct scope *scope, const struct file *source, struct folder *folder,
                       struct error *err) {
    if (!file_is_folder(source)) {
        *folder = (struct folder){SCOPE_NEW(scope, struct file, 1, err),
                                  SCOPE_NEW(scope, const char *, 1, err), .count = 1};
        if (!folder->files || !folder->names)
            return false;
        folder->files[0] = *source;
        folder->names[0] = file_name(source);
        return true;
    }
    if (!folder_list(scope, source, folder, err))
        return false;
    int kept = 0;
    for (int i = 0; i < folder->count; i++)
        if (chip_detect(&folder->files[i])) {
            folder->files[kept] = folder->files[i];
            folder->names[kept++] = folder->names[i];
        }
    folder->clutter += folder->count - kept;
    folder->count = kept;
    return kept || FAIL(err, ERROR_INPUT, source->field,
                        "%s holds no chips: no JPEG, PNG, TIFF or Phoenix files.", source->address);
}

bool chip_set_list(struct job *job, const struct file *source, struct chip_set *set, struct error *err) {
    double start = clock_seconds();
    *set = (struct chip_set){.source = source};
    bool listed = list_chips(job_task(job)->scope, source, &set->folder, err);
    job_time(job, PHASE_READ, clock_seconds() - start);
    return listed;
}

struct reader {
    struct scope *scope;
    const struct chip_reading *reading;
    struct chip_set *set;
    float *windows;
    size_t size; /* of a window */
};

static enum chip_status check_values(const struct reader *self, const struct file *file, float least,
                                     struct error *err) {
    if (isnan(least)) {
        error_set(err, ERROR_FILE, file->field,
                  "%s has pixels in its crop that are not numbers, or lie beyond %g.", file->address,
                  CHIP_MAX_VALUE);
        return CHIP_DAMAGED;
    }
    if (least < 0 && self->reading->non_negative) {
        error_set(err, ERROR_INPUT, file->field,
                  "%s has negative values, which NMF cannot take. Give magnitudes, not decibels, or train "
                  "with `pca`.",
                  file->address);
        return CHIP_NEGATIVE;
    }
    return CHIP_OK;
}

static enum chip_status cut_chip(const struct reader *self, const struct file *file, float *window,
                                 struct error *err) {
    SCOPED struct scope scope = {0};
    const struct chip_reading *reading = self->reading;
    struct chip chip;
    if (!chip_read(&scope, file, &chip, err))
        return err->kind == ERROR_TOO_LARGE ? CHIP_TOO_LARGE : CHIP_DAMAGED;
    if (LESSER(chip.width, chip.height) < reading->form.crop) {
        error_set(
            err, ERROR_INPUT, file->field,
            "%s is %d x %d pixels, smaller than the crop of %d. Chips are never resized: leave it out, or "
            "train with a smaller `crop`.",
            file->address, chip.width, chip.height, reading->form.crop);
        return CHIP_TOO_SMALL;
    }
    float least;
    return chip_window_cut(&reading->form, &reading->cut, chip.pixels, chip.width, chip.height, window,
                           &least, err)
               ? check_values(self, file, least, err)
               : CHIP_DAMAGED;
}

static bool read_one(void *context, int lane, int64_t index, struct error *err) {
    (void)lane;
    const struct reader *self = context;
    float *window = self->windows + index * self->size;
    if ((self->set->statuses[index] = cut_chip(self, &self->set->folder.files[index], window, err)) ==
        CHIP_OK)
        return true;
    memset(window, 0, sizeof *window * self->size);
    return !self->reading->strict && err->kind != ERROR_MEMORY &&
           (self->set->problems[index] = scope_printf(self->scope, err, "%s", err->detail));
}

bool chip_set_read(struct job *job, struct task *task, const struct chip_reading *reading,
                   struct chip_set *set, struct error *err) {
    double start = clock_seconds();
    int count = set->folder.count;
    size_t side = chip_side(&reading->form), bytes = sizeof(float) * side * side * count;
    if ((double)bytes > MOST_WINDOW_BYTES)
        return FAIL(
            err, ERROR_TOO_LARGE, set->source->field,
            "%d crops of %zu x %zu pixels take %.1f GB, over the limit of %.0f. Give fewer chips at a time.",
            count, side, side, (double)bytes / 1e9, MOST_WINDOW_BYTES / 1e9);
    struct staging windows;
    set->statuses = SCOPE_NEW(task->scope, enum chip_status, count, err);
    set->problems = SCOPE_NEW(task->scope, const char *, count, err);
    if (!set->statuses || !set->problems || !device_staging(task->stream, task->scope, bytes, &windows, err))
        return false;
    struct reader reader = {task->scope, reading, set, windows.host, side * side};
    struct lanes lanes = {lanes_count(count, 0), count, read_one, &reader, "decoding the chips", 0, 1};
    if (!lanes_run(task, &lanes, err))
        return false;
    job_time(job, PHASE_READ, clock_seconds() - start);
    device_copy(task->stream, windows.device, windows.host, bytes);
    set->windows = (struct sar_windows){windows.device, count};
    return true;
}
