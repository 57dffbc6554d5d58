/* jansson's own encoder prints 0.1 with 17 digits, and takes a third of a status poll's time. */
#include "base/json_write.h"

#include "base/common.h"
#include "base/scope.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BYTES = 1000, NUMBER_BYTES = 32 };

static void put(struct json_writer *out, const char *bytes, size_t size) {
    if (!out->text || size > out->room - out->size) {
        size_t room = GREATER(GREATER(2 * out->room, FIRST_BYTES), out->size + size);
        char *text = out->failed ? NULL : realloc(out->text, room);
        out->failed = !text;
        if (!text)
            return;
        out->text = text;
        out->room = room;
    }
    memcpy(out->text + out->size, bytes, size);
    out->size += size;
}

static void put_text(struct json_writer *out, const char *text) {
    put(out, text, strlen(text));
}

/* jansson holds only valid UTF-8, which goes out as it is. */
static void put_string(struct json_writer *out, const char *text, size_t size) {
    put_text(out, "\"");
    const char *plain = text, *end = text + size;
    for (; text < end; text++) {
        unsigned char byte = *text;
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        char escape[sizeof "\\u0000"];
        if (byte < ' ' && byte != '\n')
            (void)snprintf(escape, sizeof escape, "\\u%04X", byte);
        else
            (void)snprintf(escape, sizeof escape, "\\%c", byte == '\n' ? 'n' : byte);
        put(out, plain, (size_t)(text - plain));
        put_text(out, escape);
        plain = text + 1;
    }
    put(out, plain, (size_t)(end - plain));
    put_text(out, "\"");
}

static void put_real(struct json_writer *out, double value) {
    char text[NUMBER_BYTES];
    int digits = DBL_DIG;
    do
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
    while (digits++ < DBL_DECIMAL_DIG && strtod(text, NULL) != value);
    put_text(out, text);
    if (!strpbrk(text, ".e"))
        put_text(out, ".0");
}

static void begin_value(struct json_writer *out, const char *name) {
    if (out->follows_value)
        put_text(out, ",");
    if (name) {
        put_string(out, name, strlen(name));
        put_text(out, ":");
    }
    out->follows_value = true;
}

void json_write_open(struct json_writer *out, const char *name, const char *bracket) {
    begin_value(out, name);
    put_text(out, bracket);
    out->follows_value = false;
}

void json_write_close(struct json_writer *out, const char *bracket) {
    put_text(out, bracket);
    out->follows_value = true;
}

void json_write_text(struct json_writer *out, const char *name, const char *text) {
    if (!text)
        return;
    begin_value(out, name);
    put_string(out, text, strlen(text));
}

void json_write_encoded(struct json_writer *out, const char *name, const char *json) {
    begin_value(out, name);
    put_text(out, json);
}

void json_write_integer(struct json_writer *out, const char *name, json_int_t value) {
    char text[NUMBER_BYTES];
    (void)snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, value);
    json_write_encoded(out, name, text);
}

/* jansson's parser bounds the depth of what comes from outside. */
static void write_tree(struct json_writer *out, const char *name,
                       const json_t *json) { /* NOLINT(misc-no-recursion) */
    const char *key;
    const json_t *member;
    if (json_is_object(json)) {
        json_write_open(out, name, "{");
        json_object_foreach((json_t *)json, key, member) {
            write_tree(out, key, member);
        }
        json_write_close(out, "}");
    } else if (json_is_array(json)) {
        json_write_open(out, name, "[");
        for (size_t i = 0; i < json_array_size(json); i++)
            write_tree(out, NULL, json_array_get(json, i));
        json_write_close(out, "]");
    } else if (json_is_integer(json)) {
        json_write_integer(out, name, json_integer_value(json));
    } else if (json) {
        begin_value(out, name);
        if (json_is_string(json))
            put_string(out, json_string_value(json), json_string_length(json));
        else if (json_is_real(json))
            put_real(out, json_real_value(json));
        else
            put_text(out, json_is_null(json) ? "null" : json_is_true(json) ? "true" : "false");
    }
}

void json_write_value(struct json_writer *out, const char *name, json_t *value) {
    write_tree(out, name, value);
    json_decref(value);
}

char *json_write_finish(struct scope *scope, struct json_writer *out, struct error *err) {
    put(out, "", 1);
    if (!out->failed)
        return scope_defer(scope, free, out->text, err) ? out->text : NULL;
    free(out->text);
    return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A JSON document could not be encoded.");
}

char *json_write(struct scope *scope, const json_t *json, struct error *err) {
    struct json_writer out = {.failed = !json};
    write_tree(&out, NULL, json);
    return json_write_finish(scope, &out, err);
}
