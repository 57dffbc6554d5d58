/* Server-sent events: streams of status documents. */
#pragma once
#include "api/request.h"

void events_note(struct api *api, const struct job_record *job);

/* Sends heartbeats and drops the streams whose clients have left, or all of them if the server is stopping.
 * Returns when to call again, by clock_seconds. */
double events_turn(struct api *api);
