/* jansson's own encoder prints 0.1 with 17 digits, and takes a third of a status poll's time. */
#include "base/json.h"

#include "base/common.h"
#include "base/scope.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BYTES = 1000, NUMBER_BYTES = 32 };

struct writing {
    char *text;
    size_t size, room;
    bool failed;
};

static void put(struct writing *out, const char *bytes, size_t size) {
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

static void put_text(struct writing *out, const char *text) {
    put(out, text, strlen(text));
}

/* jansson holds only valid UTF-8, which goes out as it is. */
static void put_string(struct writing *out, const char *text, size_t size) {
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

static void put_number(struct writing *out, const json_t *number) {
    char text[NUMBER_BYTES];
    if (json_is_integer(number)) {
        (void)snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
        put_text(out, text);
        return;
    }
    double value = json_real_value(number);
    int digits = DBL_DIG;
    do
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
    while (digits++ < DBL_DECIMAL_DIG && strtod(text, NULL) != value);
    put_text(out, text);
    if (!strpbrk(text, ".e"))
        put_text(out, ".0");
}

/* jansson's parser bounds the depth of what comes from outside. */
static void put_value(struct writing *out, const json_t *json) { /* NOLINT(misc-no-recursion) */
    const char *separator = "";
    if (json_is_object(json)) {
        put_text(out, "{");
        for (void *at = json_object_iter((json_t *)json); at;
             at = json_object_iter_next((json_t *)json, at)) {
            put_text(out, separator);
            put_string(out, json_object_iter_key(at), json_object_iter_key_len(at));
            put_text(out, ":");
            put_value(out, json_object_iter_value(at));
            separator = ",";
        }
        put_text(out, "}");
    } else if (json_is_array(json)) {
        put_text(out, "[");
        for (size_t i = 0; i < json_array_size(json); i++) {
            put_text(out, separator);
            put_value(out, json_array_get(json, i));
            separator = ",";
        }
        put_text(out, "]");
    } else if (json_is_string(json)) {
        put_string(out, json_string_value(json), json_string_length(json));
    } else if (json_is_number(json)) {
        put_number(out, json);
    } else {
        put_text(out, json_is_null(json) ? "null" : json_is_true(json) ? "true" : "false");
    }
}

char *json_write(struct scope *scope, const json_t *json, struct error *err) {
    struct writing out = {.failed = !json};
    if (json)
        put_value(&out, json);
    put(&out, "", 1);
    if (!out.failed)
        return scope_defer(scope, free, out.text, err) ? out.text : NULL;
    free(out.text);
    return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A JSON document could not be encoded.");
}
