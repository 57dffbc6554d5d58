/* Lanes are the threads of an OpenMP team, so CPU operations called from them run alone. */
#include "workers/methods/lanes.h"

#include <omp.h>
#include <stdatomic.h>

static const int64_t ALLOWANCE_BYTES = 256 << 20;

int lanes_count(int64_t items, int64_t bytes_per_lane) {
    int64_t useful = LESSER(items, ALLOWANCE_BYTES / GREATER(bytes_per_lane, 1));
    return (int)CLAMP(useful, 1, omp_get_max_threads());
}

bool lanes_run(struct task *task, const struct lanes *lanes, struct error *err) {
    _Atomic int64_t next = 0, first_failed = lanes->items;
#pragma omp parallel num_threads(lanes->count) if (lanes->count > 1)
    for (int64_t item = next++; item < first_failed; item = next++) {
        struct error failure = {0};
        double fraction = lanes->begin + (lanes->end - lanes->begin) * (double)item / (double)lanes->items;
        if (task_progress(task, fraction, lanes->stage, &failure) &&
            lanes->run(lanes->context, omp_get_thread_num(), item, &failure))
            continue;
#pragma omp critical(lanes_failure)
        if (item < first_failed) {
            first_failed = item;
            *err = failure;
        }
    }
    return first_failed == lanes->items;
}
