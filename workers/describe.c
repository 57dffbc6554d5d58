/* Turns the devices and the processes' declarations into JSON. */
#include "workers/describe.h"

#include "workers/inputs.h"
#include "workers/outputs.h"
#include "workers/ranks/transport.h"

#include <math.h>

enum { MOST_DEVICES = 64 };

static const char *const type_names[] = {
    [INPUT_FILE] = "file",       [INPUT_INTEGER] = "integer", [INPUT_NUMBER] = "number",
    [INPUT_BOOLEAN] = "boolean", [INPUT_CHOICE] = "choice",   [INPUT_NAME] = "name",
};

/* A bound that no value of the type can pass is left out. */
static void add_bound(json_t *json, const char *key, const struct input *input, double bound) {
    if (input->type == INPUT_NUMBER && isfinite(bound))
        (void)json_object_set_new(json, key, json_real(bound));
    else if (fabs(bound) < 0x1p63)
        (void)json_object_set_new(json, key, json_integer((json_int_t)bound));
}

static bool add_parsed(json_t *json, const char *key, const struct input *input, const char *text,
                       struct error *err) {
    return !text || json_object_set_new(json, key, input_parse(input, text, err)) == 0;
}

static json_t *describe_input(const struct input *input, struct error *err) {
    JSON_SCOPED json_t *json =
        json_pack("{ss ss sb sb ss}", "name", input->name, "description", input->help, "required",
                  input->required, "list", input->list, "type", type_names[input->type]);
    if (input_has_range(input)) {
        add_bound(json, "minimum", input, input->minimum);
        add_bound(json, "maximum", input, input->maximum);
    }
    if (input->choices) {
        json_t *choices = json_array();
        for (const char *const *choice = input->choices; *choice; choice++)
            (void)json_array_append_new(choices, json_string(*choice));
        (void)json_object_set_new(json, "choices", choices);
    }
    bool parsed = add_parsed(json, "default", input, input->fallback, err) &&
                  add_parsed(json, "presets", input, input->presets, err);
    return parsed ? json_incref(json) : NULL;
}

static json_t *describe_output(const char *name, const char *help, const char *media,
                               const char *other_media) {
    return json_pack("{ss ss s[ss*]}", "name", name, "description", help, "media", media, other_media);
}

static json_t *describe_process(const struct process *process, struct error *err) {
    JSON_SCOPED json_t *inputs = json_array();
    JSON_SCOPED json_t *outputs = json_array();
    /* A missing text makes jansson fail without a word. */
    error_set(err, ERROR_INTERNAL, NULL, "The declaration of %s is incomplete.", process->id);
    for (int i = 0; i < process->input_count; i++)
        if (json_array_append_new(inputs, describe_input(&process->inputs[i], err)) != 0)
            return NULL;
    for (int i = 0; i < process->output_count; i++) {
        const struct output *output = &process->outputs[i];
        if (json_array_append_new(outputs,
                                  describe_output(output->name, output->help, media_type(output->media),
                                                  output->may_be_zip ? media_type(MEDIA_ZIP) : NULL)) != 0)
            return NULL;
    }
    (void)json_array_append_new(
        outputs,
        describe_output("report", "The job's figures, its inputs as resolved, its warnings and its timings.",
                        "application/json", NULL));
    return json_pack("{ss ss ss ss sb sO sO}", "id", process->id, "title", process->title, "description",
                     process->help, "prefers", process->prefers_cpu ? "cpu" : "cuda", "distributed",
                     process->workload != WORKLOAD_NONE, "inputs", inputs, "outputs", outputs);
}

static bool add_devices(json_t *list, const char *kind, struct error *err) {
    struct device_info devices[MOST_DEVICES];
    const struct backend *backend = device_backend(kind, err);
    int count = backend ? backend->list(devices, MOST_DEVICES, err) : 0;
    for (const struct device_info *device = devices; device < devices + count; device++)
        (void)json_array_append_new(list, json_pack("{ss ss so sI si si}", "kind", kind, "id", device->id,
                                                    "name", json_text(device->name), "memory",
                                                    (json_int_t)device->memory, "processors",
                                                    device->processors, "capability", device->capability));
    return count > 0;
}

json_t *describe_worker(bool with_cuda, struct error *err) {
    JSON_SCOPED json_t *devices = json_array();
    JSON_SCOPED json_t *offered = json_array();
    if (!add_devices(devices, "cpu", err))
        return NULL;
    for (const struct process *const *process = processes; *process; process++)
        if (json_array_append_new(offered, describe_process(*process, err)) != 0)
            return NULL;
    struct error problem = {.detail = "The server was started without GPUs."};
    bool has_gpu = with_cuda && add_devices(devices, "cuda", &problem);
    struct error lack;
    json_t *mpi_problem = transport_load(&lack) ? NULL : json_text(lack.detail);
    return json_pack("{ss so* so* sO sO}", "version", SWATHD_VERSION, "mpi_problem", mpi_problem,
                     "cuda_problem", has_gpu ? NULL : json_text(problem.detail), "devices", devices,
                     "processes", offered);
}
