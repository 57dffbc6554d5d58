/* Writes JSON piece by piece, for the few documents that are made too often to build as trees. A value in an
 * array, or the outermost one, has the name NULL. A failure shows only at the end. */
#pragma once
#include "base/json.h"

/* It starts zeroed, and must be finished. */
struct json_writer {
    char *text;
    size_t size, room;
    bool failed, follows_value;
};

/* The bracket is "{" or "[", and then "}" or "]". */
void json_write_open(struct json_writer *out, const char *name, const char *bracket);
void json_write_close(struct json_writer *out, const char *bracket);

/* The first two leave out NULL. The text is valid UTF-8; the value is taken over. */
void json_write_text(struct json_writer *out, const char *name, const char *text);
void json_write_value(struct json_writer *out, const char *name, json_t *value);
void json_write_integer(struct json_writer *out, const char *name, json_int_t value);

/* A value that json_write has made. */
void json_write_encoded(struct json_writer *out, const char *name, const char *json);

/* The text, now owned by the scope. */
char *json_write_finish(struct scope *scope, struct json_writer *out, struct error *err);
