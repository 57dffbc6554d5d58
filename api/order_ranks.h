/* The members of "run" that spread a job over a cluster. */
#pragma once
#include "api/request.h"

/* Checks "ranks" and "balance", and puts them in the job's record and in `order`, its request document. */
bool order_ranks(const struct request *request, const json_t *process, const json_t *run, json_t *order,
                 struct job_record *job, struct error *err);
