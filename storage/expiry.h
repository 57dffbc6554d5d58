/* Deletes the jobs that ended longer ago than the storage's limits allow, a batch at a time. It runs on the
 * loop. */
#pragma once
#include "storage/dismissal.h"

/* Zeroed at first. The loop must turn until it is not `busy`. */
struct expiry {
    bool busy;
    double due;
    struct dismissal dismissal;
};

/* Does what is due, and returns when to call again at the latest, by clock_seconds. */
double expiry_turn(struct expiry *expiry, const struct storage *storage);
