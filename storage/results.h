/* A job's outputs on their way into the store and out of it. These block, and are safe on any thread. */
#pragma once
#include "storage/storage.h"

struct delivery {
    const char *scratch; /* a folder of synced files */
    const json_t *outputs;
    const char *report;
    const char *save_to; /* an address under /files, or NULL */
};

/* Turns the scratch folder into the job's results, saves them if asked, and sets the job's `bytes`. A failure
 * leaves neither results nor saved files. */
bool results_publish(const struct storage *storage, struct job_record *job, const struct delivery *delivery,
                     struct error *err);

/* Saved files stay. A job with no results is no error. */
bool results_remove(const struct storage *storage, int64_t owner, const char *id, struct error *err);

/* Undoes results_publish, saved files too, for a job that was cancelled meanwhile. `save_to` may be NULL. */
bool results_withdraw(const struct storage *storage, const struct job_record *job, const char *save_to,
                      struct error *err);

/* For a job that will run again: removes what an attempt published and saved before the daemon died. Only
 * before the usage is counted. */
bool results_retract(const struct storage *storage, const struct job_record *job, struct error *err);

/* The address that an output of that media type is saved under. */
const char *results_saved_address(struct scope *scope, const char *save_to, const char *output,
                                  const char *media, struct error *err);
