/* Times the Cube CNN's methods on data that are already on the device. Prints JSON.
 *
 *     cube_cnn_resident cpu|cuda IMAGE SIDE BANDS FILTERS HIDDEN CLASSES BATCH NETWORKS
 *
 * The cube is IMAGE, repeated to SIDE x SIDE x BANDS in float32. Training is the paper's, on 8200 samples;
 * its time includes drawing the batches and watching the loss. Classifying ends with the map on the host. */
#include "bench/driver.h"
#include "workers/formats/formats.h"
#include "workers/formats/raster.h"
#include "workers/methods/cnn_classify.h"
#include "workers/methods/cnn_fit.h"

#include <stdlib.h>

enum { SAMPLES = 8200, ROUNDS = 5, MOST_NETWORKS = 64 };

struct bench {
    struct task task;
    struct cube cube;
    float *host;
    struct cnn_model model;
    int batch, networks;
};

static bool read_host(void *context, int first_row, int rows, void *data, struct error *err) {
    (void)err;
    const struct bench *bench = context;
    memcpy(data, (char *)bench->host + first_row * cube_row_bytes(&bench->cube),
           rows * cube_row_bytes(&bench->cube));
    return true;
}

static bool open_cube(void *context, int index, struct scope *scope, struct cube *cube, struct error *err) {
    (void)index, (void)scope, (void)err;
    *cube = ((const struct bench *)context)->cube;
    return true;
}

