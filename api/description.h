/* A process's declaration, put into the forms of OGC API - Processes and of OpenAPI. Each returns a new
 * value. */
#pragma once
#include "api/request.h"

json_t *description_summary(struct request *request, const json_t *process);
json_t *description_full(struct request *request, const json_t *process);

/* The schema of one value of an input, even of an input that takes a list. */
json_t *description_value_schema(const json_t *input);
