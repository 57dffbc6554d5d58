/* swathd-launcher local|hosts|slurm SECONDS COMMAND...
 *
 * Stands in for a worker on descriptor 3, and runs its one job through COMMAND, which is mpirun or srun and
 * has SECONDS to start the ranks. Success is the first rank's "done", never the command's exit status. The
 * first failure of any rank, a cancel, or the daemon's leaving stops them all, so ranks never have to agree
 * on an error. A failure is told only once they are gone. */
#include "base/common.h"
#include "base/message.h"
#include "base/rank_line.h"
#include "daemon/launcher/hearing.h"
#include "daemon/launcher/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, TURN_MILLISECONDS = 250 };

/* For ranks that have succeeded to end by themselves. */
static const double FINISH_SECONDS = 2;

struct relay {
    struct launch launch;
    struct hearing hearing;
    struct lines output, errors;
    int signals;
    const char *unsent; /* of the order */
    int start_seconds;
    double start;
    bool has_started, is_done;
    struct error failure;
};

static bool is_open(const struct relay *relay) {
    return !relay->is_done && relay->failure.kind == ERROR_NONE;
}

static void on_heard(void *context, const json_t *message) {
    struct relay *relay = context;
    const char *type = json_member_text(message, "type");
    if (!is_open(relay))
        return;
    if (strcmp(type, "ready") == 0) {
        relay->has_started = true;
    } else if (strcmp(type, "failed") == 0) {
        json_to_error(json_object_get(message, "error"), &relay->failure);
        /* The daemon would blame a device of its own, and try again. */
        if (relay->failure.kind == ERROR_DEVICE)
            relay->failure.kind = ERROR_INTERNAL;
    } else if (message_send(MESSAGE_DESCRIPTOR, message, &relay->failure)) {
        relay->is_done = strcmp(type, "done") == 0;
    }
}

static void explain_end(struct relay *relay) {
    const char *name = basename(relay->launch.command[0]), *remark = relay->hearing.remark,
               *death = relay->hearing.death;
    int status = relay->launch.status;
    if (*death)
        error_set(&relay->failure, ERROR_INTERNAL, NULL, "A rank died, so the job was stopped: \"%s\" %s",
                  death,
                  strstr(death, "Killed") ? "It may have run out of memory; if not, submit the job again."
                                          : "The server's log has all that the ranks printed.");
    else
        error_set(&relay->failure, relay->has_started ? ERROR_INTERNAL : ERROR_UNAVAILABLE, NULL,
                  "The ranks %s: %.60s %s %d%s%s%s. The server's log has all that it printed.",
                  relay->has_started ? "ended before the job did" : "did not start", name,
                  WIFSIGNALED(status) ? "was ended by signal" : "exited with status",
                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), *remark ? ", saying \"" : "",
                  remark, *remark ? "\"" : "");
}

static void read_streams(struct relay *relay, bool to_the_end) {
    bool more = true;
    for (double end = clock_seconds() + 0.5; more; more &= to_the_end && clock_seconds() < end) {
        more = hearing_read(&relay->hearing, &relay->output);
        more |= hearing_read(&relay->hearing, &relay->errors);
    }
}

static void send_order(struct relay *relay) {
    ssize_t sent = write(relay->launch.input, relay->unsent, strlen(relay->unsent));
    if (sent >= 0)
        relay->unsent += sent;
    else if (errno != EAGAIN)
        relay->unsent = "";
}

static bool was_told_to_stop(const struct relay *relay) {
    struct signalfd_siginfo signal = {0};
    return read(relay->signals, &signal, sizeof signal) > 0 && signal.ssi_signo == SIGTERM;
}

