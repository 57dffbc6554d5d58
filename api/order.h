/* Reads the body of an execution request. */
#pragma once
#include "api/request.h"

/* Returns the new request document of storage/queue.h, and puts what "run" says into the job's record. */
json_t *order_read(struct request *request, const json_t *process, struct job_record *job, struct error *err);
