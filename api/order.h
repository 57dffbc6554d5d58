/* Reads the body of an execution request, or of a process nested in one. */
#pragma once
#include "api/request.h"

/* Returns the new request document of storage/queue.h. What "run" says replaces what the job's record and
 * `device` hold, before any nested process is read. */
json_t *order_read(struct request *request, const json_t *process, const json_t *body, struct job_record *job,
                   const char **device, struct error *err);
