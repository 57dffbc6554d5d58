#include "base/json.h"

#include "base/scope.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    char *copy = string ? NULL : strdup(text);
    if (!copy)
        return string;
    /* jansson is the judge: a byte stays if it begins a sequence of up to four that jansson accepts. */
    for (size_t at = 0, size = strlen(copy); at < size;) {
        size_t length = 1;
        for (; length <= 4 && at + length <= size && !string; length++)
            string = json_stringn(copy + at, length);
        if (string)
            at += length - 1;
        else
            copy[at++] = '?';
        json_decref(string);
        string = NULL;
    }
    string = json_string(copy);
    free(copy);
    return string;
}

json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *json_keep(struct scope *scope, json_t *json, struct error *err) {
    if (!json)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server is out of host memory.");
    return scope_defer(scope, release_json, json, err) ? json : NULL;
}

void json_put(json_t *object, const char *key, json_t *value) {
    (void)json_object_set_new(object, key, value);
}

void json_push(json_t *object, const char *key, json_t *value) {
    if (!json_is_array(json_object_get(object, key)))
        json_put(object, key, json_array());
    (void)json_array_append_new(json_object_get(object, key), value);
}

json_t *json_from_error(const struct error *err) {
    return json_pack("{ss so so}", "kind", error_kind_name(err->kind), "field", json_text(err->field),
                     "detail", json_text(err->detail));
}

void json_to_error(const json_t *json, struct error *err) {
    const char *kind = json_string_value(json_object_get(json, "kind"));
    const char *detail = json_string_value(json_object_get(json, "detail"));
    error_set(err, error_kind_from_name(kind ? kind : ""), json_string_value(json_object_get(json, "field")),
              "%s", detail ? detail : "The job failed and gave no cause.");
}

const char *json_member_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

json_t *json_find(const json_t *array, const char *member, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        const char *value = json_string_value(member ? json_object_get(item, member) : item);
        if (value && strcmp(value, text) == 0)
            return item;
    }
    return NULL;
}

json_t *json_names(const json_t *object) {
    json_t *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        (void)json_array_append_new(names, json_string(name));
    }
    return names;
}