/* After "run", the daemon has nothing to say but "cancel". */
static void turn(struct relay *relay) {
    struct pollfd watched[] = {{MESSAGE_DESCRIPTOR, POLLIN, 0},
                               {*relay->unsent ? relay->launch.input : -1, POLLOUT, 0},
                               {relay->output.descriptor, POLLIN, 0},
                               {relay->errors.descriptor, POLLIN, 0},
                               {relay->signals, POLLIN, 0}};
    (void)poll(watched, COUNT_OF(watched), TURN_MILLISECONDS);
    if (watched[1].revents)
        send_order(relay);
    bool is_running = launch_is_running(&relay->launch);
    read_streams(relay, !is_running);
    if (!is_open(relay))
        return;
    if (watched[0].revents)
        error_set(&relay->failure, ERROR_CANCELLED, NULL, "The job was cancelled.");
    else if (was_told_to_stop(relay))
        error_set(&relay->failure, ERROR_INTERNAL, NULL, "The job's launcher was told to stop.");
    else if (!is_running)
        explain_end(relay);
    else if (!relay->has_started && relay->start_seconds &&
             clock_seconds() > relay->start + relay->start_seconds)
        error_set(
            &relay->failure, ERROR_UNAVAILABLE, NULL,
            "The ranks did not start within %d s. A host may be down, or the cluster busy; the server's "
            "administrator can see its log, or raise [cluster] start.",
            relay->start_seconds);
}

/* The daemon has its workers killed when it dies, but this one must outlive it to stop the ranks. */
static bool watch_signals(struct relay *relay, struct error *err) {
    sigset_t watched;
    (void)sigemptyset(&watched);
    (void)sigaddset(&watched, SIGCHLD);
    (void)sigaddset(&watched, SIGTERM);
    relay->signals = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC);
    (void)sigaddset(&watched, SIGPIPE);
    return (relay->signals >= 0 && sigprocmask(SIG_BLOCK, &watched, NULL) == 0 &&
            prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && fcntl(MESSAGE_DESCRIPTOR, F_SETFD, FD_CLOEXEC) == 0) ||
           FAIL(err, ERROR_INTERNAL, NULL, "The launcher could not watch for signals: %s.", strerror(errno));
}

static void run(struct relay *relay, const json_t *order) {
    SCOPED struct scope scope = {0};
    struct error *err = &relay->failure;
    json_t *id = json_object_get(order, "job");
    JSON_SCOPED json_t *starting = json_pack("{ss sO si ss}", "type", "progress", "job", id, "fraction", 0,
                                             "message", "starting the ranks");
    const char *text = json_write(&scope, order, err);
    relay->start = clock_seconds();
    if (text && (relay->unsent = scope_printf(&scope, err, RANK_LINE_MARK "%s\n", text)) &&
        message_send(MESSAGE_DESCRIPTOR, starting, err) && watch_signals(relay, err) &&
        launch_start(&scope, &relay->launch, err)) {
        relay->output.descriptor = relay->launch.output;
        relay->errors.descriptor = relay->launch.errors;
        while (is_open(relay))
            turn(relay);
    }
    launch_stop(&relay->launch, relay->is_done ? FINISH_SECONDS : 0);
    read_streams(relay, true);
    free(relay->output.text);
    free(relay->errors.text);
    JSON_SCOPED json_t *failed =
        json_pack("{ss sO so}", "type", "failed", "job", id, "error", json_from_error(err));
    if (!relay->is_done)
        (void)message_send(MESSAGE_DESCRIPTOR, failed, &(struct error){0});
}

int main(int argc, char **argv) {
    static const char *const reaches[] = {
        [LAUNCH_LOCAL] = "local", [LAUNCH_HOSTS] = "hosts", [LAUNCH_SLURM] = "slurm"};
    int reach = 0;
    while (argc > 3 && reach < COUNT_OF(reaches) && strcmp(argv[1], reaches[reach]) != 0)
        reach++;
    if (argc <= 3 || reach == COUNT_OF(reaches)) {
        (void)fputs("usage: swathd-launcher local|hosts|slurm SECONDS COMMAND...\n"
                    "swathd starts this program itself.\n",
                    stderr);
        return EXIT_USAGE;
    }
    struct relay relay = {.launch = {reach, .command = argv + 3},
                          .hearing = {on_heard, .context = &relay},
                          .output.descriptor = -1,
                          .errors.descriptor = -1,
                          .start_seconds = (int)strtol(argv[2], NULL, 10)};
    struct error err;
    JSON_SCOPED json_t *ready = json_pack("{ss ss}", "type", "ready", "sandbox", "each rank's own");
    JSON_SCOPED json_t *order =
        message_send(MESSAGE_DESCRIPTOR, ready, &err) ? message_receive(MESSAGE_DESCRIPTOR, &err) : NULL;
    if (order)
        run(&relay, order);
    return EXIT_SUCCESS;
}
