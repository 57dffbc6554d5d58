/* Gives each rank a host and a device by the [cluster] settings, and words that for mpirun or srun. */
#include "daemon/cluster.h"

#include "base/beside.h"
#include "base/common.h"
#include "base/json.h"
#include "daemon/hostfile.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_MOST_RANKS = 16, MOST_THREADS = 4096, MOST_GPUS = 63, NO_GPU = -1 };

static const char BLANKS[] = " \t";

static bool uses_slurm(const struct settings *settings) {
    const char *program = settings->cluster_launcher, *end = program + strcspn(program, BLANKS);
    return end - program >= 4 && strncmp(end - 4, "srun", 4) == 0;
}

static int count_of(const char *const *list) {
    int count = 0;
    while (list && list[count])
        count++;
    return count;
}

static bool read_number(const char *text, int least, int most, int *number) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    *number = (int)value;
    return end > text && !*end && value >= least && value <= most;
}

static bool read_device(const char *text, int *gpu, struct error *err) {
    *gpu = NO_GPU;
    return strcmp(text, "cpu") == 0 ||
           (strncmp(text, "cuda:", strlen("cuda:")) == 0 &&
            read_number(text + strlen("cuda:"), 0, MOST_GPUS - 1, gpu)) ||
           FAIL(err, ERROR_INPUT, NULL, "[cluster] devices has \"%.40s\". Write cpu, or cuda:N for GPU N.",
                text);
}

/* 0 leaves the number to the rank. */
static bool read_threads(const struct settings *settings, int rank, int *threads, struct error *err) {
    int count = count_of(settings->cluster_threads);
    const char *text = count ? settings->cluster_threads[rank % count] : "auto";
    *threads = 0;
    return strcmp(text, "auto") == 0 || read_number(text, 1, MOST_THREADS, threads) ||
           FAIL(err, ERROR_INPUT, NULL,
                "[cluster] threads has \"%.40s\". Write a number from 1 to %d, or auto.", text, MOST_THREADS);
}

struct placing {
    const struct settings *settings;
    const json_t *devices;
    const char *wish; /* the request's device */
    json_t *gpus;     /* the ids of this host's */
    struct cluster_plan *plan;
};

/* `seat` counts the ranks on the host. Unless the settings list the devices, a host's ranks take its GPUs in
 * turn, and every host is taken to have as many as this one. */
static bool choose_gpu(const struct placing *self, int rank, int seat, int *gpu, struct error *err) {
    const char *const *listed = self->settings->cluster_devices;
    int count = count_of(listed), gpus = (int)json_array_size(self->gpus);
    *gpu = NO_GPU;
    if (strcmp(self->wish, "cpu") == 0)
        return true;
    if (count && !read_device(listed[rank % count], gpu, err))
        return false;
    if (!count && gpus)
        *gpu = seat % gpus;
    if (*gpu != NO_GPU || strcmp(self->wish, "cuda") != 0)
        return true;
    return FAIL(err, ERROR_INPUT, "run.device",
                "Rank %d has no GPU on this server; ask for \"auto\" or \"cpu\".", rank);
}

/* Under srun, a GPU that this host lacks is taken to be another host's. */
static bool hold_device(const struct placing *self, int rank, int gpu, struct error *err) {
    const char *id = gpu == NO_GPU ? "cpu" : json_string_value(json_array_get(self->gpus, gpu));
    for (size_t i = 0; id && i < LESSER(json_array_size(self->devices), MOST_GPUS + 1); i++)
        if (strcmp(json_member_text(json_array_get(self->devices, i), "id"), id) == 0)
            self->plan->held |= (uint64_t)1 << i;
    return id || uses_slurm(self->settings) ||
           FAIL(err, ERROR_UNAVAILABLE, NULL,
                "[cluster] devices gives rank %d the GPU cuda:%d, but the server has %zu GPU(s), counted "
                "from 0.",
                rank, gpu, json_array_size(self->gpus));
}

static bool place_rank(const struct placing *self, int rank, int seat, bool is_local, struct error *err) {
    int gpu = NO_GPU, threads = 0;
    if (!choose_gpu(self, rank, seat, &gpu, err) || !read_threads(self->settings, rank, &threads, err) ||
        (is_local && !hold_device(self, rank, gpu, err)))
        return false;
    if (gpu != NO_GPU)
        self->plan->kind = "cuda";
    json_push(self->plan->briefing, "places", json_pack("{si si}", "gpu", gpu, "threads", threads));
    return true;
}

/* Ranks fill the hosts in order. */
static bool place_ranks(struct scope *scope, const struct placing *self, const struct host *host,
                        struct error *err) {
    struct cluster_plan *plan = self->plan;
    const char *hosts = "";
    plan->is_local = !uses_slurm(self->settings);
    for (int rank = 0; host && rank < plan->ranks; host = host->next) {
        int count = LESSER(host->slots, plan->ranks - rank);
        if (!(hosts = scope_printf(scope, err, "%s%s%s:%d", hosts, rank ? "," : "", host->name, count)))
            return false;
        plan->is_local &= host->is_local;
        for (int seat = 0; seat < count; seat++)
            if (!place_rank(self, rank++, seat, host->is_local, err))
                return false;
    }
    plan->hosts = uses_slurm(self->settings) ? NULL : hosts;
    return true;
}

