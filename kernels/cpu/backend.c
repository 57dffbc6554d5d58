/* The CPU back end. Work runs as it is queued, so a stream holds nothing but its first failure. */
#include "kernels/backend.h"
#include "base/scope.h"
#include "kernels/cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64 };

static int list(struct device_info *devices, int capacity, struct error *err) {
    if (capacity < 1)
        return FAIL(err, ERROR_INTERNAL, NULL, "There is no room to list a device.");
    cpu_describe(devices);
    return 1;
}

static struct stream *stream_open(struct error *err) {
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server is out of host memory.");
    stream->backend = &cpu_backend;
    cpu_describe(&stream->device);
    return stream;
}

static void stream_close(struct stream *stream) {
    free(stream);
}

static void *allocate(struct stream *stream, size_t bytes, bool pinned, struct error *err) {
    (void)stream, (void)pinned;
    void *memory = NULL;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server could not find %.0f MB more of host memory.",
                         (double)bytes / 1e6);
    prefer_huge_pages(memory, bytes);
    return memory;
}

static void release(struct stream *stream, void *memory, bool pinned) {
    (void)stream, (void)pinned;
    free(memory);
}

static void copy(struct stream *stream, void *to, const void *from, size_t bytes) {
    (void)stream;
    memcpy(to, from, bytes);
}

static struct marker *send(struct stream *stream, void *to, const void *from, size_t bytes) {
    copy(stream, to, from, bytes);
    return NULL;
}

static void zero(struct stream *stream, void *memory, size_t bytes) {
    (void)stream;
    memset(memory, 0, bytes);
}

static struct marker *mark(struct stream *stream) {
    (void)stream;
    return NULL;
}

static bool wait_for(struct stream *stream, struct marker *marker, struct error *err) {
    (void)marker;
    return stream_is_sound(stream, err);
}

void cpu_fail(struct stream *stream, enum error_kind kind, const char *text) {
    struct error failure;
    error_set(&failure, kind, NULL, "%s", text);
    stream_fail(stream, &failure);
}

void *cpu_scratch(struct stream *stream, size_t bytes) {
    struct error failure;
    void *memory = meter_fit(stream->meter, MEMORY_HOST, (int64_t)bytes, &failure)
                       ? allocate(stream, GREATER(bytes, 1), false, &failure)
                       : NULL;
    if (!memory)
        stream_fail(stream, &failure);
    return memory;
}

const struct backend cpu_backend = {.size = sizeof(struct backend),
                                    .name = "cpu",
                                    .shares_host_memory = true,
                                    .list = list,
                                    .open = stream_open,
                                    .close = stream_close,
                                    .reset = stream_forget_failure,
                                    .allocate = allocate,
                                    .release = release,
                                    .copy = copy,
                                    .send = send,
                                    .zero = zero,
                                    .mark = mark,
                                    .wait = wait_for,
#define X(name) .name = cpu_##name,
                                    DEVICE_OPERATIONS(X)
#undef X
};
