/* One run of a job, from leaving the queue until its outcome is committed. Only attempts live in memory, so a
 * long queue costs none. An attempt that never commits, because the daemon died, is simply made again. */
#pragma once
#include "daemon/pool.h"

struct attempt {
    struct attempt *next;
    struct job_record job;
    struct worker *worker; /* NULL once the worker's part is over */
    bool sent;             /* the worker has the order */
    bool cancelled;
    double deadline; /* for obeying a cancel, or for trying a failed commit again */
    int progress;    /* percent */
    char message[256];
    char *log;
    size_t log_size;

    const struct storage *storage;
    void (*over)(void *context, struct attempt *attempt);
    void *context;
    struct scope scope;
    json_t *order, *outputs;
    const char *scratch;
    struct change start, settle;
    struct chore chore;
};

/* `over` runs on the loop when nothing is left to do but attempt_free. NULL when there is no memory. */
struct attempt *attempt_new(const struct storage *storage, const struct job_record *job,
                            void (*over)(void *context, struct attempt *attempt), void *context);
void attempt_free(struct attempt *attempt);

/* Finds the input files, which may have gone since the job was accepted, and makes the scratch folder. */
bool attempt_prepare(struct attempt *attempt, struct error *err);

/* Gives the order to the attempt's worker, which is ready. */
void attempt_send(struct attempt *attempt);

void attempt_log(struct attempt *attempt, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* An attempt ends by exactly one of these. A job that was dismissed meanwhile stays so. */
void attempt_succeed(struct attempt *attempt, const json_t *process, const json_t *done_message);
void attempt_fail(struct attempt *attempt, const struct error *cause);
void attempt_requeue(struct attempt *attempt);

/* For an ended attempt whose deadline has come. */
void attempt_commit(struct attempt *attempt);
