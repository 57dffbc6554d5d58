#include "daemon/catalog.h"

#include "base/json.h"
#include "daemon/cluster.h"
#include "storage/disk.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_kind(const char *text) {
    return strcmp(text, "cpu") == 0 || strcmp(text, "cuda") == 0;
}

static bool all_are(const json_t *list, bool (*valid)(json_t *)) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!valid(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool is_text(json_t *json) {
    return json_is_string(json);
}

static bool is_device(json_t *device) {
    const char *kind, *text;
    json_int_t memory = 0, processors = 0;
    return json_unpack(device, "{ss ss ss sI sI}", "kind", &kind, "id", &text, "name", &text, "memory",
                       &memory, "processors", &processors) == 0 &&
           is_kind(kind) && memory > 0 && processors > 0;
}

static bool is_input(json_t *input) {
    const char *type, *text;
    json_t *choices = NULL;
    return json_unpack(input, "{ss ss ss s?o}", "name", &text, "description", &text, "type", &type, "choices",
                       &choices) == 0 &&
           (strcmp(type, "choice") != 0 || all_are(choices, is_text));
}

static bool is_output(json_t *output) {
    const char *text;
    json_t *media;
    return json_unpack(output, "{ss ss so}", "name", &text, "description", &text, "media", &media) == 0 &&
           all_are(media, is_text) && json_array_size(media) > 0;
}

static bool is_process(json_t *process) {
    const char *id, *prefers, *text;
    json_t *inputs, *outputs;
    return json_unpack(process, "{ss ss ss ss so so}", "id", &id, "title", &text, "description", &text,
                       "prefers", &prefers, "inputs", &inputs, "outputs", &outputs) == 0 &&
           strlen(id) < JOB_PROCESS_SIZE && is_kind(prefers) && all_are(inputs, is_input) &&
           all_are(outputs, is_output);
}

static bool check_form(json_t *catalog, struct error *err) {
    const char *version = json_string_value(json_object_get(catalog, "version"));
    if (!version || strcmp(version, SWATHD_VERSION) != 0)
        return FAIL(err, ERROR_INTERNAL, NULL,
                    "swathd-worker is version %s, but swathd is %s. Install them together.",
                    version ? version : "unknown", SWATHD_VERSION);
    return (all_are(json_object_get(catalog, "devices"), is_device) &&
            all_are(json_object_get(catalog, "processes"), is_process)) ||
           FAIL(err, ERROR_INTERNAL, NULL,
                "swathd-worker described its devices or processes in an unknown form.");
}

/* CUDA passes over a GPU that it does not know, so a list is checked by its count. */
static bool check_gpus(json_t *catalog, const char *list, bool none, struct error *err) {
    const json_t *devices = json_object_get(catalog, "devices");
    int found = 0, wanted = 1;
    for (size_t i = 0; i < json_array_size(devices); i++)
        found += strcmp(json_member_text(json_array_get(devices, i), "kind"), "cuda") == 0;
    if (found)
        (void)json_object_del(catalog, "cuda_problem");
    else if (none || !json_is_string(json_object_get(catalog, "cuda_problem")))
        (void)json_object_set_new(
            catalog, "cuda_problem",
            json_string(none ? "swathd was started with --gpus none." : "No GPU was found."));
    if (!list)
        return true;
    for (const char *at = list; *at; at++)
        wanted += *at == ',';
    return found == wanted ||
           FAIL(err, ERROR_INPUT, NULL, "--gpus %s names %d, but %d of them could be found. %s", list, wanted,
                found, found ? "nvidia-smi -L lists them." : json_member_text(catalog, "cuda_problem"));
}

/* Every worker and launcher inherits the affinity, so the cap holds whatever threads a library starts. */
static bool cap_cores(int most, struct error *err) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0) {
        for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > most; core--)
            CPU_CLR(core, &cores);
        if (sched_setaffinity(0, sizeof cores, &cores) == 0)
            return true;
    }
    return FAIL(err, ERROR_INTERNAL, NULL, "The setting threads cannot be applied: %s.", strerror(errno));
}

json_t *catalog_load(const struct settings *settings, struct error *err) {
    if (settings->threads && !cap_cores(settings->threads, err))
        return NULL;
    bool none = strcmp(settings->gpus, "none") == 0;
    const char *list = none || strcmp(settings->gpus, "all") == 0 ? NULL : settings->gpus;
    const char *arguments[] = {settings->worker, "--describe", none ? "--no-cuda" : NULL, NULL};
    JSON_SCOPED json_t *catalog =
        spawn_ask(&(struct command_line){.arguments = arguments, .gpus = none ? "" : list}, err);
    return catalog && check_form(catalog, err) && check_gpus(catalog, list, none, err) &&
                   cluster_check_settings(settings, json_object_get(catalog, "devices"), err)
               ? json_incref(catalog)
               : NULL;
}

static bool check_device(const struct settings *settings, const json_t *device, const char *scratch) {
    SCOPED struct scope scope = {0};
    struct command_line command;
    struct error err = {0};
    JSON_SCOPED json_t *answer = NULL;
    if (spawn_command(&scope, settings, NULL, 0, device, scratch, &command, &err)) {
        command.arguments[command.count++] = "--check";
        answer = spawn_ask(&command, &err);
    }
    bool works = json_is_true(json_object_get(answer, "ok"));
    if (answer && !works)
        json_to_error(json_object_get(answer, "error"), &err);
    (void)printf(
        "%s (%s): %s%s\n", json_member_text(device, "id"), json_member_text(device, "name"),
        works ? "works; sandbox: " : "FAILED: ", works ? json_member_text(answer, "sandbox") : err.detail);
    return works;
}

bool catalog_check_devices(const struct settings *settings, const json_t *catalog, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *temporary = getenv("TMPDIR");
    char *scratch = scope_printf(&scope, err, "%s/swathd-check-XXXXXX", temporary ? temporary : "/tmp");
    if (!scratch || !(mkdtemp(scratch) || disk_fail(err, "make a temporary folder")))
        return false;
    const json_t *devices = json_object_get(catalog, "devices");
    int failures = 0;
    for (size_t i = 0; i < json_array_size(devices); i++)
        failures += !check_device(settings, json_array_get(devices, i), scratch);
    if (json_object_get(catalog, "cuda_problem"))
        (void)printf("no GPU: %s\n", json_member_text(catalog, "cuda_problem"));
    (void)disk_remove(scratch);
    return failures == 0 || FAIL(err, ERROR_DEVICE, NULL, "%d of %zu devices failed the check.", failures,
                                 json_array_size(devices));
}
