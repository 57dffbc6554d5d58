#include "base/json.h"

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
