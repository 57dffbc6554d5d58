/* Lanes are the threads of an OpenMP team, so CPU operations called from them run alone. */
#include "workers/methods/lanes.h"

#include <omp.h>
#include <stdatomic.h>

static const int64_t ALLOWANCE_BYTES = 256 << 20;

int lanes_count(int64_t items, int64_t bytes_per_lane) {
    int64_t useful = LESSER(items, ALLOWANCE_BYTES / GREATER(bytes_per_lane, 1));
    return (int)CLAMP(useful, 1, omp_get_max_threads());
}

struct items {
    _Atomic int64_t next, first_failed;
};

static void run_lane(struct task *task, const struct lanes *lanes, int lane, struct items *items,
                     struct error *err) {
    for (int64_t item = items->next++; item < items->first_failed; item = items->next++) {
        struct error failure = {0};
        double fraction = lanes->begin + (lanes->end - lanes->begin) * (double)item / (double)lanes->items;
        if (task_progress(task, fraction, lanes->stage, &failure) &&
            lanes->run(lanes->context, lane, item, &failure))
            continue;
#pragma omp critical(lanes_failure)
        if (item < items->first_failed) {
            items->first_failed = item;
            *err = failure;
        }
    }
}

/* A lone lane opens no region: inside even an idle one, libgomp would start new threads for every team. It
 * would also end the threads that a smaller team leaves out, so those take part and do nothing. */
bool lanes_run(struct task *task, const struct lanes *lanes, struct error *err) {
    struct items items = {0, lanes->items};
    if (lanes->count == 1) {
        run_lane(task, lanes, 0, &items, err);
    } else {
#pragma omp parallel num_threads(GREATER(lanes->count, omp_get_max_threads()))
        if (omp_get_thread_num() < lanes->count)
            run_lane(task, lanes, omp_get_thread_num(), &items, err);
    }
    return items.first_failed == lanes->items;
}
