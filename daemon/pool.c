#include "daemon/pool.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "daemon/health.h"
#include "daemon/kernel_figures.h"

#include <math.h>
#include <string.h>

enum { RELAUNCH_SECONDS = 2 };
static const int64_t LEAST_CONTEXT_BYTES = 512 << 20;

/* A GPU's context and libraries take their part, and so does the rest of the machine. */
static int64_t limit_of(const struct pool *pool, const struct device *device) {
    int64_t total = json_integer_value(json_object_get(device->description, "memory"));
    if (device->is_gpu)
        return total - GREATER(total / 32, LEAST_CONTEXT_BYTES);
    return pool->settings->memory_bytes ? LESSER(pool->settings->memory_bytes, total) : total - total / 10;
}

bool pool_open(struct scope *scope, struct pool *pool, const json_t *descriptions, struct error *err) {
    pool->device_count = (int)json_array_size(descriptions);
    pool->devices = SCOPE_NEW(scope, struct device, pool->device_count, err);
    if (!pool->devices)
        return false;
    EACH_DEVICE (device, pool) {
        const json_t *description = json_array_get(descriptions, (size_t)(device - pool->devices));
        *device = (struct device){.description = description,
                                  .kind = json_member_text(description, "kind"),
                                  .id = json_member_text(description, "id"),
                                  .probe_at = INFINITY,
                                  .free_bytes = -1};
        device->is_gpu = strcmp(device->kind, "cuda") == 0;
        device->slots = spawn_slots(pool->settings, device->kind);
        device->limit = limit_of(pool, device);
        if (!device->is_gpu)
            pool->host = device;
    }
    if (!pool->host)
        return FAIL(err, ERROR_INTERNAL, NULL, "swathd-worker described no CPU.");
    pool->cores = (int)json_integer_value(json_object_get(pool->host->description, "processors"));
    return true;
}

static struct worker *launch(struct pool *pool, struct device *device, int64_t owner,
                             const struct cluster_plan *plan, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *files = storage_path(&scope, pool->storage, owner, AREA_FILES, NULL, err);
    const char *results = storage_path(&scope, pool->storage, owner, AREA_RESULTS, NULL, err);
    const char *scratch = storage_path(&scope, pool->storage, owner, AREA_SCRATCH, NULL, err);
    struct command_line command;
    if (!files || !results || !scratch ||
        !spawn_command(&scope, pool->settings, pool->storage, owner, device->description, scratch, &command,
                       err))
        return NULL;
    const char *own[SPAWN_SPARE_ARGUMENTS] = {"--read", files, "--read", results};
    for (int i = 0; i < COUNT_OF(own); i++)
        command.arguments[command.count++] = own[i];
    if (plan && !cluster_command(&scope, pool->settings, plan, &command, err))
        return NULL;
    struct worker *worker = worker_start(&command, pool->listener, err);
    if (!worker)
        return NULL;
    worker->owner = owner;
    worker->device = device;
    worker->cores = pool->cores;
    worker->memory_kills = kernel_memory_kills();
    worker->next = pool->workers;
    pool->workers = worker;
    pool->workers_started++;
    return worker;
}

struct worker *pool_start(struct pool *pool, struct device *device, int64_t owner) {
    struct error err;
    struct worker *worker = launch(pool, device, owner, NULL, &err);
    if (!worker)
        health_note_failed_start(device, err.detail);
    return worker;
}

static void note_failed_launch(struct pool *pool, const char *cause) {
    pool->ranks_retry_at = clock_seconds() + RELAUNCH_SECONDS;
    if (pool->ranks_failed_at > 0)
        return;
    log_error("ranks could not be launched. %s", cause);
    pool->ranks_failed_at = clock_seconds();
}

struct worker *pool_start_ranks(struct pool *pool, const struct cluster_plan *plan, int64_t owner,
                                struct error *err) {
    struct worker *worker = launch(pool, pool->host, owner, plan, err);
    if (worker) {
        worker->has_ranks = true;
        worker->held = plan->held;
    } else {
        note_failed_launch(pool, err->detail);
    }
    return worker;
}

struct worker *pool_ranks(const struct pool *pool) {
    EACH_WORKER (worker, pool)
        if (worker->has_ranks)
            return worker;
    return NULL;
}

bool pool_is_held(const struct pool *pool, const struct device *device, uint64_t held) {
    return device - pool->devices < 64 && held >> (device - pool->devices) & 1;
}

