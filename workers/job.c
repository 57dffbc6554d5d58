/* A job from start to end, and the services that its process calls on the way. */
#include "workers/job.h"

#include "base/message.h"
#include "workers/cores.h"
#include "workers/inputs.h"
#include "workers/outputs.h"
#include "workers/runner.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const double PROGRESS_INTERVAL = 0.1; /* seconds between messages */

struct job {
    struct task task;
    const struct runner *runner;
    json_t *id, *report;
    struct scope *scope; /* outlives the task's, which must close before the outputs are synced */
    struct inputs inputs;
    pthread_t thread;
    double start;
    _Atomic double next_progress;

    pthread_mutex_t lock; /* guards the rest */
    struct outputs outputs;
    json_t *warnings;
    double seconds[PHASE_WRITE + 1];
};

struct task *job_task(struct job *job) {
    return &job->task;
}

const struct team *job_team(const struct job *job) {
    return job->runner->team;
}

bool job_rebalance(struct job *job, enum workload workload, struct error *err) {
    return !job_team(job) || workload == job->outputs.process->workload ||
           job->runner->balance(job_team(job), job->runner->stream, workload, err);
}

bool job_has_input(const struct job *job, const char *name) {
    return json_object_get(job->inputs.resolved, name) != NULL;
}

bool job_wants_output(const struct job *job, const char *name) {
    return outputs_wants(&job->outputs, name);
}

const char *job_output_path(struct job *job, const char *name, enum media media, struct error *err) {
    pthread_mutex_lock(&job->lock);
    const char *path = outputs_path(job->scope, &job->outputs, name, media, err);
    pthread_mutex_unlock(&job->lock);
    return path;
}

const char *job_scratch(const struct job *job) {
    return job->outputs.folder;
}

json_t *job_report(struct job *job) {
    return job->report;
}

__attribute__((format(printf, 3, 0))) static void note(struct job *job, bool warns, const char *format,
                                                       va_list arguments) {
    char text[2048];
    int start = snprintf(text, sizeof text, "%s", warns ? "Warning: " : "");
    if (vsnprintf(text + start, sizeof text - start, format, arguments) >= (int)sizeof text - start)
        memcpy(text + sizeof text - sizeof "...", "...", sizeof "...");
    job->runner->send(json_pack("{ss sO so}", "type", "log", "job", job->id, "text", json_text(text)));
    if (warns) {
        pthread_mutex_lock(&job->lock);
        (void)json_array_append_new(job->warnings, json_text(text + start));
        pthread_mutex_unlock(&job->lock);
    }
}

void job_warn(struct job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note(job, true, format, arguments);
    va_end(arguments);
}

void job_log(struct job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note(job, false, format, arguments);
    va_end(arguments);
}

void job_time(struct job *job, enum phase phase, double seconds) {
    pthread_mutex_lock(&job->lock);
    job->seconds[phase] += seconds;
    pthread_mutex_unlock(&job->lock);
}

void job_time_rest(struct job *job, enum phase phase) {
    double counted = job->seconds[PHASE_READ] + job->seconds[PHASE_COMPUTE] + job->seconds[PHASE_WRITE];
    job_time(job, phase, fmax(0, clock_seconds() - job->start - counted));
}

static bool may_go_on(const struct job *job, struct error *err) {
    return *job->runner->cancelled ? FAIL(err, ERROR_CANCELLED, NULL, "The job was cancelled.")
                                   : meter_is_content(job->runner->stream->meter, err);
}

static bool progress(void *watcher, double fraction, const char *stage, struct error *err) {
    struct job *job = watcher;
    meter_use(job->runner->stream->meter); /* this is how a team's threads come by it */
    if (pthread_equal(pthread_self(), job->thread) && omp_get_level() == 0)
        cores_adjust();
    double now = clock_seconds();
    double due = job->next_progress;
    if (now >= due && atomic_compare_exchange_strong(&job->next_progress, &due, now + PROGRESS_INTERVAL))
        job->runner->send(json_pack("{ss sO sf so}", "type", "progress", "job", job->id, "fraction",
                                    fmin(fmax(fraction, 0), 1), "message", json_text(stage ? stage : "")));
    return may_go_on(job, err);
}

