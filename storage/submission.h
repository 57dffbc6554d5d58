/* The jobs of one request, which are accepted together or not at all. Everything here runs on the loop. */
#pragma once
#include "storage/holds.h"

/* The caller zeroes it and sets the first three members, and the next two if it has them. */
struct submission {
    struct scope *scope;
    const struct storage *storage;
    int64_t owner;
    const char *key, *fingerprint; /* the Idempotency-Key, and a hash of the request */

    int count;
    struct job_record
        job;       /* the last one added; once committed, with its number, or the one that had the key */
    bool repeated; /* the key had been used, so nothing was added */
    bool follows;  /* a request with the same key is being committed, so add nothing, and commit to learn its
                      fate */
    struct error error;

    struct submitted *first, *last;
    json_t *keys;
    struct claim claim;
    struct change change;
    void (*done)(void *context);
    void *context;
};

/* Sets `repeated` and `job` if the key has been used, or `follows`. Fails if that was for another request. */
bool submission_recall(struct submission *submission, struct error *err);

/* Adds a job, after those whose outputs it takes. `saved` lists the addresses that it may save, or is NULL.
 * Returns the job's id or, when a step asks for just what an earlier step does, that one's. */
const char *submission_add(struct submission *submission, const struct job_record *job, const json_t *request,
                           const json_t *saved, struct error *err);

/* After true, `done` runs once the jobs are durable or `error` is set. */
bool submission_commit(struct submission *submission, void (*done)(void *context), void *context,
                       struct error *err);

/* For a job whose output was asked for as `field`, and that failed or was dismissed. Returns false. */
bool submission_refuse_need(const struct job_record *need, const char *field, struct error *err);
