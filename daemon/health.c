#include "daemon/health.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"

#include <math.h>

/* One failed start may be chance. After several, the device is broken until a probe starts. */
enum { START_ATTEMPTS = 3, PROBE_SECONDS = 3, FULL_SECONDS = 2 };
static const int64_t WORKER_DEVICE_BYTES = 1 << 30; /* at most, for an idle one's context and libraries */
static const int64_t EMPTY_USED_BYTES = (int64_t)2 << 30;

bool health_is_broken(const struct device *device) {
    return device->failed_starts >= START_ATTEMPTS;
}

bool health_is_past_hope(const struct pool *pool, double since) {
    return clock_seconds() >= since + pool->settings->outage_seconds;
}

bool health_is_full(const struct device *device) {
    return device->crowded || clock_seconds() < device->full_until;
}

void health_note_changed(struct device *device) {
    device->measured_until = 0;
    device->changed_at = clock_seconds();
}

void health_note_ready(struct device *device) {
    health_note_changed(device);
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
        device->broken_at = clock_seconds();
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
    health_note_changed(device);
    if (worker->was_ready) {
        /* The fault may be the device's own. */
        if (worker->problem.kind == ERROR_DEVICE)
            device->probe_at = 0;
    } else if (worker->excused || worker->killed_from_outside) {
        if (device->failed_starts || device->crowded)
            device->probe_at = clock_seconds() + PROBE_SECONDS;
    } else if (worker->problem.kind == ERROR_MEMORY && device->is_gpu) {
        device->crowded_out = worker->owner;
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
            /* Where there is room for only one worker, it had better be the one that is needed. */
            if (!has_starter(pool, device))
                (void)pool_start(pool, device, device->crowded ? device->crowded_out : USER_ADMIN);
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
    worker->device->most_free = GREATER(worker->device->most_free, free_bytes);
    worker->device->measured_until = clock_seconds() + HEALTH_MEASURE_SECONDS;
}

static bool is_being_measured(const struct pool *pool, const struct device *device) {
    EACH_WORKER (worker, pool)
        if (worker->device == device && worker->trimming)
            return true;
    return false;
}

int64_t health_empty_bytes(const struct device *device) {
    int64_t total = json_integer_value(json_object_get(device->description, "memory"));
    return total - LESSER(EMPTY_USED_BYTES, total / 2);
}

/* The figure must come from a while after the last change, since memory takes a moment to come back. */
bool health_is_too_small(const struct pool *pool, const struct device *device, int64_t bytes) {
    int workers = 0;
    EACH_WORKER (worker, pool)
        workers += worker->device == device;
    return bytes > device->most_free && device->free_bytes >= health_empty_bytes(device) && workers == 1 &&
           !pool_load(pool, device) && clock_seconds() < device->measured_until &&
           device->measured_until >= device->changed_at + 2 * HEALTH_MEASURE_SECONDS;
}

/* Of two users who wait, the one who needs less keeps a worker; otherwise each would send the other's away.
 */
static bool may_go(const struct worker *worker, const struct worker *kept, int64_t bytes) {
    return worker != kept && is_idle_on(worker, kept->device) &&
           (clock_seconds() >= worker->wanted_until || worker->wanted >= bytes);
}

/* Other idle workers go only if that may be enough, or may show that the GPU is too small. */
static void make_room(const struct pool *pool, const struct worker *kept, int64_t bytes) {
    int64_t hoped = kept->device->free_bytes;
    EACH_WORKER (worker, pool)
        hoped += may_go(worker, kept, bytes) ? WORKER_DEVICE_BYTES : 0;
    if (hoped < bytes && hoped < health_empty_bytes(kept->device))
        return;
    EACH_WORKER (worker, pool)
        if (may_go(worker, kept, bytes))
            worker_retire(worker);
}

static void note_wanted(struct worker *worker, int64_t bytes) {
    double now = clock_seconds();
    if (!worker || (now < worker->wanted_until && worker->wanted < bytes))
        return;
    worker->wanted = bytes;
    worker->wanted_until = now + FULL_SECONDS;
}

static const struct worker *any_ready(const struct pool *pool, const struct device *device) {
    EACH_WORKER (worker, pool)
        if (worker->device == device && worker->state == WORKER_READY)
            return worker;
    return NULL;
}

static bool measures_enough(const struct pool *pool, const struct worker *gauge, int64_t bytes) {
    struct device *device = gauge->device;
    if (clock_seconds() >= device->measured_until) {
        health_measure(pool, device);
        return false;
    }
    if (bytes <= device->free_bytes)
        return true;
    /* What is missing may be with a worker that has yet to give it back. */
    if (!is_being_measured(pool, device)) {
        device->full_until = clock_seconds() + FULL_SECONDS;
        make_room(pool, gauge, bytes);
    }
    return false;
}

/* Anyone's worker can measure, so a user gets one only once the job may fit. */
bool health_has_free(struct pool *pool, struct device *device, int64_t owner, int64_t bytes) {
    struct worker *own = pool_find(pool, device, owner);
    bool is_ready = own && own->state == WORKER_READY;
    if (!bytes)
        return is_ready || !device->crowded;
    note_wanted(own, bytes);
    if (own)
        return is_ready && measures_enough(pool, own, bytes);
    const struct worker *other = any_ready(pool, device);
    if (!device->crowded && (other ? measures_enough(pool, other, bytes) : !has_starter(pool, device)))
        note_wanted(pool_start(pool, device, owner), bytes);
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
