#include "daemon/launcher/launch.h"

#include "base/beside.h"
#include "base/common.h"
#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* For mpirun or srun to stop the ranks on other hosts; and for the killed to go. */
static const double STOP_SECONDS = 0.75, KILL_SECONDS = 1;

/* Each gives way to the daemon's environment, and so to the launcher's arguments. */
static const char *const mpirun_defaults[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"}, /* a rank's threads need more than one core */
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    /* A host that drops off the network is given up after half a minute. */
    {"OMPI_MCA_oob_tcp_keepalive_time", "10"},
    {"OMPI_MCA_oob_tcp_keepalive_intvl", "5"},
    {"OMPI_MCA_oob_tcp_keepalive_probes", "4"},
};

static bool refused(struct error *err, const char *step) {
    return FAIL(err, ERROR_INTERNAL, NULL, "The launcher could not %s: %s.", step, strerror(errno));
}

/* The library goes by its descriptor, since LD_PRELOAD cannot hold a path with a space or a colon. */
static bool keep_to_loopback(struct scope *scope, struct error *err) {
    const char *path = beside_program(scope, "swathd-loopback.so", err);
    if (!path)
        return false;
    int library = open(path, O_RDONLY | O_CLOEXEC);
    if (library < 0)
        return refused(err, "open swathd-loopback.so");
    const char *name = scope_printf(scope, err, "/proc/%d/fd/%d", (int)getpid(), library);
    return name && ((setenv("LD_PRELOAD", name, 1) == 0 && setenv("OMPI_MCA_plm", "isolated", 0) == 0) ||
                    refused(err, "set its environment"));
}

/* A folder of the job's own keeps mpiruns from racing for one in /tmp, and lets us clear up after them. */
static bool set_environment(struct scope *scope, struct launch *launch, struct error *err) {
    (void)unsetenv("CUDA_VISIBLE_DEVICES"); /* it would reach other hosts; each rank picks its own GPU */
    if (launch->reach == LAUNCH_SLURM)
        return true;
    for (int i = 0; i < COUNT_OF(mpirun_defaults); i++)
        if (setenv(mpirun_defaults[i][0], mpirun_defaults[i][1], 0) != 0)
            return refused(err, "set its environment");
    const char *temporary = getenv("TMPDIR");
    char *pattern = scope_printf(scope, err, "%s/swathd-mpi-XXXXXX", temporary ? temporary : "/tmp");
    if (!pattern)
        return false;
    if (!(launch->folder = mkdtemp(pattern)) || setenv("TMPDIR", launch->folder, 1) != 0)
        return refused(err, "make a temporary folder");
    return launch->reach != LAUNCH_LOCAL || keep_to_loopback(scope, err);
}

/* SIGTERM lets mpirun or srun stop the ranks even if this process is killed outright. `report` gets errno. */
static _Noreturn void become(char **command, const int streams[3], int report) {
    sigset_t none;
    (void)sigemptyset(&none);
    bool ready = prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    for (int i = 0; ready && i < 3; i++)
        ready = dup2(streams[i], i) >= 0;
    if (ready)
        (void)execvp(command[0], command);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) > 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

bool launch_start(struct scope *scope, struct launch *launch, struct error *err) {
    int pipes[4][2], cause = 0;
    if (!set_environment(scope, launch, err))
        return false;
    for (int i = 0; i < COUNT_OF(pipes); i++)
        if (pipe2(pipes[i], O_CLOEXEC) != 0)
            return refused(err, "make a pipe");
    const int theirs[4] = {pipes[0][0], pipes[1][1], pipes[2][1], pipes[3][1]};
    /* Orphans then become our children, so none can be overlooked. */
    pid_t child = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;
    if (child == 0)
        become(launch->command, theirs, theirs[3]);
    if (child < 0)
        return refused(err, "start a process");
    launch->process = child;
    launch->input = pipes[0][1], launch->output = pipes[1][0], launch->errors = pipes[2][0];
    for (int i = 0; i < COUNT_OF(theirs); i++)
        (void)close(theirs[i]);
    for (int i = 0; i < 3; i++)
        (void)fcntl(pipes[i][i == 0], F_SETFL, O_NONBLOCK);
    return read(pipes[3][0], &cause, sizeof cause) == 0 ||
           FAIL(
               err, ERROR_UNAVAILABLE, "run.ranks",
               "The launcher %.60s could not be run: %s. The server's administrator can install Open MPI, or "
               "set [cluster] launcher.",
               basename(launch->command[0]), strerror(cause));
}

/* Returns whether any child is left. */
static bool reap(struct launch *launch) {
    for (;;) {
        int status = 0;
        pid_t ended = waitpid(-1, &status, WNOHANG);
        if (ended <= 0)
            return ended == 0;
        if (ended == launch->process) {
            launch->process = 0;
            launch->status = status;
        }
    }
}

bool launch_is_running(struct launch *launch) {
    return reap(launch) && launch->process;
}

static void await_child(double seconds) {
    sigset_t child;
    (void)sigemptyset(&child);
    (void)sigaddset(&child, SIGCHLD);
    (void)sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = (long)(1e9 * CLAMP(seconds, 0, 0.1))});
}

static void await_end(struct launch *launch, double seconds) {
    for (double end = clock_seconds() + seconds; launch_is_running(launch) && clock_seconds() < end;)
        await_child(end - clock_seconds());
}

static pid_t parent_of(const char *stat_path) {
    char text[512] = "";
    FILE *file = fopen(stat_path, "re");
    if (!file)
        return 0;
    const char *name_end = fread(text, 1, sizeof text - 1, file) ? strrchr(text, ')') : NULL;
    (void)fclose(file);
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* Only we reap our children, so their numbers cannot have passed to other processes. */
static void kill_children(void) {
    glob_t found = {0};
    if (glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (parent_of(found.gl_pathv[i]) == getpid())
                (void)kill((pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10), SIGKILL);
    globfree(&found);
}

void launch_stop(struct launch *launch, double grace) {
    await_end(launch, grace);
    if (launch->process)
        (void)kill(launch->process, SIGTERM);
    await_end(launch, STOP_SECONDS);
    for (double end = clock_seconds() + KILL_SECONDS; reap(launch) && clock_seconds() < end;) {
        kill_children();
        await_child(end - clock_seconds());
    }
    if (launch->folder)
        (void)disk_remove(launch->folder);
}
