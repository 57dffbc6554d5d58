/* A scope owns memory and handles, and releases them in reverse order when it closes, so that error paths
 * are plain early returns. Several threads may add to one scope.
 *
 *     SCOPED struct scope local = {0};    closes at the end of the block */
#pragma once
#include "base/error.h"

#include <stddef.h>

struct scope {
    struct scope_entry *last; /* changed atomically */
};

#define SCOPED __attribute__((cleanup(scope_close)))

/* The scope is empty afterwards and can be used again. */
void scope_close(struct scope *scope);

/* Calls release(object) at the close; on failure, calls it now. */
bool scope_defer(struct scope *scope, void (*release)(void *), void *object, struct error *err);

/* Zeroed memory for `count` items, which may be none. The product is checked, and charged to the thread's
 * meter. */
void *scope_alloc(struct scope *scope, size_t count, size_t size, struct error *err);
#define SCOPE_NEW(scope, type, count, err) ((type *)scope_alloc(scope, count, sizeof(type), err))

/* A huge page costs one fault where small pages cost 512. scope_alloc asks for them itself. */
enum { HUGE_PAGE = 2 << 20 };
void prefer_huge_pages(void *memory, size_t bytes);

char *scope_printf(struct scope *scope, struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
