/* Errors are values: a kind, the input at fault and a sentence that says what to do.
 * A function that can fail takes `struct error *err` last, and returns false or NULL once it has set it. */
#pragma once
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Identifier, name in messages and in the database, HTTP status. */
#define ERROR_KINDS(X)                                                         \
    X(ERROR_REQUEST, "bad-request", 400) /* malformed HTTP or JSON */          \
    X(ERROR_INPUT, "invalid-input", 400) /* a wrong value, or a mismatch */    \
    X(ERROR_UNAUTHORIZED, "unauthorized", 401)                                 \
    X(ERROR_FORBIDDEN, "forbidden", 403)                                       \
    X(ERROR_NOT_FOUND, "not-found", 404)                                       \
    X(ERROR_METHOD, "method-not-allowed", 405)                                 \
    X(ERROR_CONFLICT, "conflict", 409)                                         \
    X(ERROR_CANCELLED, "cancelled", 410)                                       \
    X(ERROR_TOO_LARGE, "too-large", 413) /* past a stated limit */             \
    X(ERROR_RANGE, "range-not-satisfiable", 416)                               \
    X(ERROR_FILE, "unreadable-file", 422) /* damaged, or of no known format */ \
    X(ERROR_QUOTA, "quota-exceeded", 429)                                      \
    X(ERROR_INTERNAL, "internal", 500)                                         \
    X(ERROR_DEVICE, "device-fault", 500)                                       \
    X(ERROR_MEMORY, "out-of-memory", 503)                                      \
    X(ERROR_UNAVAILABLE, "unavailable", 503)                                   \
    X(ERROR_TIMEOUT, "timed-out", 422)                                         \
    X(ERROR_DISK_QUOTA, "disk-quota-exceeded", 507)                            \
    X(ERROR_STORAGE, "storage-fault", 507)

#define X(identifier, name, status) identifier,
enum error_kind { ERROR_NONE, ERROR_KINDS(X) ERROR_KIND_COUNT };
#undef X

struct error {
    enum error_kind kind;
    char field[64]; /* empty when no one input is at fault */
    char detail[700];
};

/* `field` may be NULL. The arguments may point into `err`, to add context to an earlier error. */
void error_set(struct error *err, enum error_kind kind, const char *field, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* `return FAIL(err, kind, field, format, ...)`, and the same for a function that returns a pointer. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_NULL(...) (error_set(__VA_ARGS__), NULL)

const char *error_kind_name(enum error_kind kind);
int error_kind_status(enum error_kind kind);
/* ERROR_INTERNAL for an unknown name. */
enum error_kind error_kind_from_name(const char *name);

#ifdef __cplusplus
}
#endif
