/* The sar-recognize process. */
#include "base/json.h"
#include "workers/process.h"
#include "workers/processes/common/recognition.h"

struct arguments {
    struct file chips, model;
    double unknown_beyond;
};

static bool run(struct job *job, const void *given, struct error *err) {
    const struct arguments *arguments = given;
    struct task *task = job_task(job);
    struct task reading = task_part(task, 0, 0.8), recognising = task_part(task, 0.8, 1);
    struct sar_file stored;
    struct chip_set set;
    double start = clock_seconds();
    if (!sar_file_read(task->scope, &arguments->model, &stored, err))
        return false;
    job_time(job, PHASE_READ, clock_seconds() - start);
    if (job_has_input(job, "unknown_beyond"))
        stored.unknown_beyond = arguments->unknown_beyond;
    if (!chip_set_list(job, &arguments->chips, &set, err) ||
        !recognition_read(job, &reading, &stored.model, false, &set, err) ||
        !recognition_run(job, &recognising, &stored, &set, err))
        return false;
    json_put(job_report(job), "skipped_files", json_integer(set.folder.clutter));
    job_time_rest(job, PHASE_COMPUTE);
    return true;
}

#define AT(member) offsetof(struct arguments, member)
static const struct input inputs[] = {
    {"chips",
     "One chip, or a folder or archive of them. Folders that are named for classes give the accuracy.",
     INPUT_FILE, AT(chips), .required = true},
    {"model", "A model from sar-train.", INPUT_FILE, AT(model), .required = true},
    {"unknown_beyond", "As for sar-train. Unset, it follows the model.", INPUT_NUMBER, AT(unknown_beyond),
     .minimum = 0.01, .maximum = 1e9},
};

static const struct output outputs[] = {
    {"predictions", "A row for each chip: `file`, `class`, `nearest`, `score` and `status`.",
     .media = MEDIA_CSV},
};

const struct process sar_recognize_process = {
    .id = "sar-recognize",
    .title = "Recognise SAR targets",
    .help = "Names the target in each chip, or calls it `unknown` if it is unlike any in training.",
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
