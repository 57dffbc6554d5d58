/* What jansson leaves to its users. */
#pragma once
#include "base/error.h"

#include <jansson.h>

#define JSON_SCOPED __attribute__((cleanup(json_decrefp)))

/* A string from any bytes: what is not UTF-8 becomes '?'. NULL gives null. */
json_t *json_text(const char *text);

/* A number, or null for NaN and the infinities. */
json_t *json_figure(double value);

/* {"kind", "field", "detail"}, and back. Anything else reads as an internal error. */
json_t *json_from_error(const struct error *err);
void json_to_error(const json_t *json, struct error *err);
