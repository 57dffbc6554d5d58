/* The scheduler takes accepted jobs from the queue, oldest first, and sees each through a worker to its
 * outcome. Everything here runs on the loop. This is the only header of daemon/ that api/ includes. */
#pragma once
#include "storage/storage.h"

struct settings;

/* Starts the administrator's workers. The catalog must outlast the scheduler. */
struct scheduler *scheduler_open(struct scope *scope, const struct settings *settings,
                                 const struct storage *storage, const json_t *catalog, struct error *err);

/* The declarations, as base/message.h gives them. */
const json_t *scheduler_processes(const struct scheduler *scheduler);
/* Why there is no GPU, or NULL if there is one. */
const char *scheduler_cuda_problem(const struct scheduler *scheduler);
/* The devices and their load, as a new array. */
json_t *scheduler_devices(const struct scheduler *scheduler);

/* `ended` is called once a job's end is committed. */
void scheduler_listen(struct scheduler *scheduler, void (*ended)(void *context, int64_t number),
                      void *context);

/* To be called once that change is committed. */
void scheduler_note_submitted(struct scheduler *scheduler);
void scheduler_note_dismissed(struct scheduler *scheduler, int64_t number);

/* What only memory holds of a job. The texts are empty for a job that is not in progress, and last for this
 * turn of the loop. */
struct job_activity {
    int progress;
    const char *message, *log;
};
struct job_activity scheduler_activity(const struct scheduler *scheduler, int64_t number);

/* Does what is due, and returns when to call again at the latest, by clock_seconds. */
double scheduler_turn(struct scheduler *scheduler);

/* Whether no worker is still opening its device. */
bool scheduler_is_warm(const struct scheduler *scheduler);

/* Dismisses the workers and puts their jobs back in the queue. The loop must turn until it has stopped. */
void scheduler_stop(struct scheduler *scheduler);
bool scheduler_has_stopped(const struct scheduler *scheduler);
