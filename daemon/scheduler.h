/* The scheduler takes accepted jobs from the queue, by fair share between users and by priority within each,
 * and sees each through a worker to its outcome. Everything here runs on the loop. This is the only header of
 * daemon/ that api/ includes. */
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
/* Whether this server can run the ranks that a request document asks for. Sets the job's device. */
bool scheduler_place_ranks(const struct scheduler *scheduler, const json_t *request, struct job_record *job,
                           struct error *err);
/* The devices and their load, as a new array. */
json_t *scheduler_devices(const struct scheduler *scheduler);

/* "ok", "draining", or "broken" while no worker can start on some device. */
const char *scheduler_health(const struct scheduler *scheduler);

/* Since the daemon started, but for the last two. */
struct scheduler_counters {
    int64_t jobs_ended[JOB_STATUS_COUNT], jobs_started, jobs_requeued, jobs_timed_out;
    int64_t workers_started, workers_lost;
    double device_seconds; /* that attempts held slots */
    double wait_seconds;   /* from submission to each start */
    int64_t waiting, running;
};
struct scheduler_counters scheduler_counters(const struct scheduler *scheduler);

/* `changed` is called after each committed change of a job's status, and each change of its progress. */
void scheduler_listen(struct scheduler *scheduler,
                      void (*changed)(void *context, const struct job_record *job), void *context);

/* To be called once that change is committed. */
void scheduler_note_changed(struct scheduler *scheduler, int64_t number);

/* Takes places in the user's queue for jobs that are about to be committed, or refuses by the quota. The
 * places are given back once that commit has succeeded or failed. */
bool scheduler_admit(struct scheduler *scheduler, int64_t owner, int count, struct error *err);
void scheduler_note_admitted(struct scheduler *scheduler, int64_t owner, int count);

struct user_load {
    int64_t waiting, running;
    double recent_seconds; /* the device time that fair share counts */
};
struct user_load scheduler_usage(const struct scheduler *scheduler, int64_t owner);

/* Ends the user's workers. A job that they still run goes back to the queue. */
void scheduler_release_user(struct scheduler *scheduler, int64_t owner);

/* What only memory holds of a live job. The texts may be empty, and last until the next call. */
struct job_activity {
    int progress;
    const char *message, *log;
    int64_t position; /* from 1 while the job waits; the message then says why */
};
struct job_activity scheduler_activity(struct scheduler *scheduler, const struct job_record *job);

/* Does what is due, and returns when to call again at the latest, by clock_seconds. */
double scheduler_turn(struct scheduler *scheduler);

/* Whether no worker is still opening its device. */
bool scheduler_is_warm(const struct scheduler *scheduler);

/* While it drains, running jobs go on and no other starts. One that is winding down cannot resume. */
bool scheduler_set_draining(struct scheduler *scheduler, bool draining, struct error *err);
bool scheduler_is_draining(const struct scheduler *scheduler);

/* Drains, and stops when no job runs or the settings' time for that has passed. */
void scheduler_wind_down(struct scheduler *scheduler);

/* Dismisses the workers and puts their jobs back in the queue. The loop must turn until it has stopped. */
void scheduler_stop(struct scheduler *scheduler);
bool scheduler_has_stopped(const struct scheduler *scheduler);
