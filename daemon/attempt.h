/* One run of a job, from leaving the queue until its outcome is committed. An attempt that never commits,
 * because the daemon died, is simply made again. */
#pragma once
#include "base/meter.h"
#include "daemon/account.h"
#include "daemon/pool.h"

struct attempt;

/* Both run on the loop: `started` once the job shows as running, and `over` when nothing is left to do but
 * attempt_free. */
struct attempt_listener {
    void (*started)(void *context, struct attempt *attempt);
    void (*over)(void *context, struct attempt *attempt);
    void *context;
};

/* A running job's request for more memory. */
struct ask {
    enum memory memory;
    int64_t bytes; /* the total; 0 when it asks for nothing */
    double since;  /* jobs that start later may take only what it will leave */
    double until;  /* then it is refused */
    bool stuck;    /* it needs memory of jobs that are stuck too */
};

/* Why a job that nobody cancelled is being stopped. */
enum halt { HALT_NONE, HALT_TIME, HALT_SCRATCH };

struct attempt {
    struct attempt *next;
    struct job_record job;
    struct account *account;
    enum track track;
    struct worker *worker; /* NULL once the worker's part is over */
    bool sent;             /* the worker has the order */
    double sent_at;
    bool shows_running; /* its start is committed */
    bool cancelled;
    enum halt halt;
    double deadline; /* for ending, for obeying a cancel, or for trying a failed commit again */

    int64_t granted[MEMORY_COUNT];
    int64_t ranks_room; /* free on the fullest GPU as its ranks started; 0 if unknown, INT64_MAX if all were
                           empty */
    struct ask ask;
    double since; /* when it staked its claim, or else started; it heeds only earlier claims and asks */

    int progress; /* percent */
    char message[256];
    char *log;
    size_t log_size;

    const struct storage *storage;
    struct attempt_listener listener;
    struct scope scope;
    json_t *order, *outputs;
    const char *scratch, *save_to;
    struct change start, settle;
    struct chore chore;
};

/* NULL when there is no memory. */
struct attempt *attempt_new(const struct storage *storage, const struct job_record *job,
                            struct attempt_listener listener);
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
