#include "workers/methods/cnn_samples.h"

#include "workers/methods/scan.h"

struct gatherer {
    struct stream *stream;
    const struct cnn_samples *samples;
    struct scan scan;
    int first, count, done; /* the tile's samples */
    struct position *positions, *device_positions;
};

static bool gather_rows(void *context, int first_row, int end_row, struct error *err) {
    (void)first_row, (void)err;
    struct gatherer *self = context;
    struct pixels pixels = {.list = self->device_positions + self->done};
    while (self->done + pixels.count < self->count && self->positions[self->done + pixels.count].y < end_row)
        pixels.count++;
    const struct cnn_samples *samples = self->samples;
    for (int kind = CONTEXT_3X3; pixels.count && kind <= CONTEXT_RINGS; kind++) {
        int most = kind == CONTEXT_RINGS && samples->shift_stride ? CONTEXT_CENTRE : 0;
        for (int shift = -most; samples->first[kind] >= 0 && shift <= most; shift++) {
            int64_t at = samples->first[kind] + shift * samples->shift_stride + self->first + self->done;
            DEVICE_RUN(self->stream, spectra_gather, self->scan.window, pixels, kind,
                       samples->table + at * CONTEXT_SPECTRA * self->scan.window.pitch, shift);
        }
    }
    self->done += pixels.count;
    return true;
}

static bool gather_tile(struct task *task, const struct cubes *cubes, int index, struct gatherer *self,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    const struct tile *tile = &self->samples->truth->tiles[index];
    self->positions = SCOPE_NEW(&scope, struct position, self->count, err);
    if (!self->positions)
        return false;
    for (int i = 0; i < self->count; i++) {
        int64_t place = self->samples->pixels[self->first + i] - tile->first;
        self->positions[i] = (struct position){(int)(place % tile->width), (int)(place / tile->width)};
    }
    self->device_positions =
        device_upload(task->stream, &scope, self->positions, self->count, sizeof(struct position), err);
    return self->device_positions && cubes->open(cubes->context, index, &scope, &self->scan.cube, err) &&
           scan_open(task, &scope, &self->scan, err) && scan_run(task, &self->scan, gather_rows, self, err);
}

bool cnn_samples_gather(struct task *task, const struct cubes *cubes, const struct band_survey *survey,
                        const struct cnn_samples *samples, struct error *err) {
    for (int index = 0, first = 0; first < samples->count; index++) {
        const struct tile *tile = &samples->truth->tiles[index];
        struct gatherer self = {task->stream, samples, .first = first};
        self.scan = (struct scan){
            .survey = survey, .rings = samples->first[CONTEXT_RINGS] >= 0, .stage = "gathering samples"};
        while (first < samples->count && samples->pixels[first] < tile->first + tile_pixels(tile))
            first++;
        self.count = first - self.first;
        struct task part =
            task_part(task, (double)self.first / samples->count, (double)first / samples->count);
        if (self.count && !gather_tile(&part, cubes, index, &self, err))
            return false;
    }
    return true;
}

struct unlabeller {
    struct stream *stream;
    struct scan scan;
    uint16_t *labels; /* the tile's */
    uint8_t *valid;   /* a host copy of the window's */
    int64_t *count;
};

static bool unlabel_rows(void *context, int first_row, int end_row, struct error *err) {
    struct unlabeller *self = context;
    const struct window *window = &self->scan.window;
    device_copy(self->stream, self->valid, window->valid, (size_t)window->capacity * window->width);
    if (!device_wait(self->stream, err))
        return false;
    for (int y = first_row; y < end_row; y++) {
        uint16_t *labels = self->labels + (int64_t)y * window->width;
        const uint8_t *valid = self->valid + window_place(window, 0, y);
        for (int x = 0; x < window->width; x++)
            if (labels[x] && !valid[x]) {
                labels[x] = 0;
                ++*self->count;
            }
    }
    return true;
}

bool cnn_samples_unlabel_nodata(struct task *task, const struct cubes *cubes,
                                const struct band_survey *survey, struct ground_truth *truth, int64_t *count,
                                struct error *err) {
    for (int index = 0; index < truth->tile_count; index++) {
        SCOPED struct scope scope = {0};
        struct unlabeller self = {task->stream,
                                  {.survey = survey, .stage = "looking for no-data"},
                                  truth->labels + truth->tiles[index].first,
                                  .count = count};
        struct task part = task_step(task, index, truth->tile_count);
        if (!cubes->open(cubes->context, index, &scope, &self.scan.cube, err) ||
            !scan_open(&part, &scope, &self.scan, err))
            return false;
        self.valid =
            SCOPE_NEW(&scope, uint8_t, (size_t)self.scan.window.capacity * self.scan.window.width, err);
        if (!self.valid || !scan_run(&part, &self.scan, unlabel_rows, &self, err))
            return false;
    }
    return true;
}
