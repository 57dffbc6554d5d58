/* An input on another host becomes a step of its request: a job that daemon/fetch.c runs, whose inputs are
 * the "url" and the "name" to store the file under. */
#pragma once
#include "api/request.h"

#define FETCH_PROCESS "fetch"
#define FETCH_DEVICE "network"
#define FETCH_OUTPUT "file"

/* Adds the step, and returns the address of its output. `variable` gets what follows a '#', if anything does.
 */
const char *remote_input_add(struct request *request, const char *field, const char *url,
                             const char **variable, struct error *err);
