/* Runs one job, from its "run" message to its "done" or "failed". This is the slots' side of job.h. */
#pragma once
#include "base/json.h"
#include "kernels/device.h"

#include <stdatomic.h>

struct runner {
    json_t *request;
    struct stream *stream;
    const atomic_bool *cancelled;
    void (*send)(json_t *message); /* takes the reference; safe from any thread */
};

/* Returns the "done" message. After a failure the scratch folder is empty, and the stream may be spoiled. */
json_t *runner_run(const struct runner *runner, struct error *err);
