/* swathd: opens the storage, the workers and the HTTP server, and turns the loop until it is told to stop. */
#include "api/api.h"
#include "base/common.h"
#include "base/json.h"
#include "base/log.h"
#include "daemon/catalog.h"
#include "daemon/fetch.h"
#include "daemon/scheduler.h"
#include "storage/backup.h"
#include "storage/disk.h"
#include "storage/expiry.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { STOP_SECONDS = 30 }; /* that stopping may take after the drain */
enum { EXIT_USAGE = 2, LONGEST_SLEEP_SECONDS = 3600 };

/* Before any thread starts, so that all of them leave these signals to the loop. */
static int open_signals(struct error *err) {
    sigset_t stops;
    (void)sigemptyset(&stops);
    (void)sigaddset(&stops, SIGTERM);
    (void)sigaddset(&stops, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &stops, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    if (signals < 0)
        error_set(err, ERROR_INTERNAL, NULL, "Signals cannot be watched: %s.", strerror(errno));
    return signals;
}

static void warn_of_overlaps(const struct storage *storage, const struct data_folder *folder) {
    if (storage_data_is_private(storage, folder))
        log_warning(
            "the data folder %s overlaps swathd's own folders, so it is open only to the administrator",
            folder->name);
    for (const struct data_folder *inner = storage->data; inner < storage->data + storage->data_count;
         inner++)
        if (inner->users && disk_is_inside(inner->path, folder->path) &&
            strcmp(inner->path, folder->path) != 0)
            log_warning("the data folder %s holds %s, so it is open only to those who may read both",
                        folder->name, inner->name);
}

static void log_setup(const struct storage *storage, const json_t *catalog) {
    const json_t *devices = json_object_get(catalog, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        log_line("device %s: %s", json_member_text(json_array_get(devices, i), "id"),
                 json_member_text(json_array_get(devices, i), "name"));
    if (json_object_get(catalog, "cuda_problem"))
        log_line("no GPU: %s", json_member_text(catalog, "cuda_problem"));
    for (int i = 0; i < storage->data_count; i++)
        warn_of_overlaps(storage, &storage->data[i]);
    log_line("the token is in %s/admin.token", storage->state);
}

/* Tells systemd's watchdog, if there is one, that the loop still turns. Returns when to call again. */
static double feed_watchdog(double due) {
    uint64_t microseconds = 0;
    double now = clock_seconds();
    if (now < due)
        return due;
    if (sd_watchdog_enabled(false, &microseconds) <= 0)
        return INFINITY;
    (void)sd_notify(false, "WATCHDOG=1");
    return now + 1e-6 * (double)microseconds / 3;
}

/* The first SIGTERM drains. A second one, or SIGINT, stops at once. */
static void take_signal(int signals, struct scheduler *scheduler, int drain_seconds, bool *stopping) {
    struct signalfd_siginfo heard = {0};
    if (read(signals, &heard, sizeof heard) == sizeof heard && heard.ssi_signo == SIGTERM && !*stopping) {
        log_line("stopping once the running jobs have ended; a second signal stops at once");
        scheduler_wind_down(scheduler);
    } else {
        log_line("stopping; unfinished jobs will run at the next start");
        scheduler_stop(scheduler);
    }
    (void)sd_notifyf(false, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%lld",
                     1000000LL * drain_seconds + 1000000LL * STOP_SECONDS);
    *stopping = true;
}

struct service {
    const struct settings *settings;
    const struct storage *storage;
    struct api *api;
    struct scheduler *scheduler;
    struct fetcher *fetcher;
    struct expiry expiry;
};

static void on_job_changed(void *context, const struct job_record *job) {
    const struct service *service = context;
    api_note_job(service->api, job);
    fetcher_note(service->fetcher, job);
}

/* Jobs start before replies go out, so that the two overlap. Returns when to call again. */
static double turn(struct service *service) {
    double next = scheduler_turn(service->scheduler);
    if (scheduler_has_stopped(service->scheduler)) {
        fetcher_stop(service->fetcher);
        api_stop(service->api);
    } else {
        next = fmin(next, expiry_turn(&service->expiry, service->storage));
    }
    next = fmin(next, fetcher_turn(service->fetcher));
    return fmin(next, api_turn(service->api));
}

static void run_loop(struct service *service, int posted, int signals) {
    enum { POSTED, SIGNALS, HTTP };
    struct api *api = service->api;
    struct scheduler *scheduler = service->scheduler;
    struct pollfd watched[] = {{posted, POLLIN, 0}, {signals, POLLIN, 0}, {api_descriptor(api), POLLIN, 0}};
    double watchdog_next = 0;
    for (bool announced = false, stopping = false;;) {
        double next = turn(service);
        if (api_has_stopped(api) && fetcher_has_stopped(service->fetcher) && !service->expiry.busy)
            return;
        if (!announced && scheduler_is_warm(scheduler)) {
            (void)sd_notifyf(false, "READY=1\nSTATUS=listening on %s", api_url(api));
            (void)printf("listening on %s\n", api_url(api));
            (void)fflush(stdout);
            announced = true;
        }
        watchdog_next = feed_watchdog(watchdog_next);
        double wait = fmin(next, watchdog_next) - clock_seconds();
        if (poll(watched, COUNT_OF(watched), (int)ceil(1000 * CLAMP(wait, 0, LONGEST_SLEEP_SECONDS))) <= 0)
            continue;
        if (watched[POSTED].revents)
            loop_run_posted();
        if (watched[SIGNALS].revents) {
            take_signal(signals, scheduler, service->settings->drain_seconds, &stopping);
            announced = true;
        }
    }
}

static bool serve(const struct settings *settings, struct error *err) {
    JSON_SCOPED json_t *catalog = NULL;
    SCOPED struct scope scope = {0};
    int signals = open_signals(err), posted = loop_open(err);
    if (signals < 0 || posted < 0)
        return false;
    if (sodium_init() < 0)
        return FAIL(err, ERROR_INTERNAL, NULL, "There is no source of random numbers.");
    struct storage *storage =
        storage_open(&scope, settings->state, settings->store, settings->data, settings->data_count, err);
    struct api *api = storage ? api_open(&scope, &settings->api, storage, err) : NULL;
    catalog = api ? catalog_load(settings, err) : NULL;
    struct scheduler *scheduler = catalog ? scheduler_open(&scope, settings, storage, catalog, err) : NULL;
    struct service service = {.settings = settings, .storage = storage, .api = api, .scheduler = scheduler};
    service.fetcher = scheduler ? fetcher_open(&scope, &settings->api, storage, scheduler, err) : NULL;
    if (!service.fetcher)
        return false;
    scheduler_listen(scheduler, on_job_changed, &service);
    storage->limits = (struct user_limits){settings->quota_running, settings->quota_queued,
                                           settings->quota_disk_bytes, settings->expiry_seconds};
    api_attach(api, scheduler);
    log_setup(storage, catalog);
    run_loop(&service, posted, signals);
    return true;
}

static bool check(const struct settings *settings, struct error *err) {
    JSON_SCOPED json_t *catalog = catalog_load(settings, err);
    return catalog && catalog_check_devices(settings, catalog, err);
}

static bool back_up(const struct settings *settings, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *summary = NULL;
    const struct storage server = {.state = settings->state,
                                   .store = settings->store,
                                   .data = settings->data,
                                   .data_count = settings->data_count};
    return backup_take(&scope, &server, settings->backup, &summary, err) && puts(summary) >= 0;
}

static bool carry_out(const struct settings *settings, struct error *err) {
    if (settings->command == COMMAND_BACKUP)
        return back_up(settings, err);
    return settings->command == COMMAND_CHECK ? check(settings, err) : serve(settings, err);
}

int main(int count, char **arguments) {
    SCOPED struct scope scope = {0};
    struct settings settings;
    struct error err = {0};
    /* A closed standard stream would hand its number to the database, and the log with it. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;
    if (!settings_read(&scope, count, arguments, &settings, &err)) {
        log_error("%s", err.detail);
        return EXIT_USAGE;
    }
    if (settings_print(settings.command, stdout))
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    json_object_seed(0);
    /* Merging glibc's fast bins costs a request more than they save, and an arena for each thread only grows.
     */
    (void)mallopt(M_MXFAST, 0);
    (void)mallopt(M_ARENA_MAX, 2);
    if (carry_out(&settings, &err))
        return EXIT_SUCCESS;
    log_error("%s", err.detail);
    return EXIT_FAILURE;
}
