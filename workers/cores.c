/* Counts the running jobs and sizes their teams. */
#include "workers/cores.h"

#include "base/common.h"

#include <omp.h>
#include <stdatomic.h>

static atomic_int core_count = 1;
static atomic_int job_count;

void cores_start(int count) {
    core_count = count;
}

void cores_join(void) {
    job_count++;
    omp_set_dynamic(0);
    omp_set_max_active_levels(1);
    cores_adjust();
}

void cores_adjust(void) {
    int share = core_count / job_count;
    omp_set_num_threads(GREATER(share, 1));
}

void cores_leave(void) {
    job_count--;
}

/* An idle team spins for a while. Worse, libgomp counts even sleeping teams against the cores, and then
 * makes every barrier of the running jobs sleep. */
void cores_rest(void) {
    (void)omp_pause_resource_all(omp_pause_soft);
}
