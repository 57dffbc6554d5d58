#include "storage/queue.h"

#include "base/json.h"
#include "base/timestamp.h"

#include <stdio.h>

#define SELECT_JOBS "SELECT " JOB_COLUMNS " FROM jobs "
#define COPY_TEXT(target, statement, column) \
    (void)snprintf(target, sizeof(target), "%s", database_text(statement, column))

struct queue *queue_open(struct scope *scope, const char *path, struct error *err) {
    struct queue *queue = SCOPE_NEW(scope, struct queue, 1, err);
    if (queue)
        queue->database = database_open(scope, path, false, err);
    /* 8 MB holds the pages of a thousand scattered jobs that are being polled. */
    return queue && queue->database && database_execute(queue->database, "PRAGMA cache_size = -8000", err)
               ? queue
               : NULL;
}

bool queue_read_job(sqlite3_stmt *statement, struct job_record *job, struct error *err) {
    *job = (struct job_record){0};
    enum step step = database_step(statement, err);
    if (step != STEP_ROW)
        return step == STEP_DONE;
    job->number = sqlite3_column_int64(statement, 0);
    COPY_TEXT(job->id, statement, 1);
    job->owner = sqlite3_column_int64(statement, 2);
    COPY_TEXT(job->process, statement, 3);
    COPY_TEXT(job->device, statement, 4);
    job->status = job_status_from_name(database_text(statement, 5));
    job->created = sqlite3_column_int64(statement, 6);
    job->started = sqlite3_column_int64(statement, 7);
    job->finished = sqlite3_column_int64(statement, 8);
    job->crashes = sqlite3_column_int(statement, 9);
    job->alone = sqlite3_column_int(statement, 10);
    if (job->status == JOB_FAILED)
        error_set(&job->error, error_kind_from_name(database_text(statement, 11)),
                  database_text(statement, 12), "%s", database_text(statement, 13));
    job->priority = sqlite3_column_int(statement, 14);
    job->timeout = sqlite3_column_double(statement, 15);
    job->ranks = sqlite3_column_int(statement, 16);
    COPY_TEXT(job->label, statement, 17);
    COPY_TEXT(job->root, statement, 18);
    job->blocked = sqlite3_column_int(statement, 19) > 0;
    job->kills = sqlite3_column_int(statement, 20);
    job->need_host = sqlite3_column_int64(statement, 21);
    job->need_device = sqlite3_column_int64(statement, 22);
    job->device_seconds = sqlite3_column_double(statement, 23);
    job->bytes = sqlite3_column_int64(statement, 24);
    job->subscribed = sqlite3_column_int(statement, 25);
    return job->status != JOB_STATUS_COUNT ||
           FAIL(err, ERROR_STORAGE, NULL, "The job database is damaged: job %s has no known status.",
                job->id);
}

static bool read_one(sqlite3_stmt *query, struct job_record *job, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = query;
    return queue_read_job(statement, job, err);
}

static bool visit_all(sqlite3_stmt *query, job_visitor *visit, void *context, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *statement = query;
    for (struct job_record job; queue_read_job(statement, &job, err);) {
        if (!job.number)
            return true;
        visit(context, &job);
    }
    return false;
}

bool queue_find(struct queue *queue, int64_t owner, const char *id, struct job_record *job,
                struct error *err) {
    if (!read_one(DATABASE_QUERY(queue->database, err, SELECT_JOBS "WHERE id = ?1", TEXT(id)), job, err))
        return false;
    if (job->number && (owner == OWNER_ANY || job->owner == owner))
        return true;
    *job = (struct job_record){0};
    return FAIL(err, ERROR_NOT_FOUND, NULL, "There is no job %.100s. GET /jobs lists yours.", id);
}

bool queue_get(struct queue *queue, int64_t number, struct job_record *job, struct error *err) {
    return read_one(DATABASE_QUERY(queue->database, err, SELECT_JOBS "WHERE number = ?1", INTEGER(number)),
                    job, err);
}

bool queue_each_accepted(struct queue *queue, job_visitor *visit, void *context, struct error *err) {
    return visit_all(DATABASE_QUERY(queue->database, err,
                                    SELECT_JOBS
                                    "WHERE number IN (SELECT number FROM jobs INDEXED BY jobs_waiting"
                                    " WHERE status = 'accepted') ORDER BY number"),
                     visit, context, err);
}

