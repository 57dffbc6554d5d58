/* Runs one job, from its "run" message to its "done" or "failed". This is the slots' side of job.h. */
#pragma once
#include "base/json.h"
#include "workers/methods/pace.h"

#include <stdatomic.h>

struct runner {
    json_t *request;
    struct stream *stream;
    const atomic_bool *cancelled;
    void (*send)(json_t *message); /* takes the reference; safe from any thread */
    const struct team *team;       /* NULL unless the job runs as ranks */
    /* With a team: every rank calls it once its part is done, and the first rank's report gets the figures.
     */
    bool (*conclude)(const struct team *team, json_t *report, struct error *err);
    /* With a team: weighs its ranks. */
    bool (*balance)(const struct team *team, struct stream *stream, enum workload workload,
                    struct error *err);
};

/* Returns the "done" message or, on a rank but the first, an empty object. After a failure the stream may be
 * spoiled, and the scratch folder is empty unless other ranks may still be using it. */
json_t *runner_run(const struct runner *runner, struct error *err);
