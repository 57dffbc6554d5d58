/* Stops a job whose scratch folder outgrows the disk quota. Its results are counted only when it ends, and
 * its temporary files never, so nothing else keeps one job from filling the disk for everyone. */
#include "base/common.h"
#include "base/json.h"
#include "daemon/scheduling.h"
#include "storage/disk.h"

#include <math.h>

enum {
    LOOK_SECONDS = 1,
    REST_FACTOR = 10, /* a walk over many files is followed by a rest of this many times its length */
};

/* Off the loop. A folder that cannot be walked to its end counts for what was seen of it. */
static void keep_overgrown(void *context) {
    struct scheduler *scheduler = context;
    struct scratch_watch *watch = &scheduler->scratch_watch;
    double start = clock_seconds();
    const char *path;
    const json_t *unused;
    void *following;
    json_object_foreach_safe(watch->folders, following, path, unused) {
        int64_t bytes = 0;
        (void)disk_measure(path, &bytes);
        if (bytes <= scheduler->pool.storage->limits.disk_bytes)
            (void)json_object_del(watch->folders, path);
    }
    watch->due = clock_seconds() + fmax(LOOK_SECONDS, REST_FACTOR * (clock_seconds() - start));
}

static void stop_overgrown(void *context) {
    struct scheduler *scheduler = context;
    JSON_SCOPED json_t *folders = scheduler->scratch_watch.folders;
    scheduler->scratch_watch.folders = NULL;
    EACH_ATTEMPT (attempt, scheduler)
        if (attempt->worker && json_object_get(folders, attempt->scratch))
            supervision_halt(attempt, HALT_SCRATCH);
}

double scratch_turn(struct scheduler *scheduler, double now) {
    struct scratch_watch *watch = &scheduler->scratch_watch;
    if (!scheduler->pool.storage->limits.disk_bytes || !scheduler->attempts || watch->folders)
        return INFINITY;
    if (now < watch->due)
        return watch->due;
    watch->folders = json_object();
    if (!watch->folders)
        return now + LOOK_SECONDS;
    EACH_ATTEMPT (attempt, scheduler)
        if (attempt->worker && attempt->sent)
            json_put(watch->folders, attempt->scratch, json_null());
    loop_offload(&watch->chore, keep_overgrown, stop_overgrown, scheduler);
    return INFINITY;
}