bool queue_each_need(struct queue *queue, int64_t number, job_visitor *visit, void *context,
                     struct error *err) {
    return visit_all(DATABASE_QUERY(queue->database, err,
                                    SELECT_JOBS
                                    "WHERE number IN (SELECT needs FROM dependencies WHERE job = ?1)",
                                    INTEGER(number)),
                     visit, context, err);
}

const char *queue_text(struct queue *queue, struct scope *scope, int64_t number, enum document document,
                       struct error *err) {
    static const char *const queries[] = {
        [DOCUMENT_REQUEST] = "SELECT request FROM documents WHERE job = ?1",
        [DOCUMENT_OUTPUTS] = "SELECT outputs FROM documents WHERE job = ?1",
        [DOCUMENT_REPORT] = "SELECT report FROM documents WHERE job = ?1",
        [DOCUMENT_LOG] = "SELECT log FROM documents WHERE job = ?1",
    };
    STATEMENT_IN_USE sqlite3_stmt *statement =
        DATABASE_QUERY(queue->database, err, queries[document], INTEGER(number));
    enum step step = database_step(statement, err);
    if (step == STEP_DONE)
        return FAIL_NULL(err, ERROR_NOT_FOUND, NULL, "The job has been deleted.");
    return step == STEP_ROW ? scope_printf(scope, err, "%s", database_text(statement, 0)) : NULL;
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

/* clang-format off */
#define LIST_JOBS(index, condition)                                                                         \
    (SELECT_JOBS "INDEXED BY " index " WHERE " condition                                                    \
     " AND created BETWEEN ?2 AND ?3 AND (created < ?3 OR number < ?4)"                                     \
     " AND CASE WHEN started = 0 THEN 0 WHEN finished = 0 THEN ?7 - started ELSE finished - started END"    \
     " BETWEEN ?5 AND ?6 ORDER BY created DESC, number DESC LIMIT ?8")
/* clang-format on */
#define ALL_STATUSES "[\"accepted\", \"running\", \"successful\", \"failed\", \"dismissed\"]"
#define EVERY_OWNER "owner IN (SELECT id FROM users)"
#define WITH_STATUS " AND status IN (SELECT value FROM json_each(?9))"
#define WITH_PROCESS " AND process IN (SELECT value FROM json_each(?10))"
#define WITH_LABEL \
    " AND label = ?11" WITH_STATUS " AND (?10 IS NULL OR process IN (SELECT value FROM json_each(?10)))"

/* The query whose index passes over the fewest jobs. */
static const char *list_query(const struct job_filter *filter) {
    bool all = filter->owner == OWNER_ANY;
    if (filter->label)
        return all ? LIST_JOBS("jobs_by_label", EVERY_OWNER WITH_LABEL)
                   : LIST_JOBS("jobs_by_label", "owner = ?1" WITH_LABEL);
    if (filter->processes)
        return all ? LIST_JOBS("jobs_by_process", EVERY_OWNER WITH_STATUS WITH_PROCESS)
                   : LIST_JOBS("jobs_by_process", "owner = ?1" WITH_STATUS WITH_PROCESS);
    if (filter->statuses)
        return all ? LIST_JOBS("jobs_by_status", EVERY_OWNER WITH_STATUS)
                   : LIST_JOBS("jobs_by_status", "owner = ?1" WITH_STATUS);
    return all ? LIST_JOBS("jobs_by_owner", EVERY_OWNER) : LIST_JOBS("jobs_by_owner", "owner = ?1");
}

bool queue_list(struct queue *queue, const struct job_filter *filter, job_visitor *visit, void *context,
                struct error *err) {
    return visit_all(DATABASE_QUERY(queue->database, err, list_query(filter), INTEGER(filter->owner),
                                    INTEGER(filter->created_from), INTEGER(filter->created_to),
                                    INTEGER(filter->number_below), INTEGER(filter->duration_from),
                                    INTEGER(filter->duration_to), INTEGER(timestamp_now()),
                                    INTEGER(filter->limit),
                                    TEXT(filter->statuses ? filter->statuses : ALL_STATUSES),
                                    TEXT(filter->processes), TEXT(filter->label)),
                     visit, context, err);
}
