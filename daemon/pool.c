#include "daemon/pool.h"

#include "base/common.h"
#include "base/json.h"
#include "base/log.h"

#include <math.h>
#include <string.h>

/* One failed start may be chance. After several, jobs fail at once for a while, and then one tries again. */
enum { START_ATTEMPTS = 3, RETRY_SECONDS = 5 };

bool pool_open(struct scope *scope, struct pool *pool, const json_t *descriptions, struct error *err) {
    pool->device_count = (int)json_array_size(descriptions);
    pool->devices = SCOPE_NEW(scope, struct device, pool->device_count, err);
    for (int i = 0; pool->devices && i < pool->device_count; i++) {
        const json_t *description = json_array_get(descriptions, i);
        pool->devices[i] = (struct device){.description = description,
                                           .kind = json_member_text(description, "kind"),
                                           .id = json_member_text(description, "id")};
    }
    return pool->devices;
}

static void note_failed_start(struct device *device, const char *cause) {
    error_set(&device->problem, ERROR_UNAVAILABLE, NULL,
              "No worker can start on the device %s. %s The server's administrator can run swathd --check.",
              device->id, cause);
    log_line("a worker on %s did not start. %s", device->id, cause);
    if (++device->failed_starts >= START_ATTEMPTS)
        device->retry_at = clock_seconds() + RETRY_SECONDS;
}

static struct worker *launch(const struct pool *pool, const struct device *device, int64_t owner,
                             struct error *err) {
    SCOPED struct scope scope = {0};
    const char *files = storage_path(&scope, pool->storage, owner, AREA_FILES, NULL, err);
    const char *results = storage_path(&scope, pool->storage, owner, AREA_RESULTS, NULL, err);
    const char *scratch = storage_path(&scope, pool->storage, owner, AREA_SCRATCH, NULL, err);
    struct command_line command;
    if (!files || !results || !scratch ||
        !spawn_command(&scope, pool->settings, device->description, scratch, &command, err))
        return NULL;
    const char *own[SPAWN_SPARE_ARGUMENTS] = {"--read", files, "--read", results};
    for (int i = 0; i < COUNT_OF(own); i++)
        command.arguments[command.count++] = own[i];
    return worker_start(&command, pool->listener, err);
}

static struct worker *start_worker(struct pool *pool, struct device *device, int64_t owner) {
    struct error err;
    struct worker *worker = launch(pool, device, owner, &err);
    if (!worker) {
        note_failed_start(device, err.detail);
        return NULL;
    }
    worker->owner = owner;
    worker->device = device;
    worker->next = pool->workers;
    pool->workers = worker;
    return worker;
}

void pool_warm(struct pool *pool, int64_t owner) {
    for (int i = 0; i < pool->device_count; i++)
        (void)start_worker(pool, &pool->devices[i], owner);
}

static struct worker *find_worker(const struct pool *pool, const struct device *device, int64_t owner) {
    struct worker *worker = pool->workers;
    while (worker && (worker->device != device || worker->owner != owner || worker->state == WORKER_LEAVING))
        worker = worker->next;
    return worker;
}

static int device_load(const struct pool *pool, const struct device *device) {
    int load = 0;
    for (const struct worker *worker = pool->workers; worker; worker = worker->next)
        load += worker->device == device ? worker->load : 0;
    return load;
}

/* Lower is better: the load, and then a warm worker before a cold one. Negative when there is no room. */
static int cost_of(const struct pool *pool, const struct device *device, const struct job_record *job) {
    const struct worker *worker = find_worker(pool, device, job->owner);
    int load = device_load(pool, device);
    if (load >= pool->settings->slots || (worker && worker->load > 0 && (worker->exclusive || job->alone)))
        return -1;
    return 2 * load + !(worker && worker->state == WORKER_READY);
}

static bool choose_device(const struct pool *pool, const char *kind, const struct job_record *job,
                          struct device **chosen, struct error *err) {
    bool any_works = false;
    int lowest = 0;
    *chosen = NULL;
    error_set(err, ERROR_UNAVAILABLE, "run.device", "This server no longer has a %s device.", kind);
    for (struct device *device = pool->devices; device < pool->devices + pool->device_count; device++) {
        if (strcmp(device->kind, kind) != 0)
            continue;
        if (device->retry_at > clock_seconds()) {
            *err = device->problem;
            continue;
        }
        any_works = true;
        int cost = cost_of(pool, device, job);
        if (cost >= 0 && (!*chosen || cost < lowest)) {
            *chosen = device;
            lowest = cost;
        }
    }
    return any_works;
}

bool pool_take_slot(struct pool *pool, const char *kind, const struct job_record *job, struct worker **worker,
                    struct error *err) {
    for (*worker = NULL; !*worker;) {
        struct device *device;
        if (!choose_device(pool, kind, job, &device, err))
            return false;
        if (!device)
            return true;
        *worker = find_worker(pool, device, job->owner);
        if (!*worker)
            *worker = start_worker(pool, device, job->owner);
    }
    (*worker)->load++;
    (*worker)->exclusive = job->alone;
    if ((*worker)->state == WORKER_READY)
        (*worker)->deadline = INFINITY;
    return true;
}

static void watch_idleness(const struct pool *pool, struct worker *worker) {
    if (worker->state == WORKER_READY)
        worker->deadline = worker->load ? INFINITY : clock_seconds() + pool->settings->idle_seconds;
}

void pool_free_slot(const struct pool *pool, struct worker *worker) {
    worker->load--;
    watch_idleness(pool, worker);
}

void pool_note_ready(const struct pool *pool, struct worker *worker) {
    worker->state = WORKER_READY;
    worker->was_ready = true;
    worker->device->failed_starts = 0;
    watch_idleness(pool, worker);
}

void pool_note_ended(struct pool *pool, struct worker *worker, struct ending ending) {
    struct worker **link = &pool->workers;
    while (*link != worker)
        link = &(*link)->next;
    *link = worker->next;
    if (worker->problem.kind == ERROR_NONE)
        error_set(&worker->problem, ERROR_INTERNAL, NULL, "The worker %s.", ending.text);
    if (!worker->was_ready && !worker->excused)
        note_failed_start(worker->device, worker->problem.detail);
    else
        log_line("worker %d on %s %s", (int)worker->process, worker->device->id, ending.text);
}

double pool_keep_time(struct pool *pool, double now) {
    double next = INFINITY;
    for (struct worker *worker = pool->workers; worker; worker = worker->next) {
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

json_t *pool_describe(const struct pool *pool) {
    json_t *devices = json_array();
    for (const struct device *device = pool->devices; device < pool->devices + pool->device_count; device++) {
        int workers = 0;
        for (const struct worker *worker = pool->workers; worker; worker = worker->next)
            workers += worker->device == device && worker->state == WORKER_READY;
        json_t *entry = json_deep_copy(device->description);
        (void)json_object_update_new(
            entry, json_pack("{si si si so*}", "slots", pool->settings->slots, "running",
                             device_load(pool, device), "workers", workers, "problem",
                             device->failed_starts ? json_text(device->problem.detail) : NULL));
        (void)json_array_append_new(devices, entry);
    }
    return devices;
}
