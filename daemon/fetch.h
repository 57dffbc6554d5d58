/* Runs the steps that api/remote_input.c makes of http(s) inputs. Each is a job with one output, which the
 * daemon downloads in a worker's place. So it is queued durably, counted, held, cancelled and expired as any
 * job is. */
#pragma once
#include "api/options.h"
#include "daemon/scheduler.h"

/* Takes up the downloads that the last run left. */
struct fetcher *fetcher_open(struct scope *scope, const struct api_options *options,
                             const struct storage *storage, struct scheduler *scheduler, struct error *err);

/* To be told of each committed change of any job. */
void fetcher_note(struct fetcher *fetcher, const struct job_record *job);

/* Returns when to call again, by clock_seconds. */
double fetcher_turn(struct fetcher *fetcher);

/* Puts the downloads back in the queue. The loop must turn until it has stopped. */
void fetcher_stop(struct fetcher *fetcher);
bool fetcher_has_stopped(const struct fetcher *fetcher);
