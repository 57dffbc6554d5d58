/* It stands in for daemon/worker.c, so no process is ever started or signalled. */
#include "tests/fuzz/service.h"

#include "api/pipeline.h"
#include "base/common.h"
#include "daemon/scheduling.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/store.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define JSON_OF(...) json_loads(#__VA_ARGS__, 0, NULL)

static struct service service;

static json_t *make_catalog(void) {
    // clang-format off
    return JSON_OF({
        "mpi_problem": "There is no MPI.",
        "devices": [{"kind": "cpu", "id": "cpu", "name": "CPU", "memory": 1000000000000, "processors": 2},
                    {"kind": "cuda", "id": "gpu", "name": "GPU", "memory": 80000000000, "processors": 9}],
        "processes": [{"id": "all", "prefers": "cpu", "distributed": true,
            "inputs": [{"name": "image", "type": "file", "required": true},
                       {"name": "others", "type": "file", "list": true},
                       {"name": "count", "type": "integer", "minimum": 1, "maximum": 64},
                       {"name": "gains", "type": "number", "list": true, "minimum": -1, "maximum": 1},
                       {"name": "smooth", "type": "boolean"},
                       {"name": "mode", "type": "choice", "choices": ["a", "b"]},
                       {"name": "bands", "type": "name", "list": true}],
            "outputs": [{"name": "image", "media": ["image/png"]},
                        {"name": "report", "media": ["application/json"]}]}]});
    // clang-format on
}

struct worker *worker_start(const struct command_line *command, struct worker_listener listener,
                            struct error *err) {
    (void)command;
    (void)err;
    struct worker *worker = malloc(sizeof *worker);
    REQUIRE(worker);
    *worker = (struct worker){.listener = listener, .deadline = INFINITY, .process = getpid()};
    return worker;
}

bool worker_send(struct worker *worker, const json_t *message) {
    if (worker->state == WORKER_READY && strcmp(json_member_text(message, "type"), "run") == 0)
        REQUIRE(json_array_append_new(service.orders, json_deep_copy(message)) == 0);
    return worker->state == WORKER_READY;
}

void worker_retire(struct worker *worker) {
    worker->state = WORKER_LEAVING;
    worker->deadline = INFINITY;
}

void worker_kill(struct worker *worker) {
    worker_retire(worker);
    worker->killed = true;
}

static void wait_for_posts(void) {
    REQUIRE(poll(&(struct pollfd){fuzz_loop(), POLLIN, 0}, 1, -1) != 0);
    loop_run_posted();
}

/* Until no attempt waits for the disk. */
static void settle(void) {
    for (bool busy = true; busy;) {
        (void)scheduler_turn(service.scheduler);
        busy = false;
        EACH_ATTEMPT (attempt, service.scheduler)
            busy |= !attempt->worker || (attempt->sent && !attempt->shows_running);
        if (busy)
            wait_for_posts();
    }
}

static void set_flag(void *flag) {
    *(bool *)flag = true;
}

static void on_committed(void *context, int64_t number) {
    (void)context;
    REQUIRE(json_array_append_new(service.numbers, json_integer(number)) == 0);
    scheduler_note_changed(service.scheduler, number);
}

static void on_changed(void *context, const struct job_record *job) {
    (void)context;
    int progress = job_is_live(job) ? scheduler_activity(service.scheduler, job).progress : 0;
    REQUIRE(progress >= 0 && progress < 100);
}

bool service_submit(struct scope *scope, const void *body, size_t size, struct error *err) {
    struct api api = {.storage = service.storage, .scheduler = service.scheduler, .url = "http://server"};
    struct request request = {.api = &api,
                              .base = api.url,
                              .names = {"all"},
                              .user = USER_ADMIN,
                              .body = fuzz_text(scope, body, size),
                              .body_size = size};
    bool done = false,
         accepted = pipeline_read(&request, json_array_get(scheduler_processes(service.scheduler), 0), err) &&
                    submission_commit(&request.pipeline->submission, set_flag, &done, err);
    while (accepted && !done)
        wait_for_posts();
    if (accepted) {
        service.job = request.pipeline->submission.job;
        *err = request.pipeline->submission.error;
        settle();
    }
    scope_close(&request.scope);
    return accepted && err->kind == ERROR_NONE;
}

void service_hear(struct worker *worker, json_t *message) {
    worker->listener.heard(worker->listener.context, worker, message);
    settle();
}

void service_stop(void) {
    scheduler_stop(service.scheduler);
    for (struct worker *worker; (worker = service.scheduler->pool.workers); free(worker))
        worker->listener.ended(worker->listener.context, worker, (struct ending){.text = "exited"});
    service.cpu = service.gpu = NULL;
    settle();
    REQUIRE(scheduler_has_stopped(service.scheduler));
}

static bool dismiss_all(struct database *database, struct change *change, struct error *err) {
    for (size_t i = 0; i < json_array_size(service.numbers); i++)
        REQUIRE(change_dismiss_job(database, change, json_integer_value(json_array_get(service.numbers, i)),
                                   err));
    return true;
}

static void close_service(void *unused) {
    (void)unused;
    service_stop();
    struct change change = {.kind = CHANGE_OTHER, .apply = dismiss_all};
    bool done = json_array_size(service.numbers) == 0;
    if (!done)
        committer_add(service.storage->committer, &change, set_flag, &done);
    while (!done)
        wait_for_posts();
    json_decref(service.orders);
    json_decref(service.numbers);
}

struct service *service_open(struct scope *scope) {
    static struct scope lasting;
    static struct settings settings;
    static json_t *catalog;
    struct error err;
    if (!catalog) {
        REQUIRE(settings_read(&lasting, 3, (char *[]){"swathd", "--state", "state", NULL}, &settings, &err));
        catalog = make_catalog();
    }
    service = (struct service){.storage = fuzz_store(), .orders = json_array(), .numbers = json_array()};
    service.scheduler = scheduler_open(scope, &settings, service.storage, catalog, &err);
    REQUIRE(service.scheduler && scope_defer(scope, close_service, NULL, &err));
    scheduler_listen(service.scheduler, on_changed, NULL);
    committer_listen(service.storage->committer, on_committed, NULL);
    EACH_WORKER (worker, &service.scheduler->pool)
        *(worker->device->is_gpu ? &service.gpu : &service.cpu) = worker;
    return &service;
}
