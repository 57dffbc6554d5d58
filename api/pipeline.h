/* Turns an execution request into jobs: one for each nested process, and then its own. A nested process
 * becomes the address of that job's output, so that all else sees only jobs that take other jobs' outputs. */
#pragma once
#include "api/request.h"
#include "storage/submission.h"

enum { PIPELINE_MOST_DEPTH = 16, PIPELINE_MOST_JOBS = 2000 };

struct pipeline {
    struct submission submission;
    const struct level *level; /* the job whose inputs are being read */
    bool blamed;               /* the error already says in which step it lies */
};

/* Reads the body into a new `request->pipeline`, whose submission is then ready to commit, or `repeated`. */
bool pipeline_read(struct request *request, const json_t *process, struct error *err);

/* For the value of the input `field`, {"process", "inputs", ...}. Returns the address that it stands for. */
const char *pipeline_nest(struct request *request, const char *field, const json_t *value, struct error *err);

/* Adds a step that the job being read depends on, from a request document of storage/queue.h. Returns its id.
 */
const char *pipeline_add_step(struct request *request, const char *process, const char *kind,
                              const json_t *order, struct error *err);

/* Checks that an address can be read now or, for an output of an unfinished job, that it is to come. */
bool pipeline_check_address(struct request *request, const char *field, const char *address,
                            struct error *err);
