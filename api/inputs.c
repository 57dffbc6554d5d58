#include "api/inputs.h"

#include "api/outbound.h"
#include "api/pipeline.h"
#include "api/remote_input.h"
#include "base/common.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { COMPARED_MOST = 64, LIST_MOST = 10000, STACK_MOST = 1000, NAME_LONGEST = 256 };

/* Levenshtein's, without regard to case. */
static int edit_distance(const char *a, const char *b) {
    int row[COMPARED_MOST + 1] = {0}, length = (int)strnlen(b, COMPARED_MOST);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < COMPARED_MOST && a[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int changed = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = LESSER(changed, 1 + LESSER(row[j], row[j - 1]));
        }
    }
    return row[length];
}

struct hint inputs_hint(const json_t *known, const char *member, const char *unknown) {
    const char *nearest = NULL;
    char all[400] = "";
    int least = INT_MAX;
    for (size_t i = 0; i < json_array_size(known); i++) {
        const json_t *item = json_array_get(known, i);
        const char *name = member ? json_member_text(item, member) : json_string_value(item);
        int distance = edit_distance(unknown, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
        size_t used = strlen(all);
        (void)snprintf(all + used, sizeof all - used, "%s%s", used ? ", " : "", name);
    }
    struct hint hint = {"There are none."};
    if (nearest)
        (void)snprintf(hint.text, sizeof hint.text, "Did you mean \"%.64s\"? The choices are: %s.", nearest,
                       all);
    return hint;
}

static json_t *refuse_type(const char *field, const char *wanted, const json_t *value, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *text = json_write(&scope, value, err);
    return FAIL_NULL(err, ERROR_INPUT, field, "\"%s\" must be %s, not %.100s.", field, wanted,
                     text ? text : "that");
}

static bool is_whole(const json_t *value) {
    double number = json_number_value(value);
    return json_is_integer(value) ||
           (json_is_real(value) && number == floor(number) && fabs(number) <= 0x1p53);
}

static json_t *as_integer(const json_t *value) {
    return json_integer(json_is_integer(value) ? json_integer_value(value)
                                               : (json_int_t)json_real_value(value));
}

static json_t *read_number(const json_t *input, const char *field, json_t *value, bool whole,
                           struct error *err) {
    if (whole ? !is_whole(value) : !json_is_number(value))
        return refuse_type(field, whole ? "a whole number" : "a number", value, err);
    const json_t *minimum = json_object_get(input, "minimum"), *maximum = json_object_get(input, "maximum");
    double least = minimum ? json_number_value(minimum) : -INFINITY,
           most = maximum ? json_number_value(maximum) : INFINITY;
    double number = json_number_value(value);
    if (number < least || number > most)
        return FAIL_NULL(err, ERROR_INPUT, field, "\"%s\" must be from %.15g to %.15g, not %.15g.", field,
                         least, most, number);
    return whole ? as_integer(value) : json_incref(value);
}

static json_t *read_choice(const json_t *input, const char *field, json_t *value, struct error *err) {
    SCOPED struct scope scope = {0};
    const json_t *choices = json_object_get(input, "choices");
    if (json_is_string(value) && json_find(choices, NULL, json_string_value(value)))
        return json_incref(value);
    const char *text = json_write(&scope, value, err);
    if (text)
        error_set(err, ERROR_INPUT, field, "\"%s\" cannot be %.100s. %s", field, text,
                  inputs_hint(choices, NULL, json_is_string(value) ? json_string_value(value) : text).text);
    return NULL;
}

const char *inputs_own_path(const struct request *request, const char *text) {
    const char *own[] = {request->base, request->api->url};
    for (int i = 0; i < COUNT_OF(own); i++)
        if (strncasecmp(text, own[i], strlen(own[i])) == 0 && text[strlen(own[i])] == '/')
            return text + strlen(own[i]);
    return text;
}

const char *inputs_decode(struct request *request, const char *text, const char **variable,
                          struct error *err) {
    char *address = scope_printf(&request->scope, err, "%s", inputs_own_path(request, text));
    char *mark = address && variable ? strchr(address, '#') : NULL;
    if (mark) {
        *mark++ = '\0';
        (void)url_decode(mark);
        *variable = mark;
    }
    for (size_t length = address ? url_decode(address) : 0; length > 1 && address[length - 1] == '/';
         length--)
        address[length - 1] = '\0';
    return address;
}

static const char *read_address(struct request *request, const char *field, const json_t *value,
                                const char **variable, struct error *err) {
    if (json_object_get(value, "process"))
        return pipeline_nest(request, field, value, err);
    const char *text = json_string_value(json_is_object(value) ? json_object_get(value, "href") : value);
    if (!text) {
        (void)refuse_type(field, "an address such as \"/files/scene.tif\"", value, err);
        return NULL;
    }
    if (outbound_is_url(inputs_own_path(request, text)))
        return remote_input_add(request, field, text, variable, err);
    const char *address = inputs_decode(request, text, variable, err);
    if (!address || pipeline_check_address(request, field, address, err))
        return address;
    if (*variable)
        error_set(err, err->kind, field,
                  "%s A '#' starts a variable's name; in a file's name, write it as %%23.", err->detail);
    return NULL;
}

static json_t *read_file(struct request *request, const char *field, const json_t *value, struct error *err) {
    const char *variable = NULL, *address = read_address(request, field, value, &variable, err);
    if (!address)
        return NULL;
    json_t *file = json_pack("{ss so*}", "address", address, "variable",
                             variable && *variable ? json_text(variable) : NULL);
    return file ? file : FAIL_NULL(err, ERROR_MEMORY, field, "The server has no memory for the request.");
}

static json_t *read_stack(struct request *request, const char *field, const json_t *members,
                          struct error *err) {
    size_t count = json_array_size(members);
    if (count == 0)
        return refuse_type(field, "a stack that lists the addresses of its bands", members, err);
    if (count > STACK_MOST)
        return FAIL_NULL(err, ERROR_TOO_LARGE, field, "\"%s\" stacks %zu files, and the limit is %d.", field,
                         count, STACK_MOST);
    JSON_SCOPED json_t *stack = json_pack("{s[]}", "stack");
    for (size_t i = 0; i < count; i++) {
        json_t *member = read_file(request, field, json_array_get(members, i), err);
        if (!member)
            return NULL;
        if (json_array_append_new(json_object_get(stack, "stack"), member) != 0)
            return FAIL_NULL(err, ERROR_MEMORY, field, "The server has no memory for the request.");
    }
    return json_incref(stack);
}

/* OGC's qualified form, {"value": ..., "mediaType"?: ...}, stands for its value. */
static json_t *unwrap(json_t *value) {
    json_t *inner = json_object_get(value, "value");
    return inner ? inner : value;
}

static json_t *read_value(struct request *request, const json_t *input, json_t *value, struct error *err) {
    const char *field = json_member_text(input, "name"), *type = json_member_text(input, "type");
    const json_t *stack = json_object_get(value, "stack");
    if (strcmp(type, "file") == 0)
        return stack ? read_stack(request, field, stack, err) : read_file(request, field, value, err);
    if (strcmp(type, "choice") == 0)
        return read_choice(input, field, value, err);
    if (strcmp(type, "boolean") == 0)
        return json_is_boolean(value) ? json_incref(value) : refuse_type(field, "true or false", value, err);
    if (strcmp(type, "name") != 0)
        return read_number(input, field, value, strcmp(type, "integer") == 0, err);
    if (json_is_string(value) && json_string_length(value) <= NAME_LONGEST)
        return json_incref(value);
    return is_whole(value) ? as_integer(value)
                           : refuse_type(field, "a short name or a whole number", value, err);
}

static json_t *read_input(struct request *request, const json_t *input, json_t *value, struct error *err) {
    const char *field = json_member_text(input, "name");
    bool list = json_is_true(json_object_get(input, "list"));
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (!list && count != 1)
        return FAIL_NULL(err, ERROR_INPUT, field, "\"%s\" takes one value, not a list of %zu.%s", field,
                         count,
                         count && strcmp(field, "image") == 0
                             ? " To join files as the bands of one image, give {\"stack\": [...]}."
                             : "");
    if (count == 0 || count > LIST_MOST)
        return FAIL_NULL(err, ERROR_INPUT, field, "\"%s\" takes from 1 to %d values, not %zu.", field,
                         LIST_MOST, count);
    JSON_SCOPED json_t *values = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *item =
            read_value(request, input, unwrap(json_is_array(value) ? json_array_get(value, i) : value), err);
        if (!item)
            return NULL;
        if (json_array_append_new(values, item) != 0)
            return FAIL_NULL(err, ERROR_MEMORY, field, "The server has no memory for the request.");
    }
    return json_incref(list ? values : json_array_get(values, 0));
}

json_t *inputs_validate(struct request *request, const json_t *process, const json_t *given,
                        struct error *err) {
    if (given && !json_is_object(given))
        return refuse_type("inputs", "an object that maps names to values", given, err);
    const json_t *declared = json_object_get(process, "inputs");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)given, name, value) {
        if (!json_find(declared, "name", name))
            return FAIL_NULL(err, ERROR_INPUT, name, "%s has no input \"%.60s\". %s",
                             json_member_text(process, "id"), name, inputs_hint(declared, "name", name).text);
    }
    JSON_SCOPED json_t *inputs = json_object();
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const json_t *input = json_array_get(declared, i);
        name = json_member_text(input, "name");
        value = unwrap(json_object_get(given, name));
        if (value && !json_is_null(value)) {
            if (json_object_set_new(inputs, name, read_input(request, input, value, err)) != 0)
                return NULL;
        } else if (json_is_true(json_object_get(input, "required"))) {
            return FAIL_NULL(err, ERROR_INPUT, name, "\"inputs\" lacks \"%s\", which is required: %s", name,
                             json_member_text(input, "description"));
        }
    }
    return json_incref(inputs);
}
