/* The devices and their workers: at most one for each user and device takes jobs. */
#pragma once
#include "daemon/worker.h"

struct device {
    const json_t *description;
    const char *kind, *id;
    int failed_starts;    /* in a row */
    double retry_at;      /* after too many of those, it is left alone until then */
    struct error problem; /* why the last start failed */
};

struct pool {
    const struct settings *settings;
    const struct storage *storage;
    struct worker_listener listener;
    struct device *devices;
    int device_count;
    struct worker *workers;
};

/* The caller has set the settings, the storage and the listener. */
bool pool_open(struct scope *scope, struct pool *pool, const json_t *descriptions, struct error *err);

/* Starts the user's workers ahead of any job. */
void pool_warm(struct pool *pool, int64_t owner);

/* Takes a slot for the job on the least busy device of that kind; the worker may still be starting. `*worker`
 * is NULL when the job must wait. Fails when no worker can start on any such device. */
bool pool_take_slot(struct pool *pool, const char *kind, const struct job_record *job, struct worker **worker,
                    struct error *err);
void pool_free_slot(const struct pool *pool, struct worker *worker);

void pool_note_ready(const struct pool *pool, struct worker *worker);
void pool_note_ended(struct pool *pool, struct worker *worker, struct ending ending);

/* Acts on the workers whose deadlines have passed, and returns the next deadline. */
double pool_keep_time(struct pool *pool, double now);

json_t *pool_describe(const struct pool *pool);
