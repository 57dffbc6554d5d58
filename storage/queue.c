#include "storage/queue.h"

#include "base/common.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "storage/database.h"

#include <stdio.h>

#define SELECT_JOBS                                                                                  \
    "SELECT number, id, owner, process, device, status, created, started, finished, crashes, alone," \
    " error_kind, error_field, error_detail FROM jobs "
#define DURATION \
    "CASE WHEN started = 0 THEN 0 WHEN finished = 0 THEN :now - started ELSE finished - started END"
#define LIST_JOBS(index, condition)                                         \
    SELECT_JOBS "INDEXED BY " index " WHERE owner = :owner" condition       \
                " AND created BETWEEN :created_from AND :created_to"        \
                " AND (created < :created_to OR number < :number_below)"    \
                " AND " DURATION " BETWEEN :duration_from AND :duration_to" \
                " ORDER BY created DESC, number DESC LIMIT :limit"
#define ALL_STATUSES "[\"accepted\", \"running\", \"successful\", \"failed\", \"dismissed\"]"
#define WITH_STATUS " AND status IN (SELECT value FROM json_each(:statuses))"
#define WITH_PROCESS " AND process IN (SELECT value FROM json_each(:processes))"

enum query {
    QUERY_FIND = DOCUMENT_LOG + 1,
    QUERY_GET,
    QUERY_NEXT,
    QUERY_LIST,
    QUERY_LIST_STATUS,
    QUERY_LIST_PROCESS,
};

static const char *const queries[] = {
    [DOCUMENT_REQUEST] = "SELECT request FROM documents WHERE job = :number",
    [DOCUMENT_OUTPUTS] = "SELECT outputs FROM documents WHERE job = :number",
    [DOCUMENT_REPORT] = "SELECT report FROM documents WHERE job = :number",
    [DOCUMENT_LOG] = "SELECT log FROM documents WHERE job = :number",
    [QUERY_FIND] = (SELECT_JOBS "WHERE id = :id AND owner = :owner"),
    [QUERY_GET] = (SELECT_JOBS "WHERE number = :number"),
    [QUERY_NEXT] = (SELECT_JOBS "INDEXED BY jobs_waiting WHERE status = 'accepted' AND device = :device"
                                " AND number > :after ORDER BY number LIMIT 1"),
    [QUERY_LIST] = (LIST_JOBS("jobs_by_owner", "")),
    [QUERY_LIST_STATUS] = (LIST_JOBS("jobs_by_status", WITH_STATUS)),
    [QUERY_LIST_PROCESS] = (LIST_JOBS("jobs_by_process", WITH_STATUS WITH_PROCESS)),
};

struct queue {
    sqlite3 *database;
    sqlite3_stmt *statements[COUNT_OF(queries)];
};

struct queue *queue_open(struct scope *scope, const char *path, struct error *err) {
    struct queue *queue = SCOPE_NEW(scope, struct queue, 1, err);
    if (!queue)
        return NULL;
    queue->database = database_open(scope, path, false, err);
    if (!queue->database)
        return NULL;
    for (int query = 0; query < COUNT_OF(queries); query++) {
        queue->statements[query] = database_prepare(scope, queue->database, queries[query], err);
        if (!queue->statements[query])
            return NULL;
    }
    return queue;
}

