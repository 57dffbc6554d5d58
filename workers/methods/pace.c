/* Each probe is the operation that dominates its workload, at a typical shape, in steps that keep every
 * thread or multiprocessor busy for some milliseconds. */
#include "workers/methods/pace.h"

#include "workers/methods/reduction_steps.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { BANDS = 200, VECTORS = 32, VERTICES = 8192, ARCS = 16, WINDOW_WIDTH = 128 };

static const double PROBE_SECONDS = 0.15;

struct trial_run {
    struct stream *stream;
    struct scope *scope;
    bool is_gpu;
    int lanes;   /* threads or multiprocessors */
    double work; /* in a step */
    union {
        struct {
            const float *source;
            struct staging strip;
            struct tall_gram gram;
        };
        struct {
            void *written;
            struct resample resample;
        };
        struct kpca_product product;
        struct paths_find paths;
        struct cnn_predict predict;
    };
};

static void *zeros(const struct trial_run *self, size_t count, size_t size, struct error *err) {
    void *memory = device_alloc(self->stream, self->scope, count, size, err);
    if (memory)
        device_zero(self->stream, memory, count * size);
    return memory;
}

static struct tall zero_rows(const struct trial_run *self, int64_t rows, int columns, struct error *err) {
    return (struct tall){zeros(self, rows * columns, sizeof(float), err), columns, columns};
}

static bool stream_open(struct trial_run *self, struct error *err) {
    enum { PIXELS = 16384 };
    self->work = PIXELS;
    self->source = SCOPE_NEW(self->scope, float, (size_t)PIXELS *BANDS, err);
    double *sums = zeros(self, (size_t)BANDS * BANDS, sizeof *sums, err);
    if (!self->source || !sums ||
        !device_staging(self->stream, self->scope, sizeof(float) * PIXELS * BANDS, &self->strip, err))
        return false;
    struct tall pixels = {self->strip.device, BANDS, BANDS};
    self->gram = (struct tall_gram){PIXELS, pixels, pixels, .sums = sums};
    return true;
}

/* The host's threads stand for the reading, which a GPU waits for too. */
static void stream_step(const struct trial_run *self) {
#pragma omp parallel for
    for (int64_t pixel = 0; pixel < self->gram.rows; pixel++)
        memcpy((float *)self->strip.host + pixel * BANDS, self->source + pixel * BANDS,
               sizeof(float) * BANDS);
    device_copy(self->stream, self->strip.device, self->strip.host, sizeof(float) * BANDS * self->gram.rows);
    self->stream->backend->tall_gram(self->stream, &self->gram);
}

static bool resampling_open(struct trial_run *self, struct error *err) {
    enum { SIDE = 256, PLANES = 32 };
    int64_t size = (int64_t)SIDE * SIDE;
    struct affine turn = affine_similarity(0.9, 0.1, (struct point){SIDE / 2., SIDE / 2.},
                                           (struct point){SIDE / 2., SIDE / 2.});
    struct row_window window = {zeros(self, size * PLANES + RESAMPLE_SLACK, sizeof(float), err), SIDE, SIDE,
                                PLANES, -1};
    self->written = SCOPE_NEW(self->scope, float, size *PLANES, err);
    self->work = (double)size;
    self->resample = (struct resample){window,
                                       {turn, .onward = AFFINE_IDENTITY},
                                       filter_for(INTERPOLATION_CUBIC, &turn),
                                       .width = SIDE,
                                       .rows = SIDE,
                                       .out = zeros(self, size * PLANES, sizeof(float), err)};
    return window.samples && self->written && self->resample.out;
}

/* A GPU's rows come back to the host, and one thread then writes them: the copy stands for that. */
static void resampling_step(const struct trial_run *self) {
    const struct row_window *window = &self->resample.window;
    size_t bytes = sizeof(float) * window->width * window->height * window->bands;
    self->stream->backend->resample(self->stream, &self->resample);
    if (self->is_gpu)
        device_copy(self->stream, self->written, self->resample.out, bytes);
}

static bool kernel_open(struct trial_run *self, struct error *err) {
    int64_t rows = (int64_t)KPCA_TILE * self->lanes * (self->is_gpu ? 1 : 4);
    int64_t columns = self->is_gpu ? 32768 : 2 * KPCA_TILE;
    struct tall points = zero_rows(self, GREATER(rows, columns), BANDS, err);
    self->work = (double)(rows * columns);
    self->product = (struct kpca_product){{.gamma = 1},
                                          {points, rows},
                                          {points, columns},
                                          zero_rows(self, columns, VECTORS, err),
                                          zero_rows(self, rows, VECTORS, err),
                                          .diagonal = -1,
                                          .half = true,
                                          .parts = 1};
    return points.data && self->product.vectors.data && self->product.product.data;
}

static void kernel_step(const struct trial_run *self) {
    self->stream->backend->kpca_product(self->stream, &self->product);
}

