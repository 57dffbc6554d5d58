/* A job as the database holds it. */
#pragma once
#include "base/error.h"

#include <stdint.h>

enum job_status { JOB_ACCEPTED, JOB_RUNNING, JOB_SUCCESSFUL, JOB_FAILED, JOB_DISMISSED, JOB_STATUS_COUNT };
enum { JOB_ID_SIZE = 37, JOB_PROCESS_SIZE = 64, JOB_LABEL_SIZE = 129, JOB_PRIORITY_MOST = 1000 };

struct job_record {
    int64_t number; /* rises in the order of submission, and is never used again */
    char id[JOB_ID_SIZE];
    int64_t owner;
    char process[JOB_PROCESS_SIZE];
    char device[8]; /* the kind that it waits for: "cpu" or "cuda" */
    enum job_status status;
    int64_t created, started, finished; /* timestamps; 0 until they happen */
    int crashes;                        /* workers that died while running only this job */
    bool alone;                         /* it was on a worker that died, so it now gets a worker to itself */
    struct error error;                 /* why it failed */

    int priority;               /* among its owner's jobs, higher first; within JOB_PRIORITY_MOST of 0 */
    double timeout;             /* seconds of running; 0 for the server's own limit */
    int ranks;                  /* 0 unless it runs on a cluster */
    char label[JOB_LABEL_SIZE]; /* may be empty */
    char root[JOB_ID_SIZE];     /* for a nested process, the outermost job of its request; otherwise empty */
    bool blocked;               /* a job whose output it needs has not succeeded yet */
    bool subscribed;            /* a callback remains to be delivered */

    int kills;                      /* times that its worker was killed from outside */
    int64_t need_host, need_device; /* bytes of memory, as far as they are known */
    double device_seconds;          /* over all its attempts */
    int64_t bytes;                  /* of its results */
};

/* A job that is accepted now, under a fresh id. */
struct job_record job_record_new(int64_t owner, const char *process, const char *device);

const char *job_status_name(enum job_status status);
/* JOB_STATUS_COUNT for an unknown name. */
enum job_status job_status_from_name(const char *name);

static inline bool job_is_live(const struct job_record *job) {
    return job->status == JOB_ACCEPTED || job->status == JOB_RUNNING;
}
