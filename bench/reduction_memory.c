/* Times KPCA or ISOMAP from an array in host memory to scores in host memory, and prints JSON.
 *
 *     reduction_memory DEVICE kpca|isomap PIXELS WIDTH HEIGHT BANDS COMPONENTS RUNS SCORES
 *
 * PIXELS is a file of float32 spectra. SCORES gets the last run's [COMPONENTS][HEIGHT][WIDTH] floats. */
#include "bench/driver.h"
#include "workers/methods/reduction.h"

#include <stdlib.h>

enum { MOST_STAGES = 8 };

/* Each stage's seconds, as the progress reports show them, and the longest wait for a chance to cancel. */
struct stopwatch {
    const char *stages[MOST_STAGES];
    double seconds[MOST_STAGES], last, longest;
    int current;
};

static bool note_stage(void *watcher, double fraction, const char *stage, struct error *err) {
    (void)fraction, (void)err;
    struct stopwatch *watch = watcher;
    double now = clock_seconds();
    watch->seconds[watch->current] += now - watch->last;
    watch->longest = GREATER(watch->longest, now - watch->last);
    watch->last = now;
    int at = 0;
    while (at < MOST_STAGES - 1 && watch->stages[at] && strcmp(watch->stages[at], stage) != 0)
        at++;
    watch->stages[watch->current = at] = stage;
    return true;
}

struct scores {
    float *planes;
    int64_t width, height, components;
};

static bool keep_rows(void *context, const struct score_rows *rows, struct error *err) {
    (void)err;
    const struct scores *scores = context;
    for (int64_t k = 0, size = rows->rows * scores->width; k < scores->components; k++)
        memcpy(scores->planes + (k * scores->height + rows->first_row) * scores->width,
               rows->planes + k * size, sizeof(float) * size);
    return true;
}

static void print_run(const struct reduction_fit *fit, const struct stopwatch *watch, double seconds) {
    printf("{\"seconds\": %g, \"longest\": %g, \"passes\": %d, \"exact\": %d, \"half\": %d, \"stages\": {",
           seconds, watch->longest, fit->passes, fit->exact, fit->model.half);
    for (int at = 0; at < MOST_STAGES && watch->stages[at]; at++)
        printf("%s\"%s\": %g", at ? ", " : "", watch->stages[at], watch->seconds[at]);
    for (int k = 0; k < fit->model.components; k++)
        printf("%s%.10g", k ? ", " : "}, \"eigenvalues\": [", fit->model.eigenvalues[k]);
    printf("]}");
}

static bool run_once(struct stream *stream, const struct reduction_request *request, struct staging pixels,
                     struct scores *scores, struct error *err) {
    SCOPED struct scope scope = {0};
    double start = clock_seconds();
    struct stopwatch watch = {.last = start};
    struct task task = {stream, &scope, note_stage, &watch, 0, 1};
    struct reduction_fit fit;
    const struct cube *cube = request->cube;
    struct score_sink sink = {keep_rows, scores};
    device_copy(stream, pixels.device, pixels.host, cube->height * cube_row_bytes(cube));
    if (!reduction_fit(&task, request, &fit, err) ||
        !(reduction_has_scores(&fit) ? reduction_scores(&task, NULL, &fit, cube, sink, err)
                                     : reduction_project(&task, NULL, &fit.model, cube, NULL, sink, err)))
        return false;
    print_run(&fit, &watch, clock_seconds() - start);
    return true;
}

static bool transfer(const char *path, bool writes, void *data, size_t bytes, struct error *err) {
    FILE *file = fopen(path, writes ? "wb" : "rb");
    bool is_whole = file && (writes ? fwrite(data, 1, bytes, file) : fread(data, 1, bytes, file)) == bytes;
    return (file && fclose(file) == 0 && is_whole) || FAIL(err, ERROR_FILE, NULL, "%s: cannot be used", path);
}

static bool run(struct stream *stream, int count, char **arguments, struct error *err) {
    SCOPED struct scope scope = {0};
    if (count != 8)
        return FAIL(err, ERROR_INPUT, NULL, "see the top of bench/reduction_memory.c for the arguments");
    int numbers[5];
    for (int i = 0; i < 5; i++)
        numbers[i] = (int)strtol(arguments[2 + i], NULL, 10);
    struct band_coding *coding = SCOPE_NEW(&scope, struct band_coding, numbers[2], err);
    struct cube cube = {numbers[0], numbers[1], numbers[2], SAMPLE_F32, INTERLEAVE_BIP, 1, .coding = coding};
    size_t bytes = cube.height * cube_row_bytes(&cube),
           values = (size_t)numbers[3] * cube.width * cube.height;
    struct scores scores = {SCOPE_NEW(&scope, float, values, err), cube.width, cube.height, numbers[3]};
    struct staging pixels;
    if (!coding || !scores.planes || !device_staging(stream, &scope, bytes, &pixels, err) ||
        !transfer(arguments[1], false, pixels.host, bytes, err))
        return false;
    for (int band = 0; band < cube.bands; band++)
        coding[band] = (struct band_coding){1, 0, NAN};
    cube.resident = pixels.device;
    struct reduction_request request = {strcmp(arguments[0], "kpca") ? REDUCTION_ISOMAP : REDUCTION_KPCA,
                                        .cube = &cube,
                                        .standardise = true,
                                        .components = numbers[3],
                                        .tolerance = 1e-5,
                                        .most_passes = 100,
                                        .neighbours = 15,
                                        .omits_points = true};
    for (int i = 0; i < numbers[4]; i++) {
        printf(i ? ", " : "[");
        if (!run_once(stream, &request, pixels, &scores, err))
            return false;
    }
    printf("]\n");
    return transfer(arguments[7], true, scores.planes, sizeof(float) * values, err);
}

int main(int count, char **arguments) {
    return driver_main(count, arguments, run);
}
