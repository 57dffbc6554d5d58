/* Checks a request's inputs against the process's declaration. */
#pragma once
#include "api/request.h"

/* Returns a new object in the form that storage/queue.h gives. `given` may be NULL. */
json_t *inputs_validate(struct request *request, const json_t *process, const json_t *given,
                        struct error *err);

/* The path of one of this server's own URLs, or all of `text` when that is no URL. */
const char *inputs_own_path(const struct request *request, const char *text);

/* That path, decoded and with no final slash. Unless `variable` is NULL, it gets what follows a '#'. */
const char *inputs_decode(struct request *request, const char *text, const char **variable,
                          struct error *err);

/* A sentence that offers the nearest known name and lists them all. `known` and `member` are as for
 * json_find. */
struct hint {
    char text[520];
};
struct hint inputs_hint(const json_t *known, const char *member, const char *unknown);