const struct process *process_find(const char *id, struct error *err) {
    const struct process *const *process = processes;
    while (*process && strcmp((*process)->id, id) != 0)
        process++;
    return *process ? *process
                    : FAIL_NULL(err, ERROR_NOT_FOUND, NULL, "This server has no process \"%s\".", id);
}

static bool prepare(struct job *job, struct error *err) {
    const char *id = NULL;
    json_t *given = NULL;
    if (json_unpack(job->runner->request, "{ss ss so s?o}", "process", &id, "scratch", &job->outputs.folder,
                    "inputs", &given, "outputs", &job->outputs.wanted) != 0 ||
        !json_is_object(given) || (job->outputs.wanted && !json_is_array(job->outputs.wanted)))
        return FAIL(err, ERROR_INTERNAL, NULL, "The worker was sent a malformed job.");
    if (!(job->outputs.process = process_find(id, err)))
        return false;
    return may_go_on(job, err) && outputs_open(job->scope, &job->outputs, err) &&
           inputs_decode(job->scope, job->outputs.process, given, job_scratch(job), &job->inputs, err);
}

static bool compute(struct job *job, struct error *err) {
    SCOPED struct scope scope = {0};
    job->task = (struct task){job->runner->stream, &scope, progress, job, 0, 1};
    *err = (struct error){0};
    cores_join();
    bool succeeded = job->outputs.process->run(job, job->inputs.arguments, err);
    cores_leave();
    job->task.scope = NULL;
    if (!succeeded && err->kind == ERROR_NONE)
        error_set(err, ERROR_INTERNAL, NULL, "The job failed and gave no cause.");

    /* Queued work must end before its memory goes. A failure of the device outranks whatever the process
     * made of the results that followed it. */
    return device_wait(job->runner->stream, err) && succeeded && may_go_on(job, err);
}

static json_t *finish(struct job *job, struct error *err) {
    if (job_team(job) && !job->runner->conclude(job_team(job), job->report, err))
        return NULL;
    if (team_rank(job_team(job)) > 0)
        return json_object();
    double sync_start = clock_seconds();
    json_t *files = outputs_deliver(&job->outputs, err);
    if (!files)
        return NULL;
    double end = clock_seconds();
    json_t *envelope = json_pack(
        "{sO ss ss sO s{so so so sf sf}}", "inputs", job->inputs.resolved, "version", SWATHD_VERSION,
        "device", job->runner->stream->backend->name, "warnings", job->warnings, "timings", "read",
        json_figure(job->seconds[PHASE_READ]), "compute", json_figure(job->seconds[PHASE_COMPUTE]), "write",
        json_figure(job->seconds[PHASE_WRITE]), "sync", end - sync_start, "total", end - job->start);
    bool complete = json_object_update_new(job->report, envelope) == 0;
    json_t *done = json_pack("{ss sO sO so}", "type", "done", "job", job->id, "report",
                             complete ? job->report : NULL, "outputs", files);
    size_t size = done ? json_dumpb(done, NULL, 0, JSON_COMPACT) : 0;
    if (size > 0 && size <= MESSAGE_MAX_BYTES)
        return done;
    json_decref(done);
    return size ? FAIL_NULL(err, ERROR_TOO_LARGE, NULL, "The report is over %d MiB. Split the job.",
                            MESSAGE_MAX_BYTES >> 20)
                : FAIL_NULL(err, ERROR_INTERNAL, NULL, "The report could not be encoded.");
}

json_t *runner_run(const struct runner *runner, struct error *err) {
    SCOPED struct scope scope = {0};
    JSON_SCOPED json_t *report = json_object();
    JSON_SCOPED json_t *warnings = json_array();
    struct job job = {.runner = runner,
                      .id = json_object_get(runner->request, "job"),
                      .report = report,
                      .scope = &scope,
                      .thread = pthread_self(),
                      .start = clock_seconds(),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .warnings = warnings};
    json_t *done = prepare(&job, err) && compute(&job, err) ? finish(&job, err) : NULL;
    struct error leftover;
    if (!done && !runner->team && job.outputs.files && !outputs_discard(&job.outputs, &leftover))
        job_log(&job, "%s", leftover.detail);
    return done;
}
