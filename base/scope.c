#include "base/scope.h"

#include "base/meter.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct scope_entry {
    struct scope_entry *previous;
    void (*release)(void *);
    void *object;
    struct meter *meter; /* that is charged for the object, or NULL */
    int64_t bytes;
};

/* More than any machine has, and little enough to be added up. */
static const size_t MOST_BYTES = (size_t)1 << 46;

static bool out_of_memory(struct error *err, double bytes) {
    return FAIL(err, ERROR_MEMORY, NULL, "The server could not find %.0f MB more of host memory.",
                bytes / 1e6);
}

void scope_close(struct scope *scope) {
    for (struct scope_entry *entry = __atomic_exchange_n(&scope->last, NULL, __ATOMIC_ACQ_REL); entry;) {
        struct scope_entry *previous = entry->previous;
        entry->release(entry->object);
        meter_give(entry->meter, MEMORY_HOST, entry->bytes);
        free(entry);
        entry = previous;
    }
}

static bool add(struct scope *scope, struct scope_entry content, struct error *err) {
    struct scope_entry *entry = malloc(sizeof *entry);
    if (!entry) {
        content.release(content.object);
        return out_of_memory(err, sizeof *entry);
    }
    *entry = content;
    entry->previous = __atomic_exchange_n(&scope->last, entry, __ATOMIC_ACQ_REL);
    return true;
}

bool scope_defer(struct scope *scope, void (*release)(void *), void *object, struct error *err) {
    return add(scope, (struct scope_entry){.release = release, .object = object}, err);
}

void prefer_huge_pages(void *memory, size_t bytes) {
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (memory && bytes >= skipped + HUGE_PAGE)
        (void)madvise((char *)memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void *scope_alloc(struct scope *scope, size_t count, size_t size, struct error *err) {
    struct meter *meter = meter_in_use();
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > MOST_BYTES) {
        (void)out_of_memory(err, (double)count * (double)size);
        return NULL;
    }
    if (!meter_take(meter, MEMORY_HOST, (int64_t)bytes, err))
        return NULL;
    void *memory = calloc(bytes ? bytes : 1, 1);
    prefer_huge_pages(memory, bytes);
    if (memory ? add(scope, (struct scope_entry){NULL, free, memory, meter, (int64_t)bytes}, err)
               : out_of_memory(err, (double)bytes))
        return memory;
    meter_give(meter, MEMORY_HOST, (int64_t)bytes);
    return NULL;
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
