/* Times the calibration kernel on a resident 10,000 x 10,000 band, beside a copy of its output on the same
 * device. Both count the bytes read and the bytes written. Prints JSON.
 *
 *     calibrate_kernel cpu|cuda */
#include "bench/driver.h"

enum { SIDE = 10000, PIXELS = SIDE * SIDE, ROUNDS = 3, COPY_PARTS = 400 };

static const struct variant {
    const char *name;
    enum sample_type type;
    struct band_calibration band;
} variants[] = {
    {"uint8 to radiance", SAMPLE_U8, {0, 0.7787, -6.98, NAN, .fill = 0}},
    {"uint16 to reflectance", SAMPLE_U16, {0, 2e-5, -0.1, NAN, .fill = 0}},
    {"uint16 to kelvin", SAMPLE_U16, {0, 3.342e-4, 0.1, NAN, 0, 774.8853f, 1321.0789f}},
};

struct bench {
    struct stream *stream;
    struct calibrate operation;
    float *spare;
};

static void run_kernel(const struct bench *bench) {
    bench->stream->backend->calibrate(bench->stream, &bench->operation);
}

/* A copy on the CPU is one thread's work, so it is shared out as the kernel is. */
static void run_copy(const struct bench *bench) {
    int parts = bench->stream->backend->shares_host_memory ? COPY_PARTS : 1;
    size_t count = PIXELS / parts;
#pragma omp parallel for if (parts > 1)
    for (int i = 0; i < parts; i++)
        device_copy(bench->stream, bench->spare + i * count, bench->operation.output + i * count,
                    count * sizeof(float));
}

/* Seconds for one run, in the best of several rounds. The data are far larger than any cache. */
static bool measure(const struct bench *bench, void (*run)(const struct bench *), double *seconds,
                    struct error *err) {
    int repeats = bench->stream->backend->shares_host_memory ? 1 : 50;
    *seconds = INFINITY;
    for (int round = 0; round <= ROUNDS; round++) {
        if (!device_wait(bench->stream, err))
            return false;
        double start = clock_seconds();
        for (int i = 0; i < repeats; i++)
            run(bench);
        if (!device_wait(bench->stream, err))
            return false;
        *seconds = fmin(*seconds, (clock_seconds() - start) / repeats);
    }
    return true;
}

static void *upload_noise(struct stream *stream, struct scope *scope, struct error *err) {
    uint16_t *samples = SCOPE_NEW(scope, uint16_t, PIXELS, err);
    for (uint32_t i = 0; samples && i < PIXELS; i++)
        samples[i] = (uint16_t)(i * 2654435761U >> 16);
    return samples ? device_upload(stream, scope, samples, PIXELS, sizeof *samples, err) : NULL;
}

static void print(const char *before, const char *name, double seconds, int bytes_per_pixel) {
    printf("%s\"%s\": {\"seconds\": %g, \"bytes_per_second\": %g}", before, name, seconds,
           (double)PIXELS * bytes_per_pixel / seconds);
}

static bool run_all(struct stream *stream, int count, char **arguments, struct error *err) {
    (void)count, (void)arguments;
    SCOPED struct scope scope = {0};
    struct bench bench = {
        stream,
        {.input = {upload_noise(stream, &scope, err), .width = SIDE, .rows = SIDE, .bands = 1},
         .rows = SIDE,
         .band_count = 1,
         .output = DEVICE_NEW(stream, &scope, float, PIXELS, err)},
        DEVICE_NEW(stream, &scope, float, PIXELS, err)};
    if (!bench.operation.input.data || !bench.operation.output || !bench.spare)
        return false;
    double seconds = 0;
    for (int i = 0; i < COUNT_OF(variants); i++) {
        bench.operation.input.type = variants[i].type;
        bench.operation.bands =
            device_upload(stream, &scope, &variants[i].band, 1, sizeof variants[i].band, err);
        if (!bench.operation.bands || !measure(&bench, run_kernel, &seconds, err))
            return false;
        print(i ? ",\n " : "{", variants[i].name, seconds,
              sample_size(variants[i].type) + (int)sizeof(float));
    }
    if (!measure(&bench, run_copy, &seconds, err))
        return false;
    print(",\n ", "copy", seconds, 2 * sizeof(float));
    puts("}");
    return true;
}

int main(int count, char **arguments) {
    return driver_main(count, arguments, run_all);
}
