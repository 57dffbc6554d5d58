/* The main function of a C benchmark, whose first argument names the device. */
#pragma once
#include "base/scope.h"
#include "kernels/device.h"

#include <stdio.h>

typedef bool benchmark(struct stream *stream, int count, char **arguments, struct error *err);

/* `run` gets the arguments after the device. */
static inline int driver_main(int count, char **arguments, benchmark *run) {
    struct error err = {0};
    const struct backend *backend = device_backend(count > 1 ? arguments[1] : "", &err);
    struct stream *stream = backend ? backend->open(&err) : NULL;
    bool done = stream && run(stream, count - 2, arguments + 2, &err);
    if (stream)
        backend->close(stream);
    if (!done)
        (void)fprintf(stderr, "%s: %s\n", arguments[0], err.detail);
    return !done;
}
