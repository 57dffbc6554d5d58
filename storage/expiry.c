#include "storage/expiry.h"

#include "base/common.h"
#include "base/log.h"
#include "base/timestamp.h"

#include <inttypes.h>
#include <math.h>

enum { LOOKS_PER_LIFETIME = 10, LONGEST_PAUSE_SECONDS = 60 };

static void on_swept(void *context) {
    struct expiry *expiry = context;
    const struct dismissal *swept = &expiry->dismissal;
    expiry->busy = false;
    if (swept->error.kind != ERROR_NONE)
        log_error("expiry: %s", swept->error.detail);
    else if (swept->deleted)
        log_line("%" PRId64 " jobs expired", swept->deleted);
    if (swept->error.kind == ERROR_NONE && swept->deleted == DISMISSAL_BATCH)
        expiry->due = 0;
}

double expiry_turn(struct expiry *expiry, const struct storage *storage) {
    if (!storage->limits.expiry_seconds || expiry->busy)
        return INFINITY;
    double now = clock_seconds();
    if (now < expiry->due)
        return expiry->due;
    expiry->due =
        now + fmin((double)storage->limits.expiry_seconds / LOOKS_PER_LIFETIME, LONGEST_PAUSE_SECONDS);
    expiry->busy = true;
    expiry->dismissal = (struct dismissal){
        .storage = storage,
        .ended_before = timestamp_now() - (int64_t)storage->limits.expiry_seconds * TIMESTAMP_SECOND};
    dismissal_start(&expiry->dismissal, on_swept, expiry);
    return INFINITY;
}
