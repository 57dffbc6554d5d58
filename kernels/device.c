/* Finds a back end, and ties its memory to scopes. */
#include "kernels/device.h"

#include "base/scope.h"
#include "kernels/backend.h"
#include "kernels/cpu/cpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODULE_NAME "swathd-cuda.so"

/* Programs sit beside the module, benchmarks one folder below it and unit tests two. */
static bool module_find(char *path, size_t size) {
    char folder[PATH_MAX] = "";
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0)
        return false;
    for (int level = 0; level < 3; level++) {
        char *slash = strrchr(folder, '/');
        if (!slash)
            return false;
        *slash = '\0';
        if (snprintf(path, size, "%s/" MODULE_NAME, folder) < (int)size && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static const struct backend *module_load(struct error *err) {
    char path[PATH_MAX];
    if (!module_find(path, sizeof path))
        return FAIL_NULL(
            err, ERROR_DEVICE, NULL,
            "This build is CPU-only. Install CUDA Toolkit 12 or 13 and build again to use a GPU.");
    /* A kernel's first launch may then wait for other jobs' work. But the setting covers NVIDIA's libraries
     * too, and loading all of cuBLAS takes 3 s and 1.6 GB. */
    (void)setenv("CUDA_MODULE_LOADING", "LAZY", 0);
    /* Streams that share one of the driver's queues wait for each other. This is one for each of the usual
     * eight slots, and one for the inlet. Each costs 11 MB, and 20 ms at the start. */
    (void)setenv("CUDA_DEVICE_MAX_CONNECTIONS", "9", 0);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module) {
        const char *cause = dlerror();
        const char *slash = strrchr(cause, '/');
        return FAIL_NULL(err, ERROR_DEVICE, NULL, "The CUDA module did not load: %s.",
                         slash ? slash + 1 : cause);
    }
    const struct backend *const *backend = dlsym(module, BACKEND_SYMBOL);
    if (!backend || (*backend)->size != sizeof(struct backend))
        return FAIL_NULL(err, ERROR_DEVICE, NULL, "The CUDA module is from another build. Build again.");
    return *backend;
}

const struct backend *device_backend(const char *name, struct error *err) {
    if (strcmp(name, "cpu") == 0)
        return &cpu_backend;
    if (strcmp(name, "cuda") == 0)
        return module_load(err);
    return FAIL_NULL(err, ERROR_INPUT, "device", "There is no device \"%s\". Use \"cpu\" or \"cuda\".", name);
}

struct allocation {
    struct stream *stream;
    void *memory;
    bool pinned;
    enum memory kind;
    int64_t bytes;
};

static void allocation_release(void *object) {
    struct allocation *allocation = object;
    if (allocation->memory)
        allocation->stream->backend->release(allocation->stream, allocation->memory, allocation->pinned);
    meter_give(allocation->stream->meter, allocation->kind, allocation->bytes);
}

static void *allocate(struct stream *stream, struct scope *scope, size_t count, size_t size, bool pinned,
                      struct error *err) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > (size_t)1 << 46)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The job needs %.0f GB at once, which no device has.",
                         (double)count * (double)size / 1e9);
    struct allocation *allocation = SCOPE_NEW(scope, struct allocation, 1, err);
    enum memory kind = pinned || stream->backend->shares_host_memory ? MEMORY_HOST : MEMORY_DEVICE;
    if (!allocation || !meter_take(stream->meter, kind, (int64_t)bytes, err))
        return NULL;
    void *memory = stream->backend->allocate(stream, GREATER(bytes, 1), pinned, err);
    *allocation = (struct allocation){stream, memory, pinned, kind, (int64_t)bytes};
    if (memory)
        return scope_defer(scope, allocation_release, allocation, err) ? memory : NULL;
    if (kind == MEMORY_DEVICE && err->kind == ERROR_MEMORY)
        meter_note_lack(stream->meter, kind, 0);
    allocation_release(allocation);
    return NULL;
}

void *device_alloc(struct stream *stream, struct scope *scope, size_t count, size_t size, struct error *err) {
    return allocate(stream, scope, count, size, false, err);
}

void *device_upload(struct stream *stream, struct scope *scope, const void *host, size_t count, size_t size,
                    struct error *err) {
    void *memory = device_alloc(stream, scope, count, size, err);
    if (memory)
        device_copy(stream, memory, host, count * size);
    return memory;
}

const void *device_view(struct stream *stream, struct scope *scope, const void *host, size_t count,
                        size_t size, struct error *err) {
    return stream->backend->shares_host_memory ? host : device_upload(stream, scope, host, count, size, err);
}

void *device_pinned(struct stream *stream, struct scope *scope, size_t count, size_t size,
                    struct error *err) {
    return allocate(stream, scope, count, size, true, err);
}

bool device_staging(struct stream *stream, struct scope *scope, size_t bytes, struct staging *staging,
                    struct error *err) {
    void *host = device_pinned(stream, scope, bytes, 1, err);
    void *device =
        !host || stream->backend->shares_host_memory ? host : device_alloc(stream, scope, bytes, 1, err);
    if (!device)
        return false;
    *staging = (struct staging){host, device};
    return true;
}

int64_t device_spare_host_bytes(const struct stream *stream) {
    int64_t limit = stream->meter ? stream->meter->host_limit : 0;
    return limit ? LESSER(limit / 8, SPARE_MOST_BYTES) : SPARE_MOST_BYTES;
}

int64_t device_claim_spare(const struct stream *stream, int64_t least, int64_t most) {
    enum { TRIFLE_BYTES = 16 << 20 }; /* not worth asking the driver */
    struct meter *meter = stream->meter;
    if (stream->backend->shares_host_memory) {
        int64_t bytes = LESSER(most, device_spare_host_bytes(stream) / 2);
        return bytes < least ? 0 : bytes;
    }
    int64_t room = most > TRIFLE_BYTES ? stream->backend->free_bytes() / 4 : most;
    int64_t bytes = LESSER(LESSER(most, room), stream->device.memory / 8);
    bytes = meter ? LESSER(bytes, meter->spare_offered - meter->spare_taken) : bytes;
    if (bytes < least)
        return 0;
    if (meter)
        meter->spare_taken += bytes;
    return bytes;
}

struct marker *device_send(struct stream *stream, void *to, const void *from, size_t bytes) {
    return to != from ? stream->backend->send(stream, to, from, bytes) : NULL;
}

void device_copy(struct stream *stream, void *to, const void *from, size_t bytes) {
    if (to != from && bytes > 0)
        stream->backend->copy(stream, to, from, bytes);
}

void device_zero(struct stream *stream, void *memory, size_t bytes) {
    if (bytes > 0)
        stream->backend->zero(stream, memory, bytes);
}

bool device_wait(struct stream *stream, struct error *err) {
    return device_wait_for(stream, device_mark(stream), err);
}

struct marker *device_mark(struct stream *stream) {
    return stream->backend->mark(stream);
}

bool device_wait_for(struct stream *stream, struct marker *marker, struct error *err) {
    return stream->backend->wait(stream, marker, err);
}
