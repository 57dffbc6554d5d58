/* The HTTP server. It has no thread of its own: the daemon's loop turns it. */
#pragma once
#include "api/options.h"
#include "storage/storage.h"

struct scheduler;

/* Takes the address at once; requests wait until the scheduler is attached and the loop turns. */
struct api *api_open(struct scope *scope, const struct api_options *options, const struct storage *storage,
                     struct error *err);
void api_attach(struct api *api, struct scheduler *scheduler);

/* To be told of each change of a job. */
void api_note_job(struct api *api, const struct job_record *job);

/* http(s)://HOST:PORT, with the port that was really taken. */
const char *api_url(const struct api *api);

/* Call api_turn when the descriptor is readable, after anything else on the loop has run, and by the time
 * that it last returned, on clock_seconds. */
int api_descriptor(const struct api *api);
double api_turn(struct api *api);

/* Refuses new requests and answers the waiting ones. The loop must turn until it has stopped. */
void api_stop(struct api *api);
bool api_has_stopped(const struct api *api);
