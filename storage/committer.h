/* Every change to the job database. One thread owns the one writing connection, and commits all the changes
 * that gathered during its last sync in one transaction. */
#pragma once
#include "storage/change.h"
#include "storage/reserve.h"

/* Opens the database, and puts the jobs that were running back in the queue. */
struct committer *committer_open(struct scope *scope, const char *path, struct reserve *reserve,
                                 struct error *err);

/* Changes commit in order. `done` runs on the loop, once the change is visible and as durable as its kind
 * needs. */
void committer_add(struct committer *committer, struct change *change, void (*done)(void *), void *context);

/* `changed` runs on the loop, before a change's `done`, for each job that it added, dismissed, unblocked or
 * failed on another's account: for all but the job that CHANGE_START or CHANGE_SETTLE names. */
void committer_listen(struct committer *committer, void (*changed)(void *context, int64_t number),
                      void *context);
