/* Waiting jobs in the order in which they start: higher priority first, then older first. A job costs 8
 * bytes, and its place is found by bisection. */
#pragma once
#include "storage/job.h"

/* A zeroed one is empty. */
struct line {
    int64_t *keys; /* ascending, from keys[first] */
    int64_t first, count, capacity;
};

/* How many of the line's jobs come before this one, which need not be in it. */
int64_t line_ahead_of(const struct line *line, const struct job_record *job);
int64_t line_number_at(const struct line *line, int64_t index);

/* For a job that is not in the line. False when there is no memory. */
bool line_add(struct line *line, const struct job_record *job);

/* False if the job was not there. */
bool line_remove(struct line *line, const struct job_record *job);
void line_remove_at(struct line *line, int64_t index);
void line_clear(struct line *line);
