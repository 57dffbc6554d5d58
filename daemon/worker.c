#include "daemon/worker.h"

#include "base/common.h"
#include "base/log.h"
#include "base/message.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_SECONDS = 120, LEAVE_SECONDS = 5, SEND_SECONDS = 2 };

void worker_retire(struct worker *worker) {
    if (worker->state == WORKER_LEAVING)
        return;
    worker->state = WORKER_LEAVING;
    worker->deadline = clock_seconds() + LEAVE_SECONDS;
    (void)shutdown(worker->channel, SHUT_WR);
}

void worker_kill(struct worker *worker) {
    worker->state = WORKER_LEAVING;
    worker->deadline = INFINITY;
    worker->killed = true;
    (void)kill(worker->process, SIGKILL);
}

bool worker_send(struct worker *worker, const json_t *message) {
    struct error err;
    if (worker->state != WORKER_READY)
        return false;
    if (message_send(worker->channel, message, &err))
        return true;
    log_warning("worker %d: %s", (int)worker->process, err.detail);
    /* One that has hung up is ending already. To kill it would hide that something else did. */
    struct pollfd channel = {.fd = worker->channel};
    (poll(&channel, 1, 0) > 0 && channel.revents & POLLHUP ? worker_retire : worker_kill)(worker);
    return false;
}

static void on_message(void *context) {
    struct worker *worker = context;
    if (worker->message)
        worker->listener.heard(worker->listener.context, worker, worker->message);
    else
        worker_retire(worker);
    json_decref(worker->message);
    (void)sem_post(&worker->handled);
}

/* The process is reaped only here, so its number is ours to signal for as long as the struct exists. */
static int reap(struct worker *worker) {
    int status = 0;
    (void)waitpid(worker->process, &status, 0);
    (void)close(worker->channel);
    (void)sem_destroy(&worker->handled);
    return status;
}

static void on_exit_seen(void *context) {
    struct worker *worker = context;
    (void)pthread_join(worker->reader, NULL);
    worker->listener.ended(worker->listener.context, worker, spawn_ending(reap(worker)));
    free(worker);
}

static void *read_messages(void *context) {
    struct worker *worker = context;
    for (bool open = true; open;) {
        struct error err = {0};
        worker->message = message_receive(worker->channel, &err);
        open = worker->message;
        if (err.kind != ERROR_NONE)
            log_warning("worker %d: %s", (int)worker->process, err.detail);
        worker->call = (struct call){on_message, worker, NULL};
        loop_post(&worker->call);
        (void)TEMP_FAILURE_RETRY(sem_wait(&worker->handled));
    }
    siginfo_t unused;
    (void)TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)worker->process, &unused, WEXITED | WNOWAIT));
    worker->call = (struct call){on_exit_seen, worker, NULL};
    loop_post(&worker->call);
    return NULL;
}

struct worker *worker_start(const struct command_line *command, struct worker_listener listener,
                            struct error *err) {
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory for another worker.");
    *worker = (struct worker){.listener = listener, .deadline = clock_seconds() + START_SECONDS};
    if (!spawn_start(command, MESSAGE_DESCRIPTOR, &worker->process, &worker->channel, err)) {
        free(worker);
        return NULL;
    }
    struct timeval patience = {.tv_sec = SEND_SECONDS};
    (void)setsockopt(worker->channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    (void)sem_init(&worker->handled, 0, 0);
    int failure = pthread_create(&worker->reader, NULL, read_messages, worker);
    if (!failure)
        return worker;
    worker_kill(worker);
    (void)reap(worker);
    free(worker);
    return FAIL_NULL(err, ERROR_INTERNAL, NULL, "No thread could be made for a worker: %s.",
                     strerror(failure));
}
