/* Reads the body of an execution request. */
#pragma once
#include "api/request.h"

/* Returns the new request document of storage/queue.h, and sets `kind` to the kind of device that will run
 * it. */
json_t *order_read(struct request *request, const json_t *process, const char **kind, struct error *err);
