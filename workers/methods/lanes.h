/* Runs the strips of a scene, or any independent items, on parallel lanes. Each lane takes an item through
 * all its steps, so one lane's reading overlaps another's computing and a third's writing. */
#pragma once
#include "workers/methods/task.h"

struct lanes {
    int count; /* from lanes_count, or 1 to take the items in order */
    int64_t items;
    /* `lane` is below `count`, and is never used by two threads at once: index buffers by it. */
    bool (*run)(void *context, int lane, int64_t item, struct error *err);
    void *context;
    /* The job's progress goes from `begin` to `end`. */
    const char *stage;
    double begin, end;
};

/* How many lanes the job's cores and a fixed allowance of memory keep busy. At least 1. */
int lanes_count(int64_t items, int64_t bytes_per_lane);

/* Starts the items in order, and no more after a failure or a cancellation. Of several failures, it reports
 * the earliest item's. */
bool lanes_run(struct task *task, const struct lanes *lanes, struct error *err);
