/* The changes that the committer makes to the database. A job's end reaches the jobs that depend on it in the
 * same transaction, so no crash leaves one waiting for what will never come. */
#pragma once
#include "base/loop.h"
#include "storage/database.h"
#include "storage/job.h"

enum change_kind {
    CHANGE_START,  /* accepted to running */
    CHANGE_SETTLE, /* a live job takes the record's status and these documents; its log and time grow anyway
                    */
    CHANGE_OTHER,  /* calls `apply` */
};

struct touched {
    int64_t number;
    int64_t cause; /* for a job that was live and will now give no results, the job that is to blame; or 0 */
};

/* Its memory, and the texts, belong to the committer until `done` runs. */
struct change {
    enum change_kind kind;
    struct job_record job;
    const char *outputs, *report, *log;

    /* Finds what `done` will get in `context`. It runs on the committer's thread, and may run again if the
     * transaction fails. It refuses the change by setting `error` before it writes anything; false means that
     * the database failed. */
    bool (*apply)(struct database *database, struct change *change, struct error *err);
    bool losable; /* a power cut may undo it without harm, as it may a start, so it costs no sync */

    bool applied;       /* false when the job was in no state to take the change, or on an error */
    struct error error; /* ERROR_NONE once committed */

    struct touched *touched;
    size_t touched_count;
    struct committer *committer;
    void (*done)(void *context);
    void *context;
    struct call call;
    struct change *next;
};

/* For the committer. */
bool change_apply(struct database *database, struct change *change, struct error *err);
void change_reset(struct change *change);

/* For `apply`. Adds a job, with its request, and sets its number. */
bool change_add_job(struct database *database, struct change *change, struct job_record *job,
                    const char *request, struct error *err);
/* Dismisses a job of any status. Those that depend on it fail, unless the same change dismisses them. */
bool change_dismiss_job(struct database *database, struct change *change, int64_t number, struct error *err);
