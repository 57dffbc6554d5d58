#include "daemon/spawn.h"

#include "base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NOT_RUN = 127, ANSWER_SECONDS = 120, CPU_SLOTS = 4, GPU_SLOTS = 8 };

/* A small job spends most of its time on files and short launches, so it takes several to fill a GPU. */
int spawn_slots(const struct settings *settings, const char *kind) {
    if (settings->slots)
        return settings->slots;
    return strcmp(kind, "cuda") == 0 ? GPU_SLOTS : CPU_SLOTS;
}

bool spawn_command(struct scope *scope, const struct settings *settings, const struct storage *storage,
                   int64_t owner, const json_t *device, const char *scratch, struct command_line *command,
                   struct error *err) {
    const char *kind = json_string_value(json_object_get(device, "kind"));
    const char *slots = scope_printf(scope, err, "%d", spawn_slots(settings, kind));
    const char *fixed[] = {settings->worker, "--device", kind, "--slots", slots, "--write", scratch};
    int count = sizeof fixed / sizeof *fixed;
    const char **arguments =
        SCOPE_NEW(scope, const char *, count + 2 * settings->data_count + SPAWN_SPARE_ARGUMENTS + 1, err);
    if (!slots || !arguments)
        return false;
    memcpy((void *)arguments, (const void *)fixed, sizeof fixed);
    for (int i = 0; i < settings->data_count; i++) {
        if (storage && !storage_data_is_open(storage, owner, &settings->data[i]))
            continue;
        arguments[count++] = "--read";
        arguments[count++] = settings->data[i].path;
    }
    const char *gpus = strcmp(kind, "cuda") == 0 ? json_string_value(json_object_get(device, "id")) : "";
    *command = (struct command_line){arguments, count, gpus};
    return true;
}

static bool is_set_in(const char *variable, const char *const *ours, int count) {
    for (int i = 0; i < count; i++)
        if (strncmp(variable, ours[i], strcspn(ours[i], "=") + 1) == 0)
            return true;
    return false;
}

static const char **make_environment(struct scope *scope, const char *gpus, struct error *err) {
    int inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    const char **environment = SCOPE_NEW(scope, const char *, inherited + 5, err);
    const char *visible = scope_printf(scope, err, "CUDA_VISIBLE_DEVICES=%s", gpus ? gpus : "");
    if (!environment || !visible)
        return NULL;
    environment[count++] = "OPENBLAS_NUM_THREADS=1";
    environment[count++] = "GOMP_SPINCOUNT=" MESSAGE_SPIN_COUNT;
    if (gpus) {
        environment[count++] = visible;
        environment[count++] = "CUDA_DEVICE_ORDER=PCI_BUS_ID"; /* nvidia-smi's numbering */
    }
    for (int i = 0, ours = count; i < inherited; i++)
        if (!is_set_in(environ[i], environment, ours))
            environment[count++] = environ[i];
    return environment;
}

/* Between fork and exec in a threaded program, only system calls are safe. */
static _Noreturn void become(const char **arguments, const char **environment, int channel, int number,
                             pid_t parent) {
    sigset_t none;
    (void)sigemptyset(&none);
    /* Its own group keeps a terminal's Ctrl-C for the daemon, which then stops the workers in order. */
    (void)setsid();
    bool ready = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
                 sigprocmask(SIG_SETMASK, &none, NULL) == 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 &&
                 dup2(channel, number) >= 0 && fcntl(number, F_SETFD, 0) == 0;
    if (ready)
        (void)execve(arguments[0], (char *const *)arguments, (char *const *)environment);
    _exit(EXIT_NOT_RUN);
}

bool spawn_start(const struct command_line *command, int number, pid_t *child, int *channel,
                 struct error *err) {
    SCOPED struct scope scope = {0};
    const char **environment = make_environment(&scope, command->gpus, err);
    if (!environment)
        return false;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(err, ERROR_INTERNAL, NULL, "No socket could be made for a worker: %s.", strerror(errno));
    pid_t parent = getpid();
    *child = fork();
    if (*child == 0)
        become(command->arguments, environment, pair[1], number, parent);
    if (*child < 0) {
        error_set(err, ERROR_INTERNAL, NULL, "No process could be made for a worker: %s.", strerror(errno));
        (void)close(pair[0]);
    }
    (void)close(pair[1]);
    *channel = pair[0];
    return *child > 0;
}

struct ending spawn_ending(int status) {
    struct ending ending = {.was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL};
    if (WIFSIGNALED(status))
        (void)snprintf(ending.text, sizeof ending.text, "was ended by signal %d (%s)", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) == EXIT_NOT_RUN)
        (void)snprintf(ending.text, sizeof ending.text, "could not be run");
    else
        (void)snprintf(ending.text, sizeof ending.text, "exited with status %d", WEXITSTATUS(status));
    return ending;
}

struct answer {
    int channel;
    bool ended;
};

static size_t read_answer(void *buffer, size_t size, void *context) {
    struct answer *answer = context;
    ssize_t got = read(answer->channel, buffer, size);
    answer->ended = got == 0;
    return (size_t)got;
}

json_t *spawn_ask(const struct command_line *command, struct error *err) {
    pid_t child = 0;
    struct answer answer = {0};
    if (!spawn_start(command, STDOUT_FILENO, &child, &answer.channel, err))
        return NULL;
    /* A driver that hangs must not hang the start. */
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    (void)setsockopt(answer.channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    json_t *json = json_load_callback(read_answer, &answer, JSON_REJECT_DUPLICATES, NULL);
    (void)close(answer.channel);
    if (!answer.ended)
        (void)kill(child, SIGKILL);
    int status = 0;
    (void)waitpid(child, &status, 0);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return FAIL_NULL(err, ERROR_INTERNAL, NULL, "%s gave no answer: it %s.", command->arguments[0],
                     spawn_ending(status).text);
}
