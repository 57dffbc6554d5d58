#include "storage/committer.h"

#include "base/common.h"
#include "base/timestamp.h"
#include "storage/database.h"

#include <string.h>

/* A change that a power cut may undo without harm costs no sync: the job starts again, or shows as dismissed.
 */
static const struct {
    bool synced;
    const char *job, *documents;
} kinds[] = {
    [CHANGE_SUBMIT] = {true,
                       "INSERT INTO jobs (id, owner, process, device, status, created)"
                       " VALUES (:id, :owner, :process, :device, :status, :created)",
                       "INSERT INTO documents (job, request) VALUES (:number, :request)"},
    [CHANGE_START] = {false,
                      "UPDATE jobs SET status = 'running', started = :started, device = :device"
                      " WHERE number = :number AND status = 'accepted'",
                      NULL},
    [CHANGE_SETTLE] =
        {true,
         "UPDATE jobs SET status = :status, started = :started, finished = :finished,"
         " crashes = :crashes, alone = :alone, error_kind = :error_kind, error_field = :error_field,"
         " error_detail = :error_detail WHERE number = :number AND status IN ('accepted', 'running')",
         "UPDATE documents SET outputs = :outputs, report = :report,"
         " log = log || coalesce(:log, '') WHERE job = :number"},
    [CHANGE_DISMISS] = {true,
                        "UPDATE jobs SET status = 'dismissed', finished = :finished WHERE number = :number",
                        NULL},
    [CHANGE_REMOVE] = {false, "DELETE FROM jobs WHERE number = :number", NULL},
};

struct committer {
    sqlite3 *database;
    sqlite3_stmt *job[COUNT_OF(kinds)], *documents[COUNT_OF(kinds)];
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct change *first, **last;
    bool closing;
};

static bool apply_statement(sqlite3_stmt *prepared, const struct change *change, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = prepared;
    const struct job_record *job = &change->job;
    database_bind_integer(statement, ":number", job->number);
    database_bind_text(statement, ":id", job->id);
    database_bind_integer(statement, ":owner", job->owner);
    database_bind_text(statement, ":process", job->process);
    database_bind_text(statement, ":device", job->device);
    database_bind_text(statement, ":status", job_status_name(job->status));
    database_bind_integer(statement, ":created", job->created);
    database_bind_integer(statement, ":started", job->started);
    database_bind_integer(statement, ":finished", job->finished);
    database_bind_integer(statement, ":crashes", job->crashes);
    database_bind_integer(statement, ":alone", job->alone);
    if (job->status == JOB_FAILED) {
        database_bind_text(statement, ":error_kind", error_kind_name(job->error.kind));
        database_bind_text(statement, ":error_field", job->error.field);
        database_bind_text(statement, ":error_detail", job->error.detail);
    }
    database_bind_text(statement, ":request", change->request);
    database_bind_text(statement, ":outputs", change->outputs);
    database_bind_text(statement, ":report", change->report);
    database_bind_text(statement, ":log", change->log);
    return sqlite3_step(statement) == SQLITE_DONE || database_fail(sqlite3_db_handle(statement), err);
}

static bool apply(struct committer *committer, struct change *change, struct error *err) {
    if (!apply_statement(committer->job[change->kind], change, err))
        return false;
    change->applied = sqlite3_changes(committer->database) > 0;
    if (change->kind == CHANGE_SUBMIT)
        change->job.number = sqlite3_last_insert_rowid(committer->database);
    sqlite3_stmt *documents = committer->documents[change->kind];
    return !documents || apply_statement(documents, change, err);
}

static bool commit(struct committer *committer, struct change *batch, struct error *err) {
    bool synced = false;
    for (const struct change *change = batch; change; change = change->next)
        synced |= kinds[change->kind].synced;
    const char *begin = synced ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                               : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE";
    if (!database_execute(committer->database, begin, err))
        return false;
    for (struct change *change = batch; change; change = change->next)
        if (!apply(committer, change, err))
            return false;
    return database_execute(committer->database, "COMMIT", err);
}

/* NULL once the committer is closing and nothing is left. */
static struct change *take_batch(struct committer *committer) {
    (void)pthread_mutex_lock(&committer->lock);
    while (!committer->first && !committer->closing)
        (void)pthread_cond_wait(&committer->wake, &committer->lock);
    struct change *batch = committer->first;
    committer->first = NULL;
    committer->last = &committer->first;
    (void)pthread_mutex_unlock(&committer->lock);
    return batch;
}

static void *commit_batches(void *context) {
    struct committer *committer = context;
    for (struct change *change; (change = take_batch(committer));) {
        struct error err = {0};
        bool committed = commit(committer, change, &err);
        if (!committed)
            (void)sqlite3_exec(committer->database, "ROLLBACK", NULL, NULL, NULL);
        while (change) {
            struct change *next = change->next;
            change->applied &= committed;
            change->error = err;
            loop_post(&change->done);
            change = next;
        }
    }
    return NULL;
}

void committer_add(struct committer *committer, struct change *change, void (*done)(void *), void *context) {
    change->done = (struct call){done, context, NULL};
    change->next = NULL;
    (void)pthread_mutex_lock(&committer->lock);
    *committer->last = change;
    committer->last = &change->next;
    (void)pthread_mutex_unlock(&committer->lock);
    (void)pthread_cond_signal(&committer->wake);
}

static void stop(void *context) {
    struct committer *committer = context;
    (void)pthread_mutex_lock(&committer->lock);
    committer->closing = true;
    (void)pthread_mutex_unlock(&committer->lock);
    (void)pthread_cond_signal(&committer->wake);
    (void)pthread_join(committer->thread, NULL);
}

static bool requeue_running(struct scope *scope, sqlite3 *database, struct error *err) {
    const char *sql = scope_printf(
        scope, err,
        "BEGIN IMMEDIATE;"
        "UPDATE documents SET log = log || '%s The server stopped during the job, which will run again.\n'"
        " WHERE job IN (SELECT number FROM jobs WHERE status = 'running');"
        "UPDATE jobs SET status = 'accepted', started = 0 WHERE status = 'running';"
        "COMMIT",
        timestamp_format(timestamp_now()).text);
    return sql && database_execute(database, sql, err);
}

struct committer *committer_open(struct scope *scope, const char *path, struct error *err) {
    struct committer *committer = SCOPE_NEW(scope, struct committer, 1, err);
    sqlite3 *database = committer ? database_open(scope, path, true, err) : NULL;
    if (!database || !requeue_running(scope, database, err))
        return NULL;
    *committer = (struct committer){.database = database,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .wake = PTHREAD_COND_INITIALIZER,
                                    .last = &committer->first};
    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        committer->job[kind] = database_prepare(scope, database, kinds[kind].job, err);
        if (kinds[kind].documents)
            committer->documents[kind] = database_prepare(scope, database, kinds[kind].documents, err);
        if (!committer->job[kind] || (kinds[kind].documents && !committer->documents[kind]))
            return NULL;
    }
    int failure = pthread_create(&committer->thread, NULL, commit_batches, committer);
    if (failure)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A thread could not start: %s.", strerror(failure));
    return scope_defer(scope, stop, committer, err) ? committer : NULL;
}
