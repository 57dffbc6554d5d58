/* The scheduler's state, and what its files offer one another. */
#pragma once
#include "daemon/attempt.h"
#include "daemon/health.h"
#include "daemon/scheduler.h"

/* A job whose turn has come, but that needs more than is free. Others may pass it only with what it will
 * leave, so it starts once the jobs that were there before it have ended. */
struct device_claim {
    int64_t job; /* its number */
    enum track track;
    double since;
    const struct device *device;
    int64_t need[MEMORY_COUNT];
    uint64_t held; /* the devices that a job on ranks needs empty */
};

struct scratch_watch {
    json_t *folders; /* their paths, as keys, while they are being measured; otherwise NULL */
    double due;
    struct chore chore;
};

struct scheduler {
    const json_t *catalog;
    struct pool pool;
    struct account *accounts;
    struct attempt *attempts;                /* newest first */
    struct device_claim claims[TRACK_COUNT]; /* oldest first, and at most one for each track */
    int claim_count;
    struct scheduler_counters counters;
    struct scratch_watch scratch_watch;

    /* By clock_seconds; INFINITY for never. */
    double dispatch_at;
    double reload_at; /* the lines may have gone out of step with the database */
    double stop_at;
    bool draining, stopping;

    void (*changed)(void *context, const struct job_record *job);
    void *changed_context;
    char reason[320];
};

#define EACH_ATTEMPT(each, scheduler) \
    for (struct attempt *each = (scheduler)->attempts; (each); (each) = (each)->next)

/* scheduler.c */
struct attempt *scheduler_find(const struct scheduler *scheduler, int64_t number);
/* Logs it, and has the lines read again from the database in a moment. */
void scheduler_note_trouble(struct scheduler *scheduler, const char *cause);
/* Takes the job out of its line. NULL when there is no memory. */
struct attempt *scheduler_new_attempt(struct scheduler *scheduler, struct account *account,
                                      const struct job_record *job);

/* dispatch.c: starts every job that can start, and notes what keeps the next ones. */
void dispatch(struct scheduler *scheduler);

/* supervision.c: an attempt's time on its worker. */
void supervision_begin(struct scheduler *scheduler, struct attempt *attempt, struct worker *worker);
void supervision_cancel(struct scheduler *scheduler, struct attempt *attempt);
void supervision_halt(struct attempt *attempt, enum halt halt);
void supervision_pass_deadline(struct attempt *attempt);
struct worker_listener supervision_listener(struct scheduler *scheduler);

/* scratch.c: bounds the running jobs' files, and returns when to call again. */
double scratch_turn(struct scheduler *scheduler, double now);

/* admission.c: who holds how much memory. A job must heed the claims and asks from before `since`. */
void admission_needs(const struct scheduler *scheduler, const struct job_record *job,
                     const struct device *device, int64_t needs[MEMORY_COUNT]);
/* The most that such a job could ever hold: on any device of that kind. */
int64_t admission_most(const struct scheduler *scheduler, enum memory memory);
int64_t admission_reserved(const struct scheduler *scheduler, const struct device *device);
int64_t admission_room(const struct scheduler *scheduler, enum memory memory, const struct device *device,
                       int64_t owner, double since);
/* The GPU memory that a job may take only to save time: none, once it has lacked any. */
int64_t admission_spare(const struct scheduler *scheduler, const struct attempt *attempt);
/* Retires idle workers while they keep the host's memory over its limit. */
void admission_shed(const struct scheduler *scheduler);
/* Answers the running jobs that have asked for more, and returns when to call again. */
double admission_answer(struct scheduler *scheduler);
/* Raises the needs of a job that lacked these totals, and left its GPU with so many bytes free. Fails when it
 * can never have them. */
bool admission_learn(const struct scheduler *scheduler, struct attempt *attempt,
                     const int64_t lacked[MEMORY_COUNT], int64_t device_free, struct error *err);
/* The same for ranks that ran out of memory. False when no other program can be the cause. */
bool admission_learn_of_ranks(struct attempt *attempt);
/* Always false. */
bool admission_refuse(enum memory memory, int64_t need, int64_t most, struct error *err);