static const char *column_text(sqlite3_stmt *statement, int column) {
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

/* Steps to the next job; its number is 0 past the last. */
static bool read_job(sqlite3_stmt *statement, struct job_record *job, struct error *err) {
    *job = (struct job_record){0};
    int result = sqlite3_step(statement);
    if (result != SQLITE_ROW)
        return result == SQLITE_DONE || database_fail(sqlite3_db_handle(statement), err);
    job->number = sqlite3_column_int64(statement, 0);
    (void)snprintf(job->id, sizeof job->id, "%s", column_text(statement, 1));
    job->owner = sqlite3_column_int64(statement, 2);
    (void)snprintf(job->process, sizeof job->process, "%s", column_text(statement, 3));
    (void)snprintf(job->device, sizeof job->device, "%s", column_text(statement, 4));
    job->status = job_status_from_name(column_text(statement, 5));
    job->created = sqlite3_column_int64(statement, 6);
    job->started = sqlite3_column_int64(statement, 7);
    job->finished = sqlite3_column_int64(statement, 8);
    job->crashes = sqlite3_column_int(statement, 9);
    job->alone = sqlite3_column_int(statement, 10);
    if (job->status == JOB_FAILED)
        error_set(&job->error, error_kind_from_name(column_text(statement, 11)), column_text(statement, 12),
                  "%s", column_text(statement, 13));
    return job->status != JOB_STATUS_COUNT ||
           FAIL(err, ERROR_STORAGE, NULL, "The job database is damaged: job %s has no known status.",
                job->id);
}

bool queue_find(struct queue *queue, int64_t owner, const char *id, struct job_record *job,
                struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = queue->statements[QUERY_FIND];
    database_bind_text(statement, ":id", id);
    database_bind_integer(statement, ":owner", owner);
    if (!read_job(statement, job, err))
        return false;
    return job->number ||
           FAIL(err, ERROR_NOT_FOUND, NULL, "There is no job %.100s. GET /jobs lists yours.", id);
}

bool queue_get(struct queue *queue, int64_t number, struct job_record *job, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = queue->statements[QUERY_GET];
    database_bind_integer(statement, ":number", number);
    return read_job(statement, job, err);
}

bool queue_next(struct queue *queue, const char *device, int64_t after, struct job_record *job,
                struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = queue->statements[QUERY_NEXT];
    database_bind_text(statement, ":device", device);
    database_bind_integer(statement, ":after", after);
    return read_job(statement, job, err);
}

const char *queue_text(struct queue *queue, struct scope *scope, int64_t number, enum document document,
                       struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = queue->statements[document];
    database_bind_integer(statement, ":number", number);
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW)
        return scope_printf(scope, err, "%s", column_text(statement, 0));
    if (result == SQLITE_DONE)
        return FAIL_NULL(err, ERROR_NOT_FOUND, NULL, "The job has been deleted.");
    (void)database_fail(queue->database, err);
    return NULL;
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *queue_json(struct queue *queue, struct scope *scope, int64_t number, enum document document,
                   struct error *err) {
    SCOPED struct scope local = {0};
    const char *text = queue_text(queue, &local, number, document, err);
    if (!text)
        return NULL;
    json_t *json = json_loads(text, 0, NULL);
    if (!json)
        return FAIL_NULL(err, ERROR_STORAGE, NULL,
                         "The job database is damaged: a job's record is not JSON.");
    return scope_defer(scope, release_json, json, err) ? json : NULL;
}

struct job_filter queue_filter(int64_t owner) {
    return (struct job_filter){.owner = owner,
                               .created_to = INT64_MAX,
                               .number_below = INT64_MAX,
                               .duration_from = INT64_MIN,
                               .duration_to = INT64_MAX,
                               .limit = INT64_MAX};
}

bool queue_list(struct queue *queue, const struct job_filter *filter,
                void (*visit)(void *context, const struct job_record *job), void *context,
                struct error *err) {
    enum query query = filter->statuses ? QUERY_LIST_STATUS : QUERY_LIST;
    if (filter->processes)
        query = QUERY_LIST_PROCESS;
    STATEMENT_IN_USE sqlite3_stmt *statement = queue->statements[query];
    database_bind_integer(statement, ":owner", filter->owner);
    database_bind_text(statement, ":statuses", filter->statuses ? filter->statuses : ALL_STATUSES);
    database_bind_text(statement, ":processes", filter->processes);
    database_bind_integer(statement, ":created_from", filter->created_from);
    database_bind_integer(statement, ":created_to", filter->created_to);
    database_bind_integer(statement, ":number_below", filter->number_below);
    database_bind_integer(statement, ":duration_from", filter->duration_from);
    database_bind_integer(statement, ":duration_to", filter->duration_to);
    database_bind_integer(statement, ":now", timestamp_now());
    database_bind_integer(statement, ":limit", filter->limit);
    for (struct job_record job; read_job(statement, &job, err);) {
        if (!job.number)
            return true;
        visit(context, &job);
    }
    return false;
}
