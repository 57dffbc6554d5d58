/* The daemon has validated a request already, with friendlier messages. Checking again keeps a process safe
 * from a queue written by another version, and from mistakes in its own defaults. */
#include "workers/inputs.h"

#include "base/json.h"

#include <string.h>

static const struct {
    size_t size;
    const char *wanted;
} types[] = {
    [INPUT_FILE] = {sizeof(struct file), "the address of a file"},
    [INPUT_INTEGER] = {sizeof(int64_t), "a whole number"},
    [INPUT_NUMBER] = {sizeof(double), "a number"},
    [INPUT_BOOLEAN] = {sizeof(bool), "true or false"},
    [INPUT_CHOICE] = {sizeof(int), "one of its listed choices"},
    [INPUT_NAME] = {sizeof(const char *), "a name or a whole number"},
};

json_t *input_parse(const struct input *input, const char *text, struct error *err) {
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    return json ? json
                : FAIL_NULL(err, ERROR_INTERNAL, input->name, "The declaration of `%s` is not JSON.",
                            input->name);
}

static int choice_index(const struct input *input, const char *text) {
    for (int index = 0; text && input->choices[index]; index++)
        if (strcmp(input->choices[index], text) == 0)
            return index;
    return -1;
}

static bool store_file(const struct input *input, json_t *value, struct file *file) {
    file->field = input->name;
    return json_unpack(value, "{ss ss s?s}", "address", &file->address, "path", &file->path, "variable",
                       &file->variable) == 0;
}

static bool store_stack(struct scope *scope, const struct input *input, const json_t *list,
                        struct file *stack, struct error *err) {
    int count = (int)json_array_size(list);
    struct file *members = count ? SCOPE_NEW(scope, struct file, (size_t)count, err) : NULL;
    if (!members)
        return false;
    for (int i = 0; i < count; i++)
        if (!store_file(input, json_array_get(list, (size_t)i), &members[i]))
            return false;
    *stack = (struct file){input->name, .path = "", .members = members, count};
    stack->address = scope_printf(scope, err, "stack(%s%s%s)", members->address,
                                  count > 2   ? ", ..., "
                                  : count > 1 ? ", "
                                              : "",
                                  count > 1 ? members[count - 1].address : "");
    return stack->address;
}

/* A file as the report shows it. */
static json_t *show_file(const struct file *file) {
    if (!file->members)
        return file->variable && !strchr(file->address, '#')
                   ? json_sprintf("%s#%s", file->address, file->variable)
                   : json_string(file->address);
    json_t *members = json_array();
    for (int i = 0; i < file->member_count; i++)
        (void)json_array_append_new(members, show_file(&file->members[i]));
    return json_pack("{so}", "stack", members);
}

/* Returns whether the value has the input's type. A name that could not be stored is left NULL. */
static bool store(struct scope *scope, const struct input *input, json_t *value, void *member,
                  struct error *err) {
    switch (input->type) {
    case INPUT_FILE:
        return json_object_get(value, "stack")
                   ? store_stack(scope, input, json_object_get(value, "stack"), member, err)
                   : store_file(input, value, member);
    case INPUT_INTEGER:
        *(int64_t *)member = json_integer_value(value);
        return json_is_integer(value);
    case INPUT_NUMBER:
        *(double *)member = json_number_value(value);
        return json_is_number(value);
    case INPUT_BOOLEAN:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value);
    case INPUT_CHOICE:
        *(int *)member = choice_index(input, json_string_value(value));
        return *(int *)member >= 0;
    case INPUT_NAME:
        *(const char **)member = json_is_integer(value)
                                     ? scope_printf(scope, err, "%lld", json_integer_value(value))
                                     : json_string_value(value);
        return json_is_integer(value) || json_is_string(value);
    }
    return false;
}