/* The oldest, since a younger one can only be a probe. */
struct worker *pool_find(const struct pool *pool, const struct device *device, int64_t owner) {
    struct worker *found = NULL;
    EACH_WORKER (worker, pool)
        if (worker->device == device && worker->owner == owner && worker->state != WORKER_LEAVING &&
            !worker->has_ranks)
            found = worker;
    return found;
}

int pool_load(const struct pool *pool, const struct device *device) {
    int load = 0;
    EACH_WORKER (worker, pool)
        if (worker->has_ranks)
            load += pool_is_held(pool, device, worker->held);
        else if (worker->device == device)
            load += worker->load;
    return load;
}

void pool_take_slot(struct worker *worker, bool exclusive) {
    worker->load++;
    worker->exclusive = exclusive;
    if (worker->state == WORKER_READY)
        worker->deadline = INFINITY;
}

static void watch_idleness(const struct pool *pool, struct worker *worker) {
    if (worker->state != WORKER_READY)
        return;
    worker->deadline = worker->load ? INFINITY : clock_seconds() + pool->settings->idle_seconds;
    if (!worker->load)
        worker->kept = kernel_private_bytes(worker->process);
}

void pool_free_slot(const struct pool *pool, struct worker *worker) {
    worker->load--;
    if (worker->has_ranks)
        worker_retire(worker);
    watch_idleness(pool, worker);
}

/* A GPU job reads and writes in bursts and otherwise waits, so it costs the CPU's jobs only one core. */
void pool_share_cores(const struct pool *pool) {
    int cpu_jobs = 0, gpu_jobs = 0;
    EACH_WORKER (worker, pool)
        *(worker->device->is_gpu ? &gpu_jobs : &cpu_jobs) += worker->has_ranks ? 0 : worker->load;
    EACH_WORKER (worker, pool) {
        if (!worker->load || worker->has_ranks || worker->state != WORKER_READY)
            continue;
        int share = worker->device->is_gpu ? pool->cores * worker->load / (cpu_jobs + gpu_jobs)
                                           : (pool->cores - gpu_jobs) * worker->load / GREATER(cpu_jobs, 1);
        if (GREATER(share, 1) == worker->cores)
            continue;
        worker->cores = GREATER(share, 1);
        JSON_SCOPED json_t *message = json_pack("{ss si}", "type", "cores", "count", worker->cores);
        (void)worker_send(worker, message);
    }
}

void pool_note_ready(struct pool *pool, struct worker *worker) {
    worker->state = WORKER_READY;
    worker->was_ready = true;
    watch_idleness(pool, worker);
    if (worker->has_ranks) {
        pool->ranks_failed_at = 0;
        return;
    }
    health_note_ready(worker->device);
    if (!worker->load && pool_find(pool, worker->device, worker->owner) != worker)
        worker_retire(worker);
}

void pool_note_ended(struct pool *pool, struct worker *worker, struct ending ending) {
    struct worker **link = &pool->workers;
    while (*link != worker)
        link = &(*link)->next;
    *link = worker->next;
    bool was_silent = worker->problem.kind == ERROR_NONE;
    worker->killed_from_outside =
        was_silent && ending.was_killed && !worker->killed && kernel_memory_kills() == worker->memory_kills;
    if (was_silent)
        error_set(&worker->problem, ERROR_INTERNAL, NULL, "The worker %s.", ending.text);
    bool lost = !worker->excused && (worker->load > 0 || worker->killed_from_outside);
    pool->workers_lost += lost;
    if (worker->was_ready || worker->has_ranks)
        log_at(lost ? LOG_WARNING : LOG_INFO, "worker %d on %s %s", (int)worker->process, worker->device->id,
               ending.text);
    if (!worker->has_ranks)
        health_note_ended(pool, worker);
    else if (!worker->was_ready && lost)
        note_failed_launch(pool, worker->problem.detail);
}

double pool_keep_time(struct pool *pool, double now) {
    double next = INFINITY;
    EACH_WORKER (worker, pool) {
        if (worker->deadline <= now && worker->state == WORKER_READY) {
            worker_retire(worker);
        } else if (worker->deadline <= now) {
            if (worker->state == WORKER_STARTING)
                error_set(&worker->problem, ERROR_DEVICE, NULL, "The device did not open in time.");
            worker_kill(worker);
        }
        next = LESSER(next, worker->deadline);
    }
    return next;
}
