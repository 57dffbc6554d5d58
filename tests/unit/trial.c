/* The harness that compares the back ends. */
#include "tests/unit/trial.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD = 4096, RUNS = 4 };

const int64_t trial_sizes[] = {1,  2,   3,   7,   15,   17,   31,   32,     33, 63,
                               65, 127, 255, 257, 1023, 1025, 4099, 100003, 0};

struct trial_buffer {
    struct trial_buffer *next;
    uint8_t *device, *host; /* each begins with its guard band */
    size_t bytes;
    const uint8_t *original; /* NULL for an output */
    enum sample_type type;
    struct tolerance tolerance;
};

/* For the harness's own needs, which are not what is under test. */
static void require(bool condition, const struct error *err) {
    if (condition)
        return;
    print_error("%s\n", err->detail);
    abort();
}

static void *host_alloc(struct trial *trial, size_t bytes) {
    struct error err = {0};
    void *memory = scope_alloc(trial->scope, bytes, 1, &err);
    require(memory != NULL, &err);
    return memory;
}

static double sample_load(const void *samples, enum sample_type type, size_t index) {
#define X(identifier, c_type, name) type == (identifier) ? (double)((const c_type *)samples)[index]:
    return SAMPLE_TYPES(X) NAN;
#undef X
}

static void sample_store(void *samples, enum sample_type type, int64_t index, double value) {
    switch (type) {
#define X(identifier, c_type, name)                 \
    case identifier:                                \
        ((c_type *)samples)[index] = (c_type)value; \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
}

void *trial_random(struct trial *trial, enum sample_type type, int64_t count, double low, double high) {
    void *samples = host_alloc(trial, count * sample_size(type));
    bool whole = type != SAMPLE_F32 && type != SAMPLE_F64;
    for (int64_t i = 0; i < count; i++) {
        trial->random_state =
            trial->random_state * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX */
        double unit = (double)(trial->random_state >> 11) * 0x1p-53;
        sample_store(samples, type, i,
                     whole ? floor(low + unit * (high + 1 - low)) : low + unit * (high - low));
    }
    return samples;
}

static struct trial_buffer *buffer_add(struct trial *trial, const void *initial, size_t bytes) {
    struct trial_buffer **link = &trial->buffers;
    while (*link)
        link = &(*link)->next;
    struct trial_buffer *buffer = *link = host_alloc(trial, sizeof *buffer);
    size_t whole = GUARD + bytes + GUARD;
    *buffer = (struct trial_buffer){.host = host_alloc(trial, whole), .bytes = bytes};
    memset(buffer->host, trial->poison, whole);
    if (initial)
        memcpy(buffer->host + GUARD, initial, bytes);
    struct error err = {0};
    buffer->device = device_upload(trial->stream, trial->scope, buffer->host, whole, 1, &err);
    require(buffer->device != NULL, &err);
    return buffer;
}

void *trial_input(struct trial *trial, const void *host, size_t bytes) {
    struct trial_buffer *buffer = buffer_add(trial, host, bytes);
    buffer->original = memcpy(host_alloc(trial, bytes), buffer->host + GUARD, bytes);
    return buffer->device + GUARD;
}

void *trial_output(struct trial *trial, enum sample_type type, int64_t count, const void *initial,
                   struct tolerance tolerance) {
    struct trial_buffer *buffer = buffer_add(trial, initial, count * sample_size(type));
    buffer->type = type;
    buffer->tolerance = tolerance;
    return buffer->device + GUARD;
}

static bool buffer_fetch(struct trial *trial, const struct trial_buffer *buffer, struct error *err) {
    device_copy(trial->stream, buffer->host, buffer->device, GUARD + buffer->bytes + GUARD);
    return device_wait(trial->stream, err);
}

const void *trial_read(struct trial *trial, const void *output) {
    const struct trial_buffer *buffer = trial->buffers;
    while (buffer && buffer->device + GUARD != output)
        buffer = buffer->next;
    struct error err = {.detail = "trial_read takes what trial_output returned."};
    require(buffer && buffer_fetch(trial, buffer, &err), &err);
    return memcpy(host_alloc(trial, buffer->bytes), buffer->host + GUARD, buffer->bytes);
}

static bool is_intact(struct trial *trial, struct error *err) {
    const char *device = trial->stream->backend->name;
    int number = 1;
    for (const struct trial_buffer *buffer = trial->buffers; buffer; buffer = buffer->next, number++) {
        if (!buffer_fetch(trial, buffer, err))
            return false;
        for (size_t i = 0; i < GUARD; i++) {
            bool before = buffer->host[i] != trial->poison;
            if (before || buffer->host[GUARD + buffer->bytes + i] != trial->poison)
                return FAIL(err, ERROR_INTERNAL, NULL, "%s wrote %s buffer %d, of %zu bytes.", device,
                            before ? "before" : "past", number, buffer->bytes);
        }
        if (buffer->original && memcmp(buffer->original, buffer->host + GUARD, buffer->bytes) != 0)
            return FAIL(err, ERROR_INTERNAL, NULL, "%s changed buffer %d, an input.", device, number);
    }
    return device_wait(trial->stream, err);
}

/* The first element of `b` that is too far from `a`, or -1. */
static int64_t first_mismatch(const struct trial_buffer *a, const struct trial_buffer *b, bool to_the_bit) {
    size_t size = sample_size(a->type);
    for (size_t i = 0; !a->original && i * size < a->bytes; i++) {
        if (memcmp(a->host + GUARD + i * size, b->host + GUARD + i * size, size) == 0)
            continue;
        double x = sample_load(a->host + GUARD, a->type, i);
        double y = sample_load(b->host + GUARD, a->type, i);
        /* Unequal 64-bit integers can round to one double. */
        bool hidden = x == y && x != 0 && a->tolerance.absolute == 0 && a->tolerance.relative == 0;
        bool close = isfinite(x) && fabs(y - x) <= a->tolerance.absolute + a->tolerance.relative * fabs(x);
        if (to_the_bit || hidden || !(close || (isnan(x) && isnan(y))))
            return (int64_t)i;
    }
    return -1;
}

static bool runs_agree(const struct trial *first, const struct trial *second, struct error *err) {
    bool same_device = first->stream->backend == second->stream->backend;
    const struct trial_buffer *a = first->buffers;
    const struct trial_buffer *b = second->buffers;
    for (int number = 1; a || b; a = a->next, b = b->next, number++) {
        if (!a || !b || a->bytes != b->bytes)
            return FAIL(err, ERROR_INTERNAL, NULL, "The case made buffer %d differently in two runs.",
                        number);
        int64_t at = first_mismatch(a, b, same_device);
        if (at >= 0)
            return FAIL(err, ERROR_INTERNAL, NULL,
                        "Buffer %d, element %lld of %zu, %s: %.9g on %s, %.9g on %s.", number, (long long)at,
                        a->bytes / sample_size(a->type),
                        same_device ? "is unwritten or varies" : "is out of tolerance",
                        sample_load(a->host + GUARD, a->type, at), first->stream->backend->name,
                        sample_load(b->host + GUARD, a->type, at), second->stream->backend->name);
    }
    return true;
}

static void stream_release(void *object) {
    struct stream *stream = object;
    stream->backend->close(stream);
}

bool trial_compare_with(const struct backend *other, trial_case *run, const void *parameters,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    struct trial trials[RUNS];
    for (int i = 0; i < (other ? RUNS : 2); i++) {
        const struct backend *backend = i < 2 ? device_backend("cpu", err) : other;
        struct stream *stream = backend->open(err);
        if (!stream || !scope_defer(&scope, stream_release, stream, err))
            return false;
        /* As floats, the poisons are NaN and a huge number. */
        trials[i] = (struct trial){
            .stream = stream, .scope = &scope, .random_state = 1, .poison = i % 2 ? 0x7b : 0xff};
        omp_set_num_threads(i % 2 ? 3 : 1);
        run(&trials[i], parameters);
        if (!is_intact(&trials[i], err) || (i > 0 && !runs_agree(&trials[i - 1], &trials[i], err)))
            return false;
    }
    return true;
}

bool trial_compare(trial_case *run, const void *parameters, struct error *err) {
    static const struct backend *cuda;
    static struct error problem;
    const char *wanted = getenv("SWATHD_TEST_DEVICE");
    if (!cuda && problem.kind == ERROR_NONE && !(wanted && strcmp(wanted, "cpu") == 0)) {
        const struct backend *module = device_backend("cuda", &problem);
        if (module && module->list(&(struct device_info){0}, 1, &problem) > 0)
            cuda = module;
    }
    if (!cuda && wanted && strcmp(wanted, "cuda") == 0)
        return FAIL(err, ERROR_DEVICE, NULL, "%s", problem.detail);
    return trial_compare_with(cuda, run, parameters, err);
}

void assert_backends_agree(trial_case *run, const void *parameters) {
    struct error err = {0};
    if (!trial_compare(run, parameters, &err))
        fail_msg("%s", err.detail);
}