static bool make_cube(struct bench *bench, const char *path, int side, int bands, struct error *err) {
    struct scope *scope = bench->task.scope;
    struct raster *raster = raster_open(scope, &(struct file){"image", path, .path = path}, err);
    if (!raster)
        return false;
    struct strip image = raster_strip(raster, raster->height, NULL);
    struct strides strides = strip_strides(&image);
    size_t count = (size_t)side * side * bands;
    struct band_coding *coding = SCOPE_NEW(scope, struct band_coding, bands, err);
    image.data = scope_alloc(scope, strip_bytes(&image), 1, err);
    bench->host = SCOPE_NEW(scope, float, count, err);
    if (!coding || !image.data || !bench->host || !raster_read(raster, 0, raster->height, image.data, err))
        return false;
    for (int band = 0; band < bands; band++)
        coding[band] = (struct band_coding){1, 0, NAN};
#pragma omp parallel for
    for (int64_t pixel = 0; pixel < (int64_t)side * side; pixel++) {
        int64_t start = pixel / side % image.rows * strides.y + pixel % side % image.width * strides.x;
        for (int band = 0; band < bands; band++)
            bench->host[pixel * bands + band] =
                (float)sample_at(image.data, image.type, start + band * image.bands / bands * strides.band);
    }
    bench->cube = (struct cube){
        side,
        side,
        bands,
        SAMPLE_F32,
        INTERLEAVE_BIP,
        1,
        coding,
        read_host,
        bench,
        .resident = device_upload(bench->task.stream, scope, bench->host, count, sizeof(float), err)};
    return bench->cube.resident;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of all but the first. */
static double typical(double seconds[ROUNDS + 1]) {
    qsort(seconds + 1, ROUNDS, sizeof *seconds, by_value);
    return seconds[1 + ROUNDS / 2];
}

static bool time_training(struct bench *bench, const struct cubes *cubes, struct error *err) {
    static uint16_t labels[SAMPLES];
    static uint8_t roles[SAMPLES];
    static int64_t pixels[SAMPLES];
    struct task *task = &bench->task;
    const struct cnn_shape *shape = &bench->model.shape;
    for (int i = 0; i < SAMPLES; i++) {
        labels[i] = 1 + i * shape->classes / SAMPLES;
        roles[i] = ROLE_TRAIN;
        pixels[i] = i;
    }
    struct ground_truth truth = {&(struct tile){bench->cube.width, bench->cube.height, 0}, 1, SAMPLES,
                                 shape->classes, labels};
    struct cnn_samples samples = {&truth,
                                  SAMPLES,
                                  pixels,
                                  {0, -1},
                                  0,
                                  DEVICE_NEW(task->stream, task->scope, half_bits,
                                             (size_t)SAMPLES * CONTEXT_SPECTRA * spectra_pitch(shape->bands),
                                             err)};
    int epoch = DIVIDE_UP(SAMPLES, bench->batch),
        steps = epoch * (task->stream->backend->shares_host_memory ? 1 : 10);
    struct cnn_recipe recipe = {
        *shape, {OPTIMIZER_SGD, 0, 0}, SCHEDULE_PLATEAU, 0.04, bench->batch, steps * (ROUNDS + 1), epoch,
        false};
    struct cnn_student students[MOST_NETWORKS];
    for (int i = 0; i < bench->networks; i++)
        students[i] = (struct cnn_student){roles, ROLE_TRAIN, CONTEXT_3X3, i};
    struct cnn_fit *fit = cnn_fit_open(task->stream, task->scope, &recipe, students, bench->networks, err);
    float *weights = SCOPE_NEW(task->scope, float, cnn_layout_of(shape).size, err);
    if (!fit || !weights || !samples.table ||
        !cnn_samples_gather(task, cubes, &bench->model.survey, &samples, err))
        return false;
    double seconds[ROUNDS + 1];
    for (int round = 0; round <= ROUNDS; round++) {
        double start = clock_seconds();
        if (!cnn_fit_run(task, fit, &samples, steps * (round + 1), "", err))
            return false;
        seconds[round] = clock_seconds() - start;
    }
    printf("{\"step_seconds\": %g, \"first_loss\": %g, \"last_loss\": %g", typical(seconds) / steps,
           cnn_fit_loss(fit, 0, 0, epoch), cnn_fit_loss(fit, 0, recipe.steps - epoch, recipe.steps));
    device_copy(task->stream, weights, cnn_fit_weights(fit, 0), sizeof(float) * cnn_layout_of(shape).size);
    bench->model.weights = weights;
    return device_wait(task->stream, err);
}

static bool discard(void *context, const struct map_rows *rows, struct error *err) {
    (void)context, (void)rows, (void)err;
    return true;
}

static bool time_classifying(struct bench *bench, const char *name, enum context context, bool smoothing,
                             struct error *err) {
    double seconds[ROUNDS + 1];
    bench->model.context = context;
    bench->model.smoothing = smoothing;
    for (int round = 0; round <= ROUNDS; round++) {
        double start = clock_seconds();
        if (!cnn_classify(&bench->task, NULL, &bench->model, &bench->cube, discard, NULL, err))
            return false;
        seconds[round] = clock_seconds() - start;
    }
    printf(", \"%s\": %g", name, (double)bench->cube.width * bench->cube.height / typical(seconds));
    return true;
}

static bool run_all(struct stream *stream, int count, char **arguments, struct error *err) {
    SCOPED struct scope scope = {0};
    static uint16_t numbers[CNN_MAX_CLASSES];
    static const bool flagged[SPECTRA_MAX_BANDS];
    enum { SIDE = 1, BANDS, FILTERS, HIDDEN, CLASSES, BATCH, NETWORKS, ARGUMENTS };
    int given[ARGUMENTS] = {0};
    for (int i = SIDE; i < LESSER(count, ARGUMENTS); i++)
        given[i] = (int)strtol(arguments[i], NULL, 10);
    struct cnn_shape shape = {given[BANDS],  given[FILTERS], cnn_default_kernel_length(given[BANDS]),
                              given[HIDDEN], given[CLASSES], ACTIVATION_TANH};
    if (!cnn_shape_is_possible(&shape) || given[SIDE] < sqrt(SAMPLES) || given[BATCH] < 1 ||
        given[NETWORKS] < 1 || given[NETWORKS] > MOST_NETWORKS)
        return FAIL(err, ERROR_INPUT, NULL,
                    "Give DEVICE IMAGE SIDE BANDS FILTERS HIDDEN CLASSES BATCH NETWORKS.");
    struct bench bench = {
        {stream, .scope = &scope}, .model = {shape, .numbers = numbers}, given[BATCH], given[NETWORKS]};
    struct cubes cubes = {1, open_cube, &bench};
    formats_start();
    bool done = make_cube(&bench, arguments[0], given[SIDE], shape.bands, err) &&
                band_survey(&bench.task, &cubes, flagged, true, &bench.model.survey, err) &&
                time_training(&bench, &cubes, err) &&
                time_classifying(&bench, "paper_pixels_per_second", CONTEXT_3X3, false, err) &&
                time_classifying(&bench, "smoothed_pixels_per_second", CONTEXT_3X3, true, err) &&
                time_classifying(&bench, "rings_pixels_per_second", CONTEXT_RINGS, true, err);
    puts("}");
    return done;
}

int main(int count, char **arguments) {
    return driver_main(count, arguments, run_all);
}
