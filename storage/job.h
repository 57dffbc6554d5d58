/* A job as the database holds it. */
#pragma once
#include "base/error.h"

#include <stdint.h>

enum job_status { JOB_ACCEPTED, JOB_RUNNING, JOB_SUCCESSFUL, JOB_FAILED, JOB_DISMISSED, JOB_STATUS_COUNT };
enum { JOB_ID_SIZE = 37, JOB_PROCESS_SIZE = 64 };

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
};

/* A job that is accepted now, under a fresh id. */
struct job_record job_record_new(int64_t owner, const char *process, const char *device);

const char *job_status_name(enum job_status status);
/* JOB_STATUS_COUNT for an unknown name. */
enum job_status job_status_from_name(const char *name);

static inline bool job_is_live(const struct job_record *job) {
    return job->status == JOB_ACCEPTED || job->status == JOB_RUNNING;
}
