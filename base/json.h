/* What jansson leaves to its users. */
#pragma once
#include "base/error.h"

#include <jansson.h>

struct scope;

#define JSON_SCOPED __attribute__((cleanup(json_decrefp)))

/* A string from any bytes: what is not UTF-8 becomes '?'. NULL gives null. */
json_t *json_text(const char *text);

/* A number, or null for NaN and the infinities. */
json_t *json_figure(double value);

/* The value, now owned by the scope. NULL, as from a constructor that failed, is an error. */
json_t *json_keep(struct scope *scope, json_t *json, struct error *err);

/* Both take over the value. json_push appends it to the array under the key, which it makes if need be. */
void json_put(json_t *object, const char *key, json_t *value);
void json_push(json_t *object, const char *key, json_t *value);

/* {"kind", "field", "detail"}, and back. Anything else reads as an internal error. */
json_t *json_from_error(const struct error *err);
void json_to_error(const json_t *json, struct error *err);

/* A member that is a string; "" when there is none. */
const char *json_member_text(const json_t *object, const char *name);

/* The first item whose `member` is that text or, when `member` is NULL, that is that text itself. */
json_t *json_find(const json_t *array, const char *member, const char *text);

/* The names of an object's members, as a new array. */
json_t *json_names(const json_t *object);

/* Compact text, owned by the scope. Each real has the fewest digits that read back as the same double. */
char *json_write(struct scope *scope, const json_t *json, struct error *err);
