/* With the worker's own code, this makes a worker whose one process does as tests/test_worker.py tells it. */
#include "kernels/backend.h"
#include "workers/process.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

enum ending { SUCCEED, FAIL_PLAINLY, FAIL_MUTELY, FAULT, SPOIL_STREAM, LOSE_OUTPUT, LINGER };

struct arguments {
    struct file image;
    struct list bands;
    int64_t steps, megabytes;
    double rate;
    bool smooth;
    int preset, ending;
};

static const struct input inputs[] = {
    {"image", "A file.", INPUT_FILE, offsetof(struct arguments, image), .required = true},
    {"bands", "Names.", INPUT_NAME, offsetof(struct arguments, bands), .list = true},
    {"steps", "An integer.", INPUT_INTEGER, offsetof(struct arguments, steps), .minimum = 1, .maximum = 100,
     .fallback = "10"},
    {"megabytes", "To allocate.", INPUT_INTEGER, offsetof(struct arguments, megabytes), .maximum = 1e6},
    {"rate", "A number.", INPUT_NUMBER, offsetof(struct arguments, rate), .maximum = INFINITY,
     .fallback = "0.5"},
    {"smooth", "A flag.", INPUT_BOOLEAN, offsetof(struct arguments, smooth), .fallback = "true"},
    {"preset", "Other defaults.", INPUT_CHOICE, offsetof(struct arguments, preset),
     .choices = (const char *const[]){"none", "paper", NULL}, .fallback = "\"none\"",
     .presets = "{\"paper\": {\"steps\": 20, \"smooth\": false}}"},
    {"ending", "What to do.", INPUT_CHOICE, offsetof(struct arguments, ending),
     .choices = (const char *const[]){"succeed", "fail", "fail mutely", "fault", "spoil stream",
                                      "lose output", "linger", NULL},
     .fallback = "\"succeed\""},
};

static const struct output outputs[] = {
    {"image", "A raster.", MEDIA_GEOTIFF, .may_be_zip = true},
    {"preview", "A picture.", MEDIA_PNG, .may_be_zip = false},
};

static bool touch(const char *path, struct error *err) {
    FILE *file = path ? fopen(path, "we") : NULL;
    return (file && fclose(file) == 0) || FAIL(err, ERROR_STORAGE, NULL, "A file could not be made.");
}

static void echo(struct job *job, const struct arguments *args) {
    json_t *bands = json_array();
    for (int i = 0; i < args->bands.count; i++)
        (void)json_array_append_new(bands, json_string(((const char *const *)args->bands.items)[i]));
    (void)json_object_update_new(
        job_report(job),
        json_pack("{s{ss? so sb sI sf sb} si}", "seen", "variable", args->image.variable, "bands", bands,
                  "has_bands", job_has_input(job, "bands"), "steps", (json_int_t)args->steps, "rate",
                  args->rate, "smooth", args->smooth, "threads", omp_get_max_threads()));
}

/* Runs until it is cancelled, and logs each change in its share of the cores. */
static bool linger(struct job *job, struct error *err) {
    for (int threads = 0; task_progress(job_task(job), 0.25, "lingering", err); (void)usleep(1000))
        if (threads != omp_get_max_threads()) {
            threads = omp_get_max_threads();
            job_log(job, "threads %d", threads);
        }
    return false;
}

/* It takes no notice of a refusal, as a method with a leaner way to go on might. */
static void allocate(struct task *task, int64_t megabytes) {
    for (int round = 0; megabytes && round < 2; round++) {
        SCOPED struct scope scope = {0};
        struct error ignored;
        if (scope_alloc(&scope, (size_t)megabytes, 1 << 20, &ignored))
            (void)device_alloc(task->stream, &scope, (size_t)megabytes, 1 << 20, &ignored);
    }
}

static bool run(struct job *job, const void *arguments, struct error *err) {
    const struct arguments *args = arguments;
    if (!touch(job_output_path(job, "image", MEDIA_ZIP, err), err) ||
        !touch(scope_printf(job_task(job)->scope, err, "%s/spill", job_scratch(job)), err))
        return false;
    const char *preview = job_output_path(job, "preview", MEDIA_PNG, err);
    if (args->ending != LOSE_OUTPUT && !touch(preview, err))
        return false;
    echo(job, args);
    allocate(job_task(job), args->megabytes);
    job_warn(job, "%d bands are \xb5m.", 2);
    job_time(job, PHASE_READ, 1);
    job_time(job, PHASE_READ, 0.5);
    if (args->ending == SPOIL_STREAM)
        stream_fail(job_task(job)->stream, &(struct error){ERROR_MEMORY, "", "No scratch."});
    if (args->ending == FAIL_PLAINLY || args->ending == FAULT)
        return FAIL(err, args->ending == FAULT ? ERROR_DEVICE : ERROR_FILE, args->image.field, "As asked.");
    return args->ending == LINGER ? linger(job, err) : args->ending != FAIL_MUTELY;
}

static const struct process rehearsal = {
    .id = "rehearsal",
    .title = "Rehearsal",
    .help = "Does as it is told.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};

const struct process *const processes[] = {&rehearsal, NULL};
