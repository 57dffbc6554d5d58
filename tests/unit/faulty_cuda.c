/* A CUDA module for tests alone. It is the real one, which SWATHD_REAL_MODULE names, except that calibrating
 * writes through a wild pointer: a real fault, which ruins the context for every job in the worker. */
#include "kernels/backend.h"

#include <dlfcn.h>
#include <stdlib.h>

static struct backend faulty;
static struct stream *(*real_open)(struct error *err);
const struct backend *const swathd_backend = &faulty;

static struct stream *open_stream(struct error *err) {
    struct stream *stream = real_open(err);
    if (stream)
        stream->backend = &faulty;
    return stream;
}

static void calibrate_wildly(struct stream *stream, const struct calibrate *args) {
    (void)args;
    faulty.probe(stream, &(struct probe){.squares = NULL, .count = 1000});
}

/* On a failure the size stays 0, and the module is refused. */
__attribute__((constructor)) static void wrap_real_module(void) {
    const char *path = getenv("SWATHD_REAL_MODULE");
    void *module = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    const struct backend *const *real = module ? dlsym(module, BACKEND_SYMBOL) : NULL;
    if (!real)
        return;
    faulty = **real;
    faulty.calibrate = calibrate_wildly;
    real_open = faulty.open;
    faulty.open = open_stream;
}
