#include "storage/change.h"

#include "base/timestamp.h"

#include <stdlib.h>

#define LIVE "status IN ('accepted', 'running')"

static bool touch(struct change *change, struct touched touched, struct error *err) {
    size_t count = change->touched_count;
    /* The list doubles whenever its length is a power of two. */
    if ((count & (count - 1)) == 0) {
        struct touched *grown = reallocarray(change->touched, count ? 2 * count : 1, sizeof *grown);
        if (!grown)
            return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the change.");
        change->touched = grown;
    }
    change->touched[change->touched_count++] = touched;
    return true;
}

/* The statement gives each job's number, and the job to blame. */
static bool touch_rows(struct change *change, sqlite3_stmt *query, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *rows = query;
    enum step step;
    while ((step = database_step(rows, err)) == STEP_ROW)
        if (!touch(change, (struct touched){sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)},
                   err))
            return false;
    return step == STEP_DONE;
}

static bool release_inputs(struct database *database, int64_t number, struct error *err) {
    return DATABASE_RUN(database, err, "DELETE FROM holds WHERE job = ?1", INTEGER(number)) &&
           DATABASE_RUN(database, err, "DELETE FROM dependencies WHERE job = ?1", INTEGER(number));
}

static bool unblock_dependants(struct database *database, struct change *change, int64_t number,
                               struct error *err) {
    int64_t any = 0;
    if (!DATABASE_INTEGER(database, &any, err, "SELECT 1 FROM dependencies WHERE needs = ?1",
                          INTEGER(number)))
        return false;
    return !any ||
           touch_rows(
               change,
               DATABASE_QUERY(
                   database, err,
                   "UPDATE jobs SET blockers = blockers - 1"
                   " WHERE number IN (SELECT job FROM dependencies WHERE needs = ?1) RETURNING number, 0",
                   INTEGER(number)),
               err);
}

/* However long the chain, the error names the job where it began, and has that job's kind. */
static bool fail_dependants(struct database *database, struct change *change, struct touched ended,
                            struct error *err) {
    size_t first = change->touched_count;
    int64_t now = timestamp_now();
    if (!touch_rows(
            change,
            DATABASE_QUERY(
                database, err,
                "UPDATE jobs SET status = 'failed', finished = ?3, blockers = 0,"
                " error_field = (SELECT field FROM dependencies WHERE job = jobs.number AND needs = ?1),"
                " (error_kind, error_detail) = (SELECT iif(cause.status = 'failed', cause.error_kind, ?4),"
                "  'This job depends on ' || cause.process || ' (job ' || cause.id || '), which ' ||"
                "  iif(cause.status = 'failed', 'failed: ' || cause.error_detail, 'was cancelled.')"
                "  FROM jobs AS cause WHERE cause.number = ?2)"
                " WHERE number IN (SELECT job FROM dependencies WHERE needs = ?1) AND +" LIVE
                " RETURNING number, ?2",
                INTEGER(ended.number), INTEGER(ended.cause), INTEGER(now),
                TEXT(error_kind_name(ERROR_CANCELLED))),
            err))
        return false;
    struct timestamp_text moment = timestamp_format(now);
    for (size_t i = first; i < change->touched_count; i++)
        if (!DATABASE_RUN(database, err,
                          "UPDATE documents SET log = log || ?2 || ' Failed: ' ||"
                          " (SELECT error_detail FROM jobs WHERE number = ?1) || char(10) WHERE job = ?1",
                          INTEGER(change->touched[i].number), TEXT(moment.text)))
            return false;
    return true;
}

/* A job that will give no results takes with it those that need it, and the nested steps that it needed. */
static bool spread_loss(struct database *database, struct change *change, struct touched ended,
                        struct error *err) {
    return release_inputs(database, ended.number, err) && fail_dependants(database, change, ended, err) &&
           touch_rows(change,
                      DATABASE_QUERY(database, err,
                                     "UPDATE jobs SET status = 'dismissed', finished = ?2, blockers = 0"
                                     " WHERE root = (SELECT id FROM jobs WHERE number = ?1) AND +" LIVE
                                     " RETURNING number, number",
                                     INTEGER(ended.number), INTEGER(timestamp_now())),
                      err);
}

bool change_add_job(struct database *database, struct change *change, struct job_record *job,
                    const char *request, struct error *err) {
    if (!DATABASE_RUN(
            database, err,
            "INSERT INTO jobs (id, owner, process, device, status, created, priority, timeout, ranks, label,"
            " root, subscribed) VALUES (?1, ?2, ?3, ?4, 'accepted', ?5, ?6, ?7, ?8, nullif(?9, ''), "
            "nullif(?10, ''), ?11)",
            TEXT(job->id), INTEGER(job->owner), TEXT(job->process), TEXT(job->device), INTEGER(job->created),
            INTEGER(job->priority), REAL(job->timeout), INTEGER(job->ranks), TEXT(job->label),
            TEXT(job->root), INTEGER(job->subscribed)))
        return false;
    job->number = database_last_row(database);
    return DATABASE_RUN(database, err, "INSERT INTO documents (job, request) VALUES (?1, ?2)",
                        INTEGER(job->number), TEXT(request)) &&
           touch(change, (struct touched){job->number, 0}, err);
}

