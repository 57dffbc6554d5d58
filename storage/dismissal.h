/* Cancels live jobs, and deletes ended ones that no live job needs. The dismissal commits first, then the
 * files go, and then the records. A crash between two of these leaves dismissed jobs, whose files go at the
 * next start. */
#pragma once
#include "storage/storage.h"

/* The caller zeroes it, and sets `storage` and one of the three choices. */
struct dismissal {
    const struct storage *storage;

    const struct job_record *job; /* with its nested steps; one that is needed is an error */

    const char *label;
    int64_t owner;        /* or OWNER_ANY */
    const char *statuses; /* a JSON array of names */

    int64_t ended_before; /* DISMISSAL_BATCH of them at most */

    int64_t cancelled, deleted, needed;
    struct error error;

    json_t *victims;
    struct change change;
    struct chore chore;
    void (*done)(void *context);
    void *context;
};

enum { DISMISSAL_BATCH = 256 };

/* `done` runs on the loop. */
void dismissal_start(struct dismissal *dismissal, void (*done)(void *context), void *context);
