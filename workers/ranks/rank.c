#include "workers/ranks/rank.h"

#include "base/rank_line.h"
#include "workers/cores.h"
#include "workers/process.h"
#include "workers/ranks/roster.h"
#include "workers/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WATCH_MILLISECONDS = 200, LINGER_SECONDS = 10 };

static struct {
    int number, count, threads;
    json_t *briefing;
    const struct transport *transport;
    FILE *channel; /* what was standard output, where no library can now print */
    pid_t parent;
    struct roster roster;
} self;

static void write_line(FILE *stream, const json_t *message) {
    char *text = json_dumps(message, JSON_COMPACT);
    if (!text || fprintf(stream, RANK_LINE_MARK "%s\n", text) < 0 || fflush(stream) != 0)
        _exit(EXIT_FAILURE);
    free(text);
}

static void send_message(json_t *message) {
    if (self.number == 0)
        write_line(self.channel, message);
    json_decref(message);
}

/* To end at once would race the message with the launcher's own report of a death. */
void rank_fail(const struct error *cause) {
    struct error told = *cause;
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    if (error_kind_status(cause->kind) >= 500) /* a fault of the request is the same on every rank */
        error_set(&told, cause->kind, cause->field, "Rank %d, on %s: %s", self.number, host, cause->detail);
    write_line(stderr, json_pack("{ss so}", "type", "failed", "error", json_from_error(&told)));
    (void)sleep(LINGER_SECONDS);
    _exit(EXIT_FAILURE);
}

