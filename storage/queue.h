/* Reads of the job database, on the loop's own connection. They see every change whose `done` has run, and
 * never wait for the committer. */
#pragma once
#include "storage/database.h"
#include "storage/job.h"

#include <jansson.h>

struct queue {
    struct database *database;
};

struct queue *queue_open(struct scope *scope, const char *path, struct error *err);

/* Steps a query of these columns to its next job, whose number is 0 past the last. */
#define JOB_COLUMNS                                                                                       \
    "number, id, owner, process, device, status, created, started, finished, crashes, alone, error_kind," \
    " error_field, error_detail, priority, timeout, ranks, label, root, blockers, kills, need_host,"      \
    " need_device, device_seconds, bytes, subscribed"
bool queue_read_job(sqlite3_stmt *statement, struct job_record *job, struct error *err);

enum { OWNER_ANY = -1 };

/* The record's number is 0 when the job is gone. */
bool queue_get(struct queue *queue, int64_t number, struct job_record *job, struct error *err);

/* ERROR_NOT_FOUND when the owner has no such job. */
bool queue_find(struct queue *queue, int64_t owner, const char *id, struct job_record *job,
                struct error *err);

/* These visit, oldest first, every accepted job; and the jobs whose outputs a live job takes. */
typedef void job_visitor(void *context, const struct job_record *job);
bool queue_each_accepted(struct queue *queue, job_visitor *visit, void *context, struct error *err);
bool queue_each_need(struct queue *queue, int64_t number, job_visitor *visit, void *context,
                     struct error *err);

/* The request is {"inputs", "device", "response"?, "outputs"?: {name: "value"|"reference"}, "save_to"?}, in
 * which a file is {"address", "variable"?}. The outputs are {name: {"file", "media"}}. The log is plain text.
 */
enum document { DOCUMENT_REQUEST, DOCUMENT_OUTPUTS, DOCUMENT_REPORT, DOCUMENT_LOG };

/* The scope owns what these return. */
const char *queue_text(struct queue *queue, struct scope *scope, int64_t number, enum document document,
                       struct error *err);
json_t *queue_json(struct queue *queue, struct scope *scope, int64_t number, enum document document,
                   struct error *err);

struct job_filter {
    int64_t owner;                      /* or OWNER_ANY */
    const char *label;                  /* or NULL for any */
    const char *statuses, *processes;   /* JSON arrays of names, or NULL for any */
    int64_t created_from, created_to;   /* inclusive */
    int64_t number_below;               /* of the jobs created exactly at `created_to` */
    int64_t duration_from, duration_to; /* inclusive, in microseconds; a job that has not started has 0 */
    int64_t limit;
};

/* A filter that passes every job of that owner. */
struct job_filter queue_filter(int64_t owner);

/* Visits the jobs that pass, newest first. */
bool queue_list(struct queue *queue, const struct job_filter *filter, job_visitor *visit, void *context,
                struct error *err);