bool change_dismiss_job(struct database *database, struct change *change, int64_t number, struct error *err) {
    int64_t now = timestamp_now();
    return touch_rows(
        change,
        DATABASE_QUERY(database, err,
                       "UPDATE jobs SET status = 'dismissed', blockers = 0, finished = iif(" LIVE
                       ", ?2, finished)"
                       " WHERE number = ?1 RETURNING number, iif(finished = ?2, number, 0)",
                       INTEGER(number), INTEGER(now)),
        err);
}

static bool start(struct database *database, struct change *change, struct error *err) {
    const struct job_record *job = &change->job;
    if (!DATABASE_RUN(database, err,
                      "UPDATE jobs SET status = 'running', started = ?2, device = ?3"
                      " WHERE number = ?1 AND status = 'accepted'",
                      INTEGER(job->number), INTEGER(job->started), TEXT(job->device)))
        return false;
    change->applied = database_changes(database) > 0;
    return true;
}

/* Even a job that was cancelled meanwhile has used its device. */
static bool record_attempt(struct database *database, const struct change *change, struct error *err) {
    const struct job_record *job = &change->job;
    return DATABASE_RUN(
               database, err,
               "UPDATE users SET device_seconds = device_seconds +"
               " coalesce((SELECT ?3 - device_seconds FROM jobs WHERE number = ?2), 0) WHERE id = ?1",
               INTEGER(job->owner), INTEGER(job->number), REAL(job->device_seconds)) &&
           DATABASE_RUN(database, err, "UPDATE jobs SET device_seconds = ?2 WHERE number = ?1",
                        INTEGER(job->number), REAL(job->device_seconds)) &&
           DATABASE_RUN(
               database, err,
               "UPDATE documents SET outputs = ?2, report = ?3, log = log || coalesce(?4, '') WHERE job = ?1",
               INTEGER(job->number), TEXT(change->outputs), TEXT(change->report), TEXT(change->log));
}

static bool settle(struct database *database, struct change *change, struct error *err) {
    const struct job_record *job = &change->job;
    bool failed = job->status == JOB_FAILED;
    if (!record_attempt(database, change, err) ||
        !DATABASE_RUN(database, err,
                      "UPDATE jobs SET status = ?2, started = ?3, finished = ?4, crashes = ?5, alone = ?6,"
                      " error_kind = ?7, error_field = ?8, error_detail = ?9, kills = ?10, need_host = ?11,"
                      " need_device = ?12, bytes = ?13 WHERE number = ?1 AND " LIVE,
                      INTEGER(job->number), TEXT(job_status_name(job->status)), INTEGER(job->started),
                      INTEGER(job->finished), INTEGER(job->crashes), INTEGER(job->alone),
                      TEXT(failed ? error_kind_name(job->error.kind) : NULL),
                      TEXT(failed ? job->error.field : NULL), TEXT(failed ? job->error.detail : NULL),
                      INTEGER(job->kills), INTEGER(job->need_host), INTEGER(job->need_device),
                      INTEGER(job->bytes)))
        return false;
    change->applied = database_changes(database) > 0;
    if (!change->applied || job_is_live(job))
        return true;
    if (job->status != JOB_SUCCESSFUL)
        return spread_loss(database, change, (struct touched){job->number, job->number}, err);
    return release_inputs(database, job->number, err) &&
           unblock_dependants(database, change, job->number, err);
}

static bool apply_kind(struct database *database, struct change *change, struct error *err) {
    switch (change->kind) {
    case CHANGE_START:
        return start(database, change, err);
    case CHANGE_SETTLE:
        return settle(database, change, err);
    default:
        return change->apply(database, change, err);
    }
}

bool change_apply(struct database *database, struct change *change, struct error *err) {
    change_reset(change);
    change->applied = true;
    if (!apply_kind(database, change, err))
        return false;
    change->applied &= change->error.kind == ERROR_NONE;
    for (size_t i = 0; i < change->touched_count; i++)
        if (change->touched[i].cause && !spread_loss(database, change, change->touched[i], err))
            return false;
    return true;
}

void change_reset(struct change *change) {
    free(change->touched);
    change->touched = NULL;
    change->touched_count = 0;
    change->applied = false;
    change->error.kind = ERROR_NONE;
}
