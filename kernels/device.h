/* One interface to the CPU and to CUDA. Methods are written once against it.
 *
 * Work is queued on a stream and runs in order. Operations return nothing: the stream keeps its first
 * failure, and device_wait reports it. Several threads may queue on one stream. On the CPU an operation
 * runs at once, on the calling thread's OpenMP team, or alone when called inside a parallel region.
 *
 * To add an operation: describe its arguments in a header here, list it in operations.h, and give it a body
 * in cpu/ and in cuda/. */
#pragma once
#include "base/meter.h"
#include "kernels/operations.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct scope;

struct device_info {
    char id[48]; /* "cpu", or a GPU's UUID as CUDA_VISIBLE_DEVICES takes it */
    char name[256];
    int64_t memory; /* bytes */
    int processors; /* cores or multiprocessors */
    int capability; /* compute capability times 10; 0 for the CPU */
};

/* Each back end's stream begins with this. */
struct stream {
    const struct backend *backend;
    struct device_info device;
    int failure_state; /* see backend.h */
    struct error failure;
    struct meter *meter; /* that the stream's memory is charged to, or NULL */
};

/* A point in a stream's work that the host can wait for. */
struct marker;

struct backend {
    size_t size; /* sizeof(struct backend), so that a module from another build is refused */
    const char *name;
    bool shares_host_memory;
    /* Returns how many devices were written; when that is 0, `err` says why. */
    int (*list)(struct device_info *devices, int capacity, struct error *err);
    /* On the first visible device: a worker sees only its own. */
    struct stream *(*open)(struct error *err);
    void (*close)(struct stream *stream);
    /* Readies an idle stream for other work: it forgets its failure, and takes back its markers. */
    void (*reset)(struct stream *stream);
    /* Hands back the device memory that is kept for later jobs, and returns how many bytes the device then
     * has free. NULL on a back end that shares the host's memory. */
    int64_t (*trim)(void);
    int64_t (*free_bytes)(void); /* the same figure, with nothing handed back */
    /* `pinned` asks for host memory that the device copies at full speed. */
    void *(*allocate)(struct stream *stream, size_t bytes, bool pinned, struct error *err);
    void (*release)(struct stream *stream, void *memory, bool pinned);
    void (*copy)(struct stream *stream, void *to, const void *from, size_t bytes);
    struct marker *(*send)(struct stream *stream, void *to, const void *from, size_t bytes);
    void (*zero)(struct stream *stream, void *memory, size_t bytes);
    struct marker *(*mark)(struct stream *stream);
    /* As device_wait_for. */
    bool (*wait)(struct stream *stream, struct marker *marker, struct error *err);
#define X(name) void (*name)(struct stream * stream, const struct name *args);
    DEVICE_OPERATIONS(X)
#undef X
};

/* "cpu" or "cuda". The CUDA module is loaded from the running program's folder, or one of the two above. */
const struct backend *device_backend(const char *name, struct error *err);

/* Uninitialised device memory, aligned to 64 bytes, that lasts until the scope closes. */
void *device_alloc(struct stream *stream, struct scope *scope, size_t count, size_t size, struct error *err);
#define DEVICE_NEW(stream, scope, type, count, err) \
    ((type *)device_alloc(stream, scope, count, sizeof(type), err))

/* A device copy of host memory. The host memory is free for reuse on return, unless it is pinned. */
void *device_upload(struct stream *stream, struct scope *scope, const void *host, size_t count, size_t size,
                    struct error *err);

/* The same for memory that is only read, and that lasts as long as the view: on the CPU it is not copied. */
const void *device_view(struct stream *stream, struct scope *scope, const void *host, size_t count,
                        size_t size, struct error *err);

/* Uninitialised host memory that the device copies at full speed. A GPU's worker keeps it between jobs, which
 * saves its page faults. */
void *device_pinned(struct stream *stream, struct scope *scope, size_t count, size_t size, struct error *err);

/* A pinned host buffer and its twin on the device. On the CPU they are the same memory. */
struct staging {
    void *host, *device;
};
bool device_staging(struct stream *stream, struct scope *scope, size_t bytes, struct staging *staging,
                    struct error *err);

/* The host memory that a job may take only to save time: an eighth of the server's, up to this. */
enum { SPARE_MOST_BYTES = 1 << 30 };
int64_t device_spare_host_bytes(const struct stream *stream);

/* Returns how much device memory, from `least` to `most` bytes or else 0, the job is to take only to save
 * time. A CPU spares half of the above. A GPU spares an eighth of its memory, within a quarter of what is
 * free and what the meter offers. */
int64_t device_claim_spare(const struct stream *stream, int64_t least, int64_t most);

/* In any direction. Copying memory onto itself costs nothing. */
void device_copy(struct stream *stream, void *to, const void *from, size_t bytes);
void device_zero(struct stream *stream, void *memory, size_t bytes);

/* A copy from the host that does not wait for the work queued so far, which must not touch `to` or its
 * allocation. Later work waits for the copy, and so does the marker. */
struct marker *device_send(struct stream *stream, void *to, const void *from, size_t bytes);

/* Waits for the work queued so far. A failure is reported by every later wait on that stream. */
bool device_wait(struct stream *stream, struct error *err);

/* Marks the work queued so far. device_wait_for waits for just that much, and uses the marker up;
 * a NULL marker is already reached. */
struct marker *device_mark(struct stream *stream);
bool device_wait_for(struct stream *stream, struct marker *marker, struct error *err);

/* DEVICE_RUN(stream, operation, .argument = value, ...) */
#define DEVICE_RUN(stream, name, ...) (stream)->backend->name(stream, &(struct name){__VA_ARGS__})

#ifdef __cplusplus
}
#endif
