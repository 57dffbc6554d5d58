/* The devices and their workers: at most one for each user and device takes jobs. */
#pragma once
#include "daemon/cluster.h"
#include "daemon/worker.h"

struct device {
    const json_t *description;
    const char *kind, *id;
    bool is_gpu;
    int slots;
    int64_t limit; /* the bytes of its memory that jobs may hold */

    int failed_starts;    /* in a row */
    double broken_at;     /* when those became too many */
    bool crowded;         /* the last start failed for lack of memory */
    int64_t crowded_out;  /* the owner of that worker */
    double probe_at;      /* when a worker is next started, only to see whether it can be */
    struct error problem; /* why the last start failed */

    int64_t free_bytes;    /* as a worker last measured them; negative before that */
    double measured_until; /* when that figure goes stale */
    int64_t most_free;     /* the greatest such figure */
    double changed_at;     /* when a worker last came or went, or a job left */
    double full_until;     /* a job has lately waited for another program's memory */
};

struct pool {
    const struct settings *settings;
    const struct storage *storage;
    struct worker_listener listener;
    struct device *devices, *host;
    int device_count, cores;
    struct worker *workers;
    int64_t workers_started, workers_lost;
    double ranks_failed_at; /* the first of the launches that have failed in a row, or 0 */
    double ranks_retry_at;
};

#define EACH_DEVICE(each, pool) \
    for (struct device *each = (pool)->devices; (each) < (pool)->devices + (pool)->device_count; (each)++)
#define EACH_WORKER(each, pool) for (struct worker *each = (pool)->workers; (each); (each) = (each)->next)

/* The caller has set the settings, the storage and the listener. */
bool pool_open(struct scope *scope, struct pool *pool, const json_t *descriptions, struct error *err);

/* The user's worker on that device, which may still be starting; or NULL. */
struct worker *pool_find(const struct pool *pool, const struct device *device, int64_t owner);

/* NULL if it cannot even be launched, which counts against the device. */
struct worker *pool_start(struct pool *pool, struct device *device, int64_t owner);

/* A worker for one job on ranks. It holds the plan's devices until it has ended. */
struct worker *pool_start_ranks(struct pool *pool, const struct cluster_plan *plan, int64_t owner,
                                struct error *err);
/* The one such worker, or NULL. */
struct worker *pool_ranks(const struct pool *pool);
bool pool_is_held(const struct pool *pool, const struct device *device, uint64_t held);

/* The jobs on a device. */
int pool_load(const struct pool *pool, const struct device *device);

void pool_take_slot(struct worker *worker, bool exclusive);
void pool_free_slot(const struct pool *pool, struct worker *worker);

/* Tells the workers whose share of the cores has changed. */
void pool_share_cores(const struct pool *pool);

void pool_note_ready(struct pool *pool, struct worker *worker);
void pool_note_ended(struct pool *pool, struct worker *worker, struct ending ending);

/* Acts on the workers whose deadlines have passed, and returns the next deadline. */
double pool_keep_time(struct pool *pool, double now);
