#include "base/scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct scope_entry {
    struct scope_entry *previous;
    void (*release)(void *);
    void *object;
};

static bool out_of_memory(struct error *err, double bytes) {
    return FAIL(err, ERROR_MEMORY, NULL, "The server could not find %.0f MB more of host memory.",
                bytes / 1e6);
}

void scope_close(struct scope *scope) {
    for (struct scope_entry *entry = __atomic_exchange_n(&scope->last, NULL, __ATOMIC_ACQ_REL); entry;) {
        struct scope_entry *previous = entry->previous;
        entry->release(entry->object);
        free(entry);
        entry = previous;
    }
}

bool scope_defer(struct scope *scope, void (*release)(void *), void *object, struct error *err) {
    struct scope_entry *entry = malloc(sizeof *entry);
    if (!entry) {
        release(object);
        return out_of_memory(err, sizeof *entry);
    }
    *entry = (struct scope_entry){.release = release, .object = object};
    entry->previous = __atomic_exchange_n(&scope->last, entry, __ATOMIC_ACQ_REL);
    return true;
}

void *scope_alloc(struct scope *scope, size_t count, size_t size, struct error *err) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) {
        (void)out_of_memory(err, (double)count * (double)size);
        return NULL;
    }
    return scope_defer(scope, free, memory, err) ? memory : NULL;
}

char *scope_printf(struct scope *scope, struct error *err, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        (void)out_of_memory(err, 0);
        return NULL;
    }
    return scope_defer(scope, free, text, err) ? text : NULL;
}
