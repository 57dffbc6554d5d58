/* GET /metrics, in Prometheus's text format. It holds totals only, so any user's token may read it. */
#include "api/connections.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A name that ends in _total is a counter. */
static void declare(FILE *out, const char *name, const char *help) {
    const char *ending = strrchr(name, '_');
    (void)fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  strcmp(ending, "_total") == 0 ? "counter" : "gauge");
}

static void single(FILE *out, const char *name, double value, const char *help) {
    declare(out, name, help);
    (void)fprintf(out, "%s %.15g\n", name, value);
}

/* The label's values are the server's own names, which need no escaping. */
static void sample(FILE *out, const char *name, const char *label, const char *text, double value) {
    (void)fprintf(out, "%s{%s=\"%s\"} %.15g\n", name, label, text, value);
}

static void print_jobs(FILE *out, const struct scheduler *scheduler) {
    struct scheduler_counters counted = scheduler_counters(scheduler);
    declare(out, "swathd_jobs", "Live jobs.");
    sample(out, "swathd_jobs", "status", "accepted", (double)counted.waiting);
    sample(out, "swathd_jobs", "status", "running", (double)counted.running);
    declare(out, "swathd_jobs_ended_total", "Jobs that have ended.");
    for (int status = JOB_SUCCESSFUL; status < JOB_STATUS_COUNT; status++)
        sample(out, "swathd_jobs_ended_total", "status", job_status_name(status),
               (double)counted.jobs_ended[status]);
    single(out, "swathd_jobs_started_total", (double)counted.jobs_started, "Starts of jobs.");
    single(out, "swathd_jobs_requeued_total", (double)counted.jobs_requeued, "Jobs put back in the queue.");
    single(out, "swathd_jobs_timed_out_total", (double)counted.jobs_timed_out, "Jobs that ran out of time.");
    single(out, "swathd_job_wait_seconds_total", counted.wait_seconds, "Time from submissions to starts.");
    single(out, "swathd_device_seconds_total", counted.device_seconds, "Time that jobs have held slots.");
    single(out, "swathd_workers_started_total", (double)counted.workers_started, "Workers started.");
    single(out, "swathd_workers_lost_total", (double)counted.workers_lost,
           "Workers that died or met a fault.");
}

static void print_devices(FILE *out, const struct scheduler *scheduler) {
    static const struct {
        const char *name, *member, *help;
    } gauges[] = {
        {"swathd_device_slots", "slots", "Jobs that may run at once."},
        {"swathd_device_jobs", "running", "Jobs that run."},
        {"swathd_device_memory_limit_bytes", "memory_limit", "Memory that jobs may reserve."},
        {"swathd_device_memory_reserved_bytes", "memory_reserved", "Memory that running jobs have reserved."},
    };
    JSON_SCOPED json_t *devices = scheduler_devices(scheduler);
    size_t index;
    const json_t *device;
    for (int i = 0; i < COUNT_OF(gauges); i++) {
        declare(out, gauges[i].name, gauges[i].help);
        json_array_foreach(devices, index, device) {
            const json_t *value = json_object_get(device, gauges[i].member);
            if (json_is_number(value))
                sample(out, gauges[i].name, "device", json_member_text(device, "id"),
                       json_number_value(value));
        }
    }
    declare(out, "swathd_device_broken", "1 while no worker can start on the device.");
    json_array_foreach(devices, index, device) {
        sample(out, "swathd_device_broken", "device", json_member_text(device, "id"),
               strcmp(json_member_text(device, "health"), "broken") == 0);
    }
}

static void print_http(FILE *out, const struct api *api) {
    static const char *const classes[METRICS_STATUS_CLASSES] = {[2] = "2xx", "3xx", "4xx", "5xx"};
    declare(out, "swathd_http_replies_total", "Replies, by the class of their status.");
    for (int i = 2; i < METRICS_STATUS_CLASSES; i++)
        sample(out, "swathd_http_replies_total", "code", classes[i], (double)api->metrics.replies[i]);
    struct connection_counts connections = connections_count(api->connections);
    single(out, "swathd_http_connections", connections.open, "Open connections.");
    single(out, "swathd_http_evictions_total", (double)connections.evicted,
           "Connections closed to make room.");
    single(out, "swathd_http_waiting_requests", api->waiting_count, "Requests that wait for their jobs.");
    single(out, "swathd_event_streams", api->stream_count, "Open event streams.");
    declare(out, "swathd_callbacks_total", "Callbacks, by their outcome.");
    sample(out, "swathd_callbacks_total", "outcome", "delivered", (double)api->metrics.callbacks_delivered);
    sample(out, "swathd_callbacks_total", "outcome", "abandoned", (double)api->metrics.callbacks_abandoned);
}

static double resident_bytes(void) {
    char text[128];
    FILE *file = fopen("/proc/self/statm", "re");
    const char *second = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    if (file)
        (void)fclose(file);
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

static double open_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return NAN;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    (void)closedir(folder);
    return count - 1; /* the listing's own */
}

static void print_process(FILE *out, const struct api *api) {
    struct statvfs disk;
    if (statvfs(api->storage->store, &disk) == 0)
        single(out, "swathd_store_free_bytes", (double)disk.f_bavail * (double)disk.f_frsize,
               "Free space on the store's disk.");
    single(out, "process_cpu_seconds_total", (double)clock() / CLOCKS_PER_SEC, "The daemon's CPU time.");
    single(out, "process_resident_memory_bytes", resident_bytes(), "The daemon's memory, workers aside.");
    single(out, "process_open_fds", open_descriptors(), "The daemon's open files and sockets.");
    declare(out, "swathd_build_info", "The version.");
    sample(out, "swathd_build_info", "version", SWATHD_VERSION, 1);
}

bool metrics_get(struct request *request, struct error *err) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for its reply.");
    print_jobs(out, request->api->scheduler);
    print_devices(out, request->api->scheduler);
    print_http(out, request->api);
    print_process(out, request->api);
    (void)fclose(out);
    return scope_defer(&request->scope, free, text, err) &&
           reply_text(request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text, err);
}
