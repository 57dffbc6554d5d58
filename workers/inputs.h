/* Turns a request's inputs into a process's argument struct. */
#pragma once
#include "workers/process.h"

struct inputs {
    void *arguments;
    json_t *resolved; /* for the report: every input that has a value, files by their addresses */
};

/* A given value wins over a preset's, and that over the default. The result lasts until the scope closes,
 * and points into `given`. */
bool inputs_decode(struct scope *scope, const struct process *process, json_t *given, const char *scratch,
                   struct inputs *inputs, struct error *err);

/* Parses a declaration's `fallback` or `presets`. */
json_t *input_parse(const struct input *input, const char *text, struct error *err);

/* A declaration that leaves both bounds at zero has none. */
static inline bool input_has_range(const struct input *input) {
    return (input->type == INPUT_INTEGER || input->type == INPUT_NUMBER) &&
           (input->minimum != 0 || input->maximum != 0);
}
