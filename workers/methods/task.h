/* What a method needs from the job that runs it. */
#pragma once
#include "base/scope.h"
#include "kernels/device.h"

struct task {
    struct stream *stream;
    struct scope *scope; /* closes when the job ends */
    /* NULL when nobody watches. Cheap, and safe from any thread. */
    bool (*progress)(void *watcher, double fraction, const char *stage, struct error *err);
    void *watcher;
    double begin, end; /* the task's share of the job's progress */
};

/* The part of a task from `begin` to `end`, whose own progress runs from 0 to 1. */
static inline struct task task_part(const struct task *task, double begin, double end) {
    struct task part = *task;
    part.begin = task->begin + begin * (task->end - task->begin);
    part.end = task->begin + end * (task->end - task->begin);
    return part;
}

/* One of `count` equal parts. */
static inline struct task task_step(const struct task *task, int index, int count) {
    return task_part(task, (double)index / count, (index + 1.0) / count);
}

/* Reports the share of the task that is done, from 0 to 1. Fails once the job is cancelled, so call it
 * at least every 100 ms or so. Jobs share the cores, so this may raise or lower omp_get_max_threads():
 * a parallel region that uses per-thread storage sized before the call must name its num_threads. */
static inline bool task_progress(struct task *task, double fraction, const char *stage, struct error *err) {
    return !task->progress ||
           task->progress(task->watcher, task->begin + fraction * (task->end - task->begin), stage, err);
}
