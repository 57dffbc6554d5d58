/* Executions that wait for their jobs. They hold connections, so their number is bounded, for each user and
 * for all together. */
#pragma once
#include "api/request.h"

/* What the Prefer headers ask for (RFC 7240): 0 to answer at once, and INFINITY to wait to the end. */
double waiting_preferred_seconds(const struct request *request);

/* Takes a place, before the job is submitted, and keeps it until the request is resumed or over. */
bool waiting_admit(struct request *request, struct error *err);

/* For an admitted request that is suspended. It is resumed when its job ends, its time is up, or the server
 * stops. */
void waiting_begin(struct request *request);

void waiting_note_ended(struct api *api, int64_t number);

/* Returns when to call again, by clock_seconds. */
double waiting_turn(struct api *api);
