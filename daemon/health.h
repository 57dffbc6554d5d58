/* Whether a device works, and whether another program fills it. The daemon learns both only from workers: one
 * that starts has run a kernel, and one that runs can measure the free memory. */
#pragma once
#include "daemon/pool.h"

/* How often a GPU is measured while a job waits for its memory. */
static const double HEALTH_MEASURE_SECONDS = 0.5;

bool health_is_broken(const struct device *device);
/* Whether a fault that began then has lasted too long for jobs to wait for its end. */
bool health_is_past_hope(const struct pool *pool, double since);
/* Whether another program has lately proved to hold memory that a job or a new worker needs. */
bool health_is_full(const struct device *device);

void health_note_ready(struct device *device);
void health_note_failed_start(struct device *device, const char *cause);
void health_note_ended(const struct pool *pool, const struct worker *worker);
/* What is free has changed, or has proved to be less than it seemed. */
void health_note_changed(struct device *device);

/* Starts a worker on each device that is in doubt and due, and returns when to call again. */
double health_probe(struct pool *pool, double now);

/* Whether the GPU is known to have so many bytes free for a worker of that user. If not, it sets about
 * finding out or making room, and is to be asked again. */
bool health_has_free(struct pool *pool, struct device *device, int64_t owner, int64_t bytes);
/* A GPU with so much free counts as empty: the rest may be a worker's context and a display server. */
int64_t health_empty_bytes(const struct device *device);
/* Whether the GPU has just been measured empty, and yet has never had so many bytes free. */
bool health_is_too_small(const struct pool *pool, const struct device *device, int64_t bytes);
/* Has the GPU's workers give back what they keep between jobs, and say what is then free. */
void health_measure(const struct pool *pool, const struct device *device);
void health_note_measured(struct worker *worker, int64_t free_bytes);

/* A device's entry in /devices. */
json_t *health_describe(const struct pool *pool, const struct device *device, int64_t reserved);
