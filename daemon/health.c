#include "daemon/health.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"

#include <math.h>

/* One failed start may be chance. After several, the device is broken until a probe starts. */
enum { START_ATTEMPTS = 3, PROBE_SECONDS = 3, FULL_SECONDS = 2 };
static const int64_t WORKER_DEVICE_BYTES = 1 << 30; /* at most, for an idle one's context and libraries */

bool health_is_broken(const struct device *device) {
    return device->failed_starts >= START_ATTEMPTS;
}

bool health_is_full(const struct device *device) {
    return device->crowded || clock_seconds() < device->full_until;
}

void health_note_ready(struct device *device) {
    if (health_is_broken(device) || device->crowded)
        log_line("workers start on %s again", device->id);
    device->failed_starts = 0;
    device->crowded = false;
    device->probe_at = INFINITY;
}

void health_note_failed_start(struct device *device, const char *cause) {
    error_set(&device->problem, ERROR_UNAVAILABLE, NULL,
              "No worker can start on the device %s. %s The server's administrator can run swathd --check.",
              device->id, cause);
    device->crowded = false;
    if (!health_is_broken(device)) {
        log_error("a worker on %s did not start. %s", device->id, cause);
        device->failed_starts++;
    }
    device->probe_at = clock_seconds() + (health_is_broken(device) ? PROBE_SECONDS : 0);
}

static bool is_idle_on(const struct worker *worker, const struct device *device) {
    return worker->device == device && worker->state == WORKER_READY && !worker->load;
}

static void note_crowded(const struct pool *pool, struct device *device, const char *cause) {
    if (!device->crowded)
        log_warning("%s has no memory free for a worker, so its jobs wait. %s", device->id, cause);
    device->crowded = true;
    device->failed_starts = 0;
    device->probe_at = clock_seconds() + PROBE_SECONDS;
    EACH_WORKER (worker, pool)
        if (is_idle_on(worker, device))
            worker_retire(worker);
}

void health_note_ended(const struct pool *pool, const struct worker *worker) {
    struct device *device = worker->device;
    if (worker->was_ready) {
        /* The fault may be the device's own. */
        if (worker->problem.kind == ERROR_DEVICE)
            device->probe_at = 0;
    } else if (worker->excused || worker->killed_from_outside) {
        if (device->failed_starts || device->crowded)
            device->probe_at = clock_seconds() + PROBE_SECONDS;
    } else if (worker->problem.kind == ERROR_MEMORY && device->is_gpu) {
        note_crowded(pool, device, worker->problem.detail);
    } else {
        health_note_failed_start(device, worker->problem.detail);
    }
}

static bool has_starter(const struct pool *pool, const struct device *device) {
    EACH_WORKER (worker, pool)
        if (worker->device == device && !worker->was_ready && !worker->has_ranks)
            return true;
    return false;
}

double health_probe(struct pool *pool, double now) {
    double next = INFINITY;
    EACH_DEVICE (device, pool) {
        if (device->probe_at <= now) {
            device->probe_at = INFINITY;
            if (!has_starter(pool, device))
                (void)pool_start(pool, device, USER_ADMIN);
        }
        next = LESSER(next, device->probe_at);
    }
    return next;
}

void health_measure(const struct pool *pool, const struct device *device) {
    JSON_SCOPED json_t *message = json_pack("{ss}", "type", "trim");
    EACH_WORKER (worker, pool)
        if (worker->device == device && !worker->trimming)
            worker->trimming = worker_send(worker, message);
}

void health_note_measured(struct worker *worker, int64_t free_bytes) {
    worker->trimming = false;
    worker->device->free_bytes = GREATER(free_bytes, 0);
    worker->device->measured_until = clock_seconds() + HEALTH_MEASURE_SECONDS;
}

static bool is_being_measured(const struct pool *pool, const struct device *device) {
    EACH_WORKER (worker, pool)
        if (worker->device == device && worker->trimming)
            return true;
    return false;
}

/* Other users' idle workers go only if that may be enough. */
static void make_room(const struct pool *pool, const struct worker *own, int64_t bytes) {
    int64_t idle = 0;
    EACH_WORKER (worker, pool)
        idle += worker != own && is_idle_on(worker, own->device);
    EACH_WORKER (worker, pool)
        if (bytes <= idle * WORKER_DEVICE_BYTES && worker != own && is_idle_on(worker, own->device))
            worker_retire(worker);
}

bool health_has_free(struct pool *pool, struct device *device, int64_t owner, int64_t bytes) {
    const struct worker *worker = pool_find(pool, device, owner);
    double now = clock_seconds();
    if (!worker || worker->state != WORKER_READY) {
        if (!worker && !device->crowded && bytes)
            (void)pool_start(pool, device, owner);
        return !device->crowded && !bytes;
    }
    if (!bytes)
        return true;
    if (now >= device->measured_until) {
        health_measure(pool, device);
        return false;
    }
    if (bytes <= device->free_bytes)
        return true;
    if (is_being_measured(pool,
                          device)) /* what is missing may be with a worker that has yet to give it back */
        return false;
    device->full_until = now + FULL_SECONDS;
    make_room(pool, worker, bytes - device->free_bytes);
    return false;
}

json_t *health_describe(const struct pool *pool, const struct device *device, int64_t reserved) {
    int workers = 0;
    EACH_WORKER (worker, pool)
        workers += worker->device == device && worker->state == WORKER_READY && !worker->has_ranks;
    bool broken = health_is_broken(device), full = health_is_full(device);
    const char *health = full ? "full" : "ok";
    const char *problem = full ? "Jobs wait for memory that another program holds." : NULL;
    json_t *entry = json_deep_copy(device->description);
    /* clang-format off */
    (void)json_object_update_new(entry, json_pack("{si si si sI sI ss so*}",
        "slots", device->slots,
        "running", pool_load(pool, device),
        "workers", workers,
        "memory_limit", (json_int_t)device->limit,
        "memory_reserved", (json_int_t)reserved,
        "health", broken ? "broken" : health,
        "problem", broken || full ? json_text(broken ? device->problem.detail : problem) : NULL));
    /* clang-format on */
    return entry;
}
