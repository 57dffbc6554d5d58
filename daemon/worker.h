/* One worker process, as the daemon sees it. A thread reads its messages and hands them to the loop one at a
 * time. */
#pragma once
#include "daemon/spawn.h"

#include <semaphore.h>

enum worker_state { WORKER_STARTING, WORKER_READY, WORKER_LEAVING };

struct worker;

/* Both run on the loop. The worker is freed after `ended`, which follows its last message. */
struct worker_listener {
    void (*heard)(void *context, struct worker *worker, json_t *message);
    void (*ended)(void *context, struct worker *worker, struct ending ending);
    void *context;
};

struct worker {
    struct worker *next;
    int64_t owner;
    struct device *device;
    enum worker_state state;
    bool was_ready;
    bool excused;             /* the daemon ended it, for no fault of the jobs that it still had */
    int load;                 /* jobs assigned to it */
    bool exclusive;           /* its one job must run alone */
    double deadline;          /* for being ready, for getting a job, or for being gone */
    struct error problem;     /* the fault that it reported, if any */
    bool killed;              /* by the daemon */
    bool killed_from_outside; /* neither by the daemon, nor by the kernel for its memory */
    int64_t memory_kills;     /* the kernel's count when it started */
    int64_t kept;             /* bytes of host memory that it held when it last had no job */
    int cores;                /* its share, as it was last told */
    bool trimming;            /* it owes a "trimmed" */
    int64_t wanted;           /* the least GPU memory that a job of its owner's waits for, */
    double wanted_until;      /* and when that goes stale */
    bool has_ranks;           /* it is the launcher of one job */
    uint64_t held;            /* bit i: that job has device i to itself */

    pid_t process;
    int channel;
    struct worker_listener listener;
    pthread_t reader;
    struct call call;
    sem_t handled;
    json_t *message;
};

struct worker *worker_start(const struct command_line *command, struct worker_listener listener,
                            struct error *err);

/* A worker that does not take the message is killed. */
bool worker_send(struct worker *worker, const json_t *message);

/* Asks it to exit, and sets a deadline for that. */
void worker_retire(struct worker *worker);
void worker_kill(struct worker *worker);
