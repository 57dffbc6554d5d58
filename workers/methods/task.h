/* What a method needs from the job that runs it. */
#pragma once
#include "base/scope.h"
#include "kernels/device.h"

struct task {
    struct stream *stream;
    struct scope *scope; /* closes when the job ends */
    /* NULL when nobody watches. Cheap, and safe from any thread. */
    bool (*progress)(struct task *task, double fraction, const char *stage, struct error *err);
};

/* Reports the share of the job that is done, from 0 to 1. Fails once the job is cancelled, so call it
 * at least every 100 ms or so. Jobs share the cores, so this may raise or lower omp_get_max_threads():
 * a parallel region that uses per-thread storage sized before the call must name its num_threads. */
static inline bool task_progress(struct task *task, double fraction, const char *stage, struct error *err) {
    return !task->progress || task->progress(task, fraction, stage, err);
}