/* A ring with chords, whose paths are about as many hops long as a scene's. */
static bool paths_open(struct trial_run *self, struct error *err) {
    static const int chords[ARCS / 2] = {1, 2, 3, 29, 31, 37, 211, 223};
    int count = 2 * PATHS_BATCH * self->lanes;
    int32_t *starts = SCOPE_NEW(self->scope, int32_t, VERTICES + 1, err);
    int32_t *sources = SCOPE_NEW(self->scope, int32_t, count, err);
    struct arc *arcs = SCOPE_NEW(self->scope, struct arc, (size_t)VERTICES * ARCS, err);
    if (!starts || !sources || !arcs)
        return false;
    for (int at = 0; at < VERTICES * ARCS; at++) {
        int chord = at % ARCS / 2, to = at / ARCS + VERTICES + (at % 2 ? chords[chord] : -chords[chord]);
        arcs[at] = (struct arc){to % VERTICES, 1 + 0.1F * (float)chord};
        starts[at / ARCS + 1] = at + 1;
    }
    for (int i = 0; i < count; i++)
        sources[i] = i % VERTICES;
    struct graph graph = {
        VERTICES, device_view(self->stream, self->scope, starts, VERTICES + 1, sizeof *starts, err),
        device_view(self->stream, self->scope, arcs, (size_t)VERTICES * ARCS, sizeof *arcs, err), 0.7F};
    const int32_t *given = device_view(self->stream, self->scope, sources, count, sizeof *sources, err);
    self->work = count;
    self->paths = (struct paths_find){graph,       given,       given,
                                      count,       PATHS_BATCH, zero_rows(self, count, PATHS_BATCH, err).data,
                                      PATHS_BATCH, 1,           true};
    return graph.starts && graph.arcs && given && self->paths.distances;
}

static void paths_step(const struct trial_run *self) {
    self->stream->backend->paths_find(self->stream, &self->paths);
}

/* The published network. */
static bool network_open(struct trial_run *self, struct error *err) {
    struct cnn_shape shape = {BANDS, 20, 19, 100, .classes = 16};
    int rows = 4 * self->lanes, count = rows * WINDOW_WIDTH, pitch = spectra_pitch(BANDS);
    uint8_t *valid = SCOPE_NEW(self->scope, uint8_t, count, err);
    if (!valid)
        return false;
    memset(valid, 1, count);
    self->work = count;
    self->predict = (struct cnn_predict){
        shape,
        zeros(self, cnn_layout_of(&shape).size, sizeof(float), err),
        NULL,
        {WINDOW_WIDTH, rows, rows, BANDS, pitch, zeros(self, (size_t)count * pitch, sizeof(half_bits), err),
         .valid = device_upload(self->stream, self->scope, valid, count, 1, err)},
        {.count = count},
        zero_rows(self, count, shape.classes, err).data,
        count};
    const struct cnn_predict *made = &self->predict;
    return made->weights && made->window.spectra && made->window.valid && made->probabilities;
}

static void network_step(const struct trial_run *self) {
    self->stream->backend->cnn_predict(self->stream, &self->predict);
}

static const struct {
    bool (*open)(struct trial_run *self, struct error *err);
    void (*step)(const struct trial_run *self);
    double cores; /* of 3 GHz with AVX-512, that one multiprocessor of an H100 is worth */
} workloads[] = {
    [WORKLOAD_STREAM] = {stream_open, stream_step, 0.1},
    [WORKLOAD_RESAMPLING] = {resampling_open, resampling_step, 0.2},
    [WORKLOAD_KERNEL] = {kernel_open, kernel_step, 30},
    [WORKLOAD_PATHS] = {paths_open, paths_step, 2.5},
    [WORKLOAD_NETWORK] = {network_open, network_step, 10},
};

/* Against a core of 3 GHz with AVX-512, by its top clock, where the system gives that, and its vectors. */
static double core_rate(void) {
    char text[32] = "";
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "re");
    double kilohertz = file && fgets(text, sizeof text, file) ? strtod(text, NULL) : 0, vectors = 0.5;
    if (file)
        (void)fclose(file);
#ifdef __x86_64__
    vectors = __builtin_cpu_supports("avx512f") ? 1 : __builtin_cpu_supports("avx2") ? 0.6 : 0.2;
#endif
    return vectors * (kilohertz > 0 ? kilohertz / 3e6 : 1);
}

double pace_rate(const struct device_info *device, enum workload workload) {
    if (device->capability == 0)
        return core_rate() * LESSER(omp_get_max_threads(), device->processors);
    return workloads[workload].cores * device->processors / (device->capability >= 90 ? 1 : 3);
}

bool pace_measure(struct stream *stream, const struct team *team, enum workload workload, double *speed,
                  struct error *err) {
    SCOPED struct scope scope = {0};
    bool is_gpu = stream->device.capability > 0;
    struct trial_run probe = {stream, &scope, is_gpu,
                              .lanes = is_gpu ? stream->device.processors : omp_get_max_threads()};
    if (!workloads[workload].open(&probe, err))
        return false;
    workloads[workload].step(&probe); /* the first loads kernels and touches memory */
    if (!device_wait(stream, err) || !team_meet(team, err))
        return false;
    double start = clock_seconds(), seconds = 0;
    int steps = 0;
    for (; seconds < PROBE_SECONDS; steps++) {
        workloads[workload].step(&probe);
        if (!device_wait(stream, err))
            return false;
        seconds = clock_seconds() - start;
    }
    *speed = probe.work * steps / seconds;
    return true;
}
