/* The main thread receives messages and lists the jobs; the slots take them in order of arrival. */
#include "workers/slots.h"

#include "base/message.h"
#include "workers/cores.h"
#include "workers/runner.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

struct ticket {
    struct ticket *next;
    json_t *request;
    bool taken;
    atomic_bool cancelled;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t arrival;
    struct ticket *first; /* waiting and running jobs, oldest first */
} tickets = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

/* Other threads may be inside GDAL or CUDA, so no exit handler may run. The daemon queues again whatever
 * was running. */
static _Noreturn void abandon(const struct error *err) {
    (void)fprintf(stderr, "swathd-worker: %s\n", err->detail);
    _exit(EXIT_FAILURE);
}

static void send_message(json_t *message) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct error err;
    pthread_mutex_lock(&lock);
    if (!message_send(MESSAGE_DESCRIPTOR, message, &err))
        abandon(&err);
    pthread_mutex_unlock(&lock);
    json_decref(message);
}

static struct ticket *ticket_take(void) {
    pthread_mutex_lock(&tickets.lock);
    struct ticket *ticket = tickets.first;
    while (!ticket || ticket->taken) {
        if (!ticket)
            pthread_cond_wait(&tickets.arrival, &tickets.lock);
        ticket = ticket ? ticket->next : tickets.first;
    }
    ticket->taken = true;
    pthread_mutex_unlock(&tickets.lock);
    return ticket;
}

/* The link that leads to the ticket; for NULL, the end of the list. Under the lock. */
static struct ticket **ticket_link(const struct ticket *ticket) {
    struct ticket **link = &tickets.first;
    while (*link && *link != ticket)
        link = &(*link)->next;
    return link;
}

static void ticket_add(json_t *request) {
    struct ticket *ticket = calloc(1, sizeof *ticket);
    if (!ticket)
        abandon(&(struct error){.detail = "The server is out of host memory."});
    ticket->request = json_incref(request);
    pthread_mutex_lock(&tickets.lock);
    *ticket_link(NULL) = ticket;
    pthread_cond_signal(&tickets.arrival);
    pthread_mutex_unlock(&tickets.lock);
}

static void ticket_remove(struct ticket *ticket) {
    pthread_mutex_lock(&tickets.lock);
    *ticket_link(ticket) = ticket->next;
    pthread_mutex_unlock(&tickets.lock);
    json_decref(ticket->request);
    free(ticket);
}

/* A job that has just ended is not found, which is as it should be. */
static void ticket_cancel(const json_t *id) {
    pthread_mutex_lock(&tickets.lock);
    for (struct ticket *ticket = tickets.first; ticket; ticket = ticket->next)
        if (json_equal(json_object_get(ticket->request, "job"), id))
            ticket->cancelled = true;
    pthread_mutex_unlock(&tickets.lock);
}

/* A stream remembers its first failure, so a failed job's stream is replaced. */
static struct stream *stream_renew(struct stream *stream, struct error *err) {
    if (err->kind == ERROR_DEVICE)
        abandon(err);
    const struct backend *backend = stream->backend;
    backend->close(stream);
    stream = backend->open(err);
    if (!stream)
        abandon(err);
    return stream;
}

static _Noreturn void *slot_main(void *first_stream) {
    for (struct stream *stream = first_stream;;) {
        struct ticket *ticket = ticket_take();
        struct error err = {0};
        json_t *done = runner_run(
            &(struct runner){ticket->request, stream, &ticket->cancelled, .send = send_message}, &err);
        json_t *reply =
            done ? done
                 : json_pack("{ss sO so}", "type", "failed", "job", json_object_get(ticket->request, "job"),
                             "error", json_from_error(&err));
        ticket_remove(ticket);
        send_message(reply);
        if (!done)
            stream = stream_renew(stream, &err);
        cores_rest();
    }
}

static _Noreturn void hang_up(void) {
#ifdef __SANITIZE_ADDRESS__
    pthread_mutex_lock(&tickets.lock);
    if (!tickets.first)
        __lsan_do_leak_check();
#endif
    _exit(EXIT_SUCCESS);
}

static void receive_message(void) {
    struct error err;
    JSON_SCOPED json_t *message = message_receive(MESSAGE_DESCRIPTOR, &err);
    if (!message && err.kind == ERROR_NONE)
        hang_up();
    if (!message)
        abandon(&err);
    const char *type = json_string_value(json_object_get(message, "type"));
    const json_t *id = json_object_get(message, "job");
    if (id && strcmp(type, "run") == 0)
        ticket_add(message);
    else if (id && strcmp(type, "cancel") == 0)
        ticket_cancel(id);
    else
        abandon(
            &(struct error){.detail = "The daemon sent a message that is neither a job nor a cancellation."});
}

void slots_serve(const struct backend *backend, int count, const char *sandbox_level, struct error *err) {
    for (int slot = 0; slot < count; slot++) {
        struct stream *stream = backend->open(err);
        if (!stream)
            return;
        pthread_t thread;
        int status = pthread_create(&thread, NULL, slot_main, stream);
        if (status != 0) {
            backend->close(stream);
            error_set(err, ERROR_MEMORY, NULL, "The worker could not start a thread: %s.", strerror(status));
            return;
        }
    }
    send_message(json_pack("{ss ss}", "type", "ready", "sandbox", sandbox_level));
    for (;;)
        receive_message();
}
