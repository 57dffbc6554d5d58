/* OGC callbacks. The job's record says that its last callback is still owed, so that one is delivered at
 * least once, across restarts. Those that tell of progress are tried once and may be merged. */
#pragma once
#include "api/request.h"

/* Checks a request's "subscriber", and adds it to the job and to the order that is stored for it. */
bool callbacks_subscribe(struct request *request, const json_t *subscriber, json_t *order,
                         struct job_record *job, struct error *err);

/* Takes up what the last run left undelivered. */
struct callbacks *callbacks_open(struct scope *scope, struct api *api, struct error *err);

void callbacks_note(struct callbacks *callbacks, const struct job_record *job);

/* Cancels the deliveries if the server is stopping. Returns when to call again, by clock_seconds. */
double callbacks_turn(struct callbacks *callbacks);