/* Fills the member, and returns the value as the report shows it. */
static json_t *decode_one(struct scope *scope, const struct input *input, json_t *value, void *member,
                          struct error *err) {
    if (!store(scope, input, value, member, err))
        return FAIL_NULL(err, ERROR_INPUT, input->name, "`%s` must be %s.", input->name,
                         types[input->type].wanted);
    if (input->type == INPUT_NAME && !*(const char **)member)
        return NULL;
    double number = json_number_value(value);
    if (input_has_range(input) && (number < input->minimum || number > input->maximum))
        return FAIL_NULL(err, ERROR_INPUT, input->name, "`%s` must be from %.15g to %.15g, not %.15g.",
                         input->name, input->minimum, input->maximum, number);
    return input->type == INPUT_FILE ? json_keep(scope, show_file(member), err) : value;
}

/* A default may be a bare value, which stands for a list of one. */
static json_t *decode_list(struct scope *scope, const struct input *input, json_t *value, struct list *list,
                           struct error *err) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (count == 0)
        return FAIL_NULL(err, ERROR_INPUT, input->name, "`%s` is an empty list. Give at least one value.",
                         input->name);
    size_t size = types[input->type].size;
    char *items = scope_alloc(scope, count, size, err);
    json_t *shown = items ? json_keep(scope, json_array(), err) : NULL;
    if (!shown)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        item = decode_one(scope, input, item, items + i * size, err);
        if (!item)
            return NULL;
        (void)json_array_append(shown, item);
    }
    *list = (struct list){items, (int)count};
    return shown;
}

/* null is no value, so it leaves a default standing. */
static void lay_given(json_t *values, json_t *given) {
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        if (!json_is_null(value))
            (void)json_object_set(values, name, value);
    }
}

/* Lays defaults, then the chosen presets, then the given values into `values`. */
static bool merge(const struct process *process, json_t *given, json_t *values, struct error *err) {
    const struct input *end = process->inputs + process->input_count;
    for (const struct input *input = process->inputs; input < end; input++) {
        json_t *fallback = input->fallback ? input_parse(input, input->fallback, err) : NULL;
        if (input->fallback && !fallback)
            return false;
        if (fallback)
            (void)json_object_set_new(values, input->name, fallback);
    }
    lay_given(values, given);
    for (const struct input *input = process->inputs; input < end; input++) {
        const char *choice = json_string_value(json_object_get(values, input->name));
        if (!input->presets || !choice)
            continue;
        JSON_SCOPED json_t *presets = input_parse(input, input->presets, err);
        if (!presets)
            return false;
        (void)json_object_update(values, json_object_get(presets, choice));
        lay_given(values, given);
    }
    return true;
}

static bool all_are_declared(const struct process *process, json_t *values, struct error *err) {
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        const char *name = json_object_iter_key(at);
        int index = 0;
        while (index < process->input_count && strcmp(process->inputs[index].name, name) != 0)
            index++;
        if (index == process->input_count)
            return FAIL(err, ERROR_INPUT, name, "%s has no input `%s`.", process->id, name);
    }
    return true;
}

static void give_scratch(const struct input *input, void *member, const char *scratch) {
    struct list files = input->list ? *(struct list *)member : (struct list){member, 1};
    for (int i = 0; input->type == INPUT_FILE && i < files.count; i++)
        ((struct file *)files.items)[i].scratch = scratch;
}

bool inputs_decode(struct scope *scope, const struct process *process, json_t *given, const char *scratch,
                   struct inputs *inputs, struct error *err) {
    char *arguments = scope_alloc(scope, 1, process->arguments_size, err);
    json_t *values = json_keep(scope, json_object(), err);
    json_t *resolved = json_keep(scope, json_object(), err);
    if (!arguments || !values || !resolved || !merge(process, given, values, err) ||
        !all_are_declared(process, values, err))
        return false;
    for (int i = 0; i < process->input_count; i++) {
        const struct input *input = &process->inputs[i];
        json_t *value = json_object_get(values, input->name);
        if (!value || json_is_null(value)) {
            if (input->required)
                return FAIL(err, ERROR_INPUT, input->name, "%s needs the input `%s`.", process->id,
                            input->name);
            continue;
        }
        void *member = arguments + input->offset;
        json_t *shown = input->list ? decode_list(scope, input, value, member, err)
                                    : decode_one(scope, input, value, member, err);
        if (!shown)
            return false;
        give_scratch(input, member, scratch);
        (void)json_object_set(resolved, input->name, shown);
    }
    *inputs = (struct inputs){arguments, resolved};
    return true;
}
