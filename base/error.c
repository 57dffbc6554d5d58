#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int status;
} kinds[ERROR_KIND_COUNT] = {{"none", 200},
#define X(identifier, name, status) {name, status},
                             ERROR_KINDS(X)
#undef X
};

void error_set(struct error *err, enum error_kind kind, const char *field, const char *format, ...) {
    struct error made = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(made.detail, sizeof made.detail, format, arguments);
    va_end(arguments);
    (void)snprintf(made.field, sizeof made.field, "%s", field ? field : "");
    *err = made;
}

const char *error_kind_name(enum error_kind kind) {
    return kinds[kind].name;
}

int error_kind_status(enum error_kind kind) {
    return kinds[kind].status;
}

enum error_kind error_kind_from_name(const char *name) {
    for (int kind = ERROR_NONE + 1; kind < ERROR_KIND_COUNT; kind++)
        if (strcmp(name, kinds[kind].name) == 0)
            return kind;
    return ERROR_INTERNAL;
}