static int number_in(const char *variable, int otherwise) {
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

static bool set_variable(const char *name, const char *value, bool replaces, struct error *err) {
    return setenv(name, value, replaces) == 0 ||
           FAIL(err, ERROR_INTERNAL, NULL, "%s could not be set: %s.", name, strerror(errno));
}

/* GPUs are counted among those that Slurm allots, else those of the daemon's own host, else all. */
static bool choose_gpu(int gpu, struct error *err) {
    char host[HOST_NAME_MAX + 1] = "", id[128] = "";
    (void)gethostname(host, sizeof host - 1);
    const char *allotted = getenv("CUDA_VISIBLE_DEVICES");
    const char *own = json_string_value(json_array_get(json_object_get(self.briefing, "gpus"), gpu));
    if (allotted) {
        for (int i = 0; i < gpu && *allotted; i++)
            allotted += strcspn(allotted, ",") + (strchr(allotted, ',') != NULL);
        (void)snprintf(id, sizeof id, "%.*s", (int)strcspn(allotted, ","), allotted);
    } else if (strcmp(host, json_member_text(self.briefing, "home")) == 0) {
        (void)snprintf(id, sizeof id, "%s", own ? own : "");
    } else {
        (void)snprintf(id, sizeof id, "%d", gpu);
    }
    if (!*id)
        return FAIL(err, ERROR_UNAVAILABLE, NULL, "There is no GPU cuda:%d to use. See [cluster] devices.",
                    gpu);
    return set_variable("CUDA_VISIBLE_DEVICES", id, true, err) &&
           (allotted || set_variable("CUDA_DEVICE_ORDER", "PCI_BUS_ID", true, err));
}

/* All of MPI's files go in the folder that the launcher made for this job, since the sandbox allows no other.
 * On one host, shared memory alone keeps the ranks from listening on any address. */
static bool configure_mpi(const char *folder, struct error *err) {
    int neighbours =
        number_in("OMPI_COMM_WORLD_LOCAL_SIZE", number_in("SLURM_STEP_NUM_NODES", 0) == 1 ? self.count : 0);
    return set_variable("OMPI_MCA_orte_create_session_dirs", "0", true, err) &&
           set_variable("OMPI_MCA_btl_vader_backing_directory", folder, true, err) &&
           set_variable("OMPI_MCA_btl_vader_single_copy_mechanism", "none", true, err) &&
           set_variable("OMPI_MCA_mpi_yield_when_idle", "1", false, err) &&
           (neighbours != self.count || (set_variable("OMPI_MCA_pml", "ob1", false, err) &&
                                         set_variable("OMPI_MCA_btl", "self,vader", false, err)));
}

bool rank_prepare(const char *briefing, const char **device, struct sandbox *sandbox, struct error *err) {
    int gpu = -1;
    self.parent = getppid();
    self.number = number_in("PMIX_RANK", 0);
    self.briefing = json_loads(briefing, 0, NULL);
    json_t *places = json_object_get(self.briefing, "places");
    self.count = (int)json_array_size(places);
    if (json_unpack(json_array_get(places, self.number), "{si si}", "gpu", &gpu, "threads", &self.threads) !=
        0)
        return FAIL(err, ERROR_UNAVAILABLE, NULL, "The job has no such rank. See [cluster] launcher.");
    if (!(sandbox->mpi_folder = getenv("PMIX_SERVER_TMPDIR")))
        return FAIL(
            err, ERROR_UNAVAILABLE, NULL,
            "The launcher does not offer PMIx. Use Open MPI's mpirun, or a Slurm that has its pmix plugin.");
    if (!(self.channel = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w")) ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return FAIL(err, ERROR_INTERNAL, NULL, "The rank has no standard output: %s.", strerror(errno));
    if (access(sandbox->writable, W_OK) != 0)
        return FAIL(
            err, ERROR_UNAVAILABLE, NULL,
            "The server's store cannot be written here: %s. Every host must have it at the same path.",
            strerror(errno));
    if (!(self.transport = transport_load(err)))
        return false;
    sandbox->mpi_library = self.transport->library();
    *device = gpu < 0 ? "cpu" : "cuda";
    return (gpu < 0 || choose_gpu(gpu, err)) && configure_mpi(sandbox->mpi_folder, err);
}

/* Ends the rank when whatever started it has gone or, for the first, when the daemon's side has. */
static _Noreturn void *watch_launcher(void *unused) {
    (void)unused;
    struct pollfd input = {self.number == 0 ? STDIN_FILENO : -1, 0, 0};
    while (getppid() == self.parent && poll(&input, 1, WATCH_MILLISECONDS) <= 0)
        continue;
    _exit(EXIT_FAILURE);
}

/* A rank is never warm, and cuBLAS takes 0.2 s to load. This loads it while the job reads its input. */
static void *load_libraries(void *first_stream) {
    enum { SIDE = 256 };
    SCOPED struct scope scope = {0};
    struct error ignored; /* the job will meet the same */
    struct stream *stream = ((struct stream *)first_stream)->backend->open(&ignored);
    float *values = stream ? DEVICE_NEW(stream, &scope, float, (size_t)2 * SIDE * SIDE, &ignored) : NULL;
    if (values)
        DEVICE_RUN(stream, gemm, PRECISION_F32, SIDE, SIDE, SIDE, .alpha = 1, .a = values, .b = values,
                   .c = values + (size_t)SIDE * SIDE, .b_transposed = true);
    return NULL;
}

static bool join(const struct device_info *device, struct error *err) {
    const struct team *team = &self.roster.team;
    pthread_t watcher;
    int status = pthread_create(&watcher, NULL, watch_launcher, NULL);
    if (status != 0)
        return FAIL(err, ERROR_MEMORY, NULL, "The rank could not start a thread: %s.", strerror(status));
    if (!roster_open(&self.roster, self.transport, device, self.threads, err))
        return false;
    if (team->size != self.count || team->rank != self.number)
        return FAIL(err, ERROR_UNAVAILABLE, NULL, "MPI joined %d ranks, not %d. See [cluster] launcher.",
                    team->size, self.count);
    return team->spans_hosts || sandbox_leave_network(err);
}

/* The first rank reads it, and passes it on. */
static json_t *receive_order(struct scope *scope, struct error *err) {
    char *line = NULL;
    int64_t size = self.number == 0 ? getline(&line, &(size_t){0}, stdin) : 0, mark = strlen(RANK_LINE_MARK);
    if (!scope_defer(scope, free, line, err) || !team_broadcast(&self.roster.team, &size, sizeof size, err))
        return NULL;
    if (size <= mark)
        return FAIL_NULL(err, ERROR_UNAVAILABLE, NULL,
                         "The launcher did not pass the job on to the first rank.");
    if ((!line && !(line = scope_alloc(scope, size, 1, err))) ||
        !team_broadcast(&self.roster.team, line, size, err))
        return NULL;
    return json_keep(scope, json_loadb(line + mark, size - mark, 0, NULL), err);
}

static json_t *run(struct stream *stream, struct error *err) {
    SCOPED struct scope scope = {0};
    json_t *order = join(&stream->device, err) ? receive_order(&scope, err) : NULL;
    if (!order)
        return NULL;
    send_message(json_pack("{ss}", "type", "ready"));
    const struct process *process = process_find(json_member_text(order, "process"), err);
    if (!process)
        return NULL;
    if (process->workload == WORKLOAD_NONE)
        return FAIL_NULL(err, ERROR_INPUT, "run.ranks", "%s runs on one device.", process->id);
    self.roster.balance = json_object_get(self.briefing, "balance");
    cores_join();
    bool is_balanced = roster_balance(&self.roster.team, stream, process->workload, err);
    cores_leave();
    if (!is_balanced)
        return NULL;
    pthread_t loader;
    if (stream->device.capability && pthread_create(&loader, NULL, load_libraries, stream) == 0)
        (void)pthread_detach(loader);
    const atomic_bool never = false; /* a cancel ends the processes */
    return runner_run(&(struct runner){order, stream, &never, send_message, &self.roster.team,
                                       roster_conclude, roster_balance},
                      err);
}

void rank_serve(const struct backend *backend) {
    struct error err = {0};
    struct stream *stream = backend->open(&err);
    json_t *done = stream ? run(stream, &err) : NULL;
    if (!done)
        rank_fail(&err);
    send_message(done);
    self.transport->leave();
    _exit(EXIT_SUCCESS);
}