/* Slurm does not say where it will put the ranks, so the settings say whether that may be here. */
static struct host *list_hosts(struct scope *scope, const struct settings *settings, int *most_ranks,
                               struct error *err) {
    *most_ranks = settings->cluster_ranks ? settings->cluster_ranks : USUAL_MOST_RANKS;
    if (!settings->cluster_hostfile) {
        struct host *host = SCOPE_NEW(scope, struct host, 1, err);
        if (host)
            *host = (struct host){"localhost", *most_ranks,
                                  .is_local = !uses_slurm(settings) || settings->cluster_node};
        return host;
    }
    struct host *hosts = hostfile_read(scope, settings->cluster_hostfile, err);
    int slots = 0;
    for (const struct host *host = hosts; host; host = host->next)
        slots += host->slots;
    *most_ranks = settings->cluster_ranks ? LESSER(settings->cluster_ranks, slots) : slots;
    return hosts;
}

static json_t *gpu_ids(const json_t *devices) {
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (strcmp(json_member_text(json_array_get(devices, i), "kind"), "cuda") == 0)
            (void)json_array_append(ids, json_object_get(json_array_get(devices, i), "id"));
    return ids;
}

bool cluster_plan(struct scope *scope, const struct settings *settings, const json_t *devices,
                  const json_t *request, struct cluster_plan *plan, struct error *err) {
    json_int_t ranks = json_integer_value(json_object_get(request, "ranks"));
    int most_ranks = 0;
    const struct host *hosts = list_hosts(scope, settings, &most_ranks, err);
    if (!hosts)
        return false;
    if (ranks < 1 || ranks > most_ranks)
        return FAIL(err, ERROR_INPUT, "run.ranks", "This server runs a job on 1 to %d ranks, not %lld.",
                    most_ranks, (long long)ranks);
    char home[HOST_NAME_MAX + 1] = "";
    (void)gethostname(home, sizeof home - 1);
    *plan = (struct cluster_plan){(int)ranks, .kind = "cpu"};
    plan->briefing = json_keep(scope,
                               json_pack("{so so sO*}", "home", json_text(home), "gpus", gpu_ids(devices),
                                         "balance", json_object_get(request, "balance")),
                               err);
    struct placing placing = {settings, devices, json_member_text(request, "device"),
                              json_object_get(plan->briefing, "gpus"), plan};
    return plan->briefing && place_ranks(scope, &placing, hosts, err);
}

bool cluster_accept(const struct settings *settings, const json_t *catalog, const json_t *request,
                    struct job_record *job, struct error *err) {
    SCOPED struct scope scope = {0};
    struct cluster_plan plan;
    if (json_object_get(catalog, "mpi_problem"))
        return FAIL(err, ERROR_INPUT, "run.ranks",
                    "This server cannot run ranks; leave \"run.ranks\" out. %s",
                    json_member_text(catalog, "mpi_problem"));
    if (!cluster_plan(&scope, settings, json_object_get(catalog, "devices"), request, &plan, err))
        return false;
    (void)snprintf(job->device, sizeof job->device, "%s", plan.kind);
    return true;
}

static void append(struct command_line *command, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        command->arguments[command->count++] = words[i];
}

bool cluster_command(struct scope *scope, const struct settings *settings, const struct cluster_plan *plan,
                     struct command_line *command, struct error *err) {
    enum { OUR_WORDS = 20 };
    const char *program = beside_program(scope, "swathd-launcher", err);
    const char *patience = scope_printf(scope, err, "%d", settings->cluster_start_seconds);
    const char *ranks = scope_printf(scope, err, "%d", plan->ranks);
    const char *briefing = json_write(scope, plan->briefing, err);
    char *launcher = scope_printf(scope, err, "%s", settings->cluster_launcher), *rest = NULL;
    struct command_line whole = {
        SCOPE_NEW(scope, const char *, OUR_WORDS + strlen(settings->cluster_launcher) + command->count, err),
        0, NULL};
    if (!program || !patience || !ranks || !briefing || !launcher || !whole.arguments)
        return false;
    const char *ours[] = {program, !plan->hosts ? "slurm" : plan->is_local ? "local" : "hosts", patience};
    const char *mpirun[] = {"-n", ranks, "--host", plan->hosts, "--map-by", "slot", "--wdir", "/"};
    const char *srun[] = {"--ntasks", ranks, "--mpi=pmix", "--kill-on-bad-exit=1", "--input=0", "--chdir=/"};
    append(&whole, ours, COUNT_OF(ours));
    for (const char *word = strtok_r(launcher, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest))
        append(&whole, &word, 1);
    append(&whole, plan->hosts ? mpirun : srun, plan->hosts ? COUNT_OF(mpirun) : COUNT_OF(srun));
    append(&whole, command->arguments, command->count);
    append(&whole, (const char *[]){"--rank", briefing}, 2);
    *command = whole;
    return true;
}

bool cluster_check_settings(const struct settings *settings, const json_t *devices, struct error *err) {
    SCOPED struct scope scope = {0};
    if (settings->cluster_hostfile && uses_slurm(settings))
        return FAIL(err, ERROR_INPUT, NULL,
                    "[cluster] hostfile is for mpirun. Give srun its nodes in [cluster] launcher.");
    int number = 0;
    for (int i = 0; i < count_of(settings->cluster_devices); i++)
        if (!read_device(settings->cluster_devices[i], &number, err))
            return false;
    for (int i = 0; i < count_of(settings->cluster_threads); i++)
        if (!read_threads(settings, i, &number, err))
            return false;
    if (!list_hosts(&scope, settings, &number, err))
        return false;
    JSON_SCOPED json_t *largest = json_pack("{si ss}", "ranks", number, "device", "auto");
    return cluster_plan(&scope, settings, devices, largest, &(struct cluster_plan){0}, err);
}
