/* The last state of jobs that may be deleted before an event stream has told of them. All streams share it,
 * so its memory does not grow with their number. */
#pragma once
#include "storage/job.h"

/* A job takes the place of any whose number differs by a multiple of this. */
enum { DISMISSED_PLACES = 1 << 14 };

struct dismissed;

/* Makes the table if it is NULL; free() ends it. For want of memory it keeps nothing. */
void dismissed_keep(struct dismissed **table, const struct job_record *job);

/* Gives as much of the job as its status document shows. The table may be NULL. */
bool dismissed_find(const struct dismissed *table, int64_t number, struct job_record *job);
