/* Every change to the job database. One thread owns the one writing connection, and commits all the changes
 * that gathered during its last sync in one transaction. */
#pragma once
#include "base/loop.h"
#include "base/scope.h"
#include "storage/job.h"

enum change_kind {
    CHANGE_SUBMIT,  /* adds the job, with its request, and sets its number */
    CHANGE_START,   /* accepted to running */
    CHANGE_SETTLE,  /* a live job takes the record's status and these documents; the log grows in any case */
    CHANGE_DISMISS, /* from any status */
    CHANGE_REMOVE,
};

/* Its memory, and the texts, belong to the committer until `done` runs. */
struct change {
    enum change_kind kind;
    struct job_record job;
    const char *request, *outputs, *report, *log;

    bool applied;       /* false when the job was in no state to take the change, or on an error */
    struct error error; /* ERROR_NONE once committed */

    struct call done;
    struct change *next;
};

/* Opens the database, and puts the jobs that were running back in the queue. */
struct committer *committer_open(struct scope *scope, const char *path, struct error *err);

/* Changes commit in order. `done` runs on the loop, once the change is visible and as durable as its kind
 * needs. */
void committer_add(struct committer *committer, struct change *change, void (*done)(void *), void *context);
