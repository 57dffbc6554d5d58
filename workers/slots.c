/* The main thread receives messages and lists the jobs; the slots take them in order of arrival.
 * The first slot is preferred, so that jobs which come one at a time find its heap, team and handles warm. */
#include "workers/slots.h"

#include "base/message.h"
#include "base/scope.h"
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
    json_t *request, *id;
    struct slot *slot; /* NULL until one takes it */
    atomic_bool cancelled;
    bool asking, refused; /* for more memory */
};

/* A slot lasts as long as the worker, so its meter outlasts whatever is charged to it. */
struct slot {
    struct stream *stream;
    struct meter meter;
    struct ticket *ticket; /* NULL while it is idle */
    pthread_cond_t arrival;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t answer;
    struct ticket *first; /* waiting and running jobs, oldest first */
    struct slot *slots;
    int slot_count;
} tickets = {PTHREAD_MUTEX_INITIALIZER, .answer = PTHREAD_COND_INITIALIZER};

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

/* Gives waiting tickets to idle slots. Under the lock. */
static void deal(void) {
    struct ticket *ticket = tickets.first;
    for (struct slot *slot = tickets.slots; slot < tickets.slots + tickets.slot_count; slot++) {
        while (ticket && ticket->slot)
            ticket = ticket->next;
        if (ticket && !slot->ticket) {
            ticket->slot = slot;
            slot->ticket = ticket;
            pthread_cond_signal(&slot->arrival);
        }
    }
}

static struct ticket *ticket_take(struct slot *slot) {
    pthread_mutex_lock(&tickets.lock);
    while (!slot->ticket)
        pthread_cond_wait(&slot->arrival, &tickets.lock);
    struct ticket *ticket = slot->ticket;
    const json_t *grants = json_object_get(ticket->request, "memory");
    for (enum memory memory = 0; memory < MEMORY_COUNT; memory++) {
        slot->meter.granted[memory] =
            grants ? json_integer_value(json_object_get(grants, memory_name(memory))) : INT64_MAX;
        slot->meter.lacked[memory] = 0;
    }
    slot->meter.host_limit = json_integer_value(json_object_get(ticket->request, "host_limit"));
    slot->meter.spare_offered = json_integer_value(json_object_get(ticket->request, "spare"));
    slot->meter.spare_taken = 0;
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
    ticket->id = json_object_get(request, "job");
    pthread_mutex_lock(&tickets.lock);
    *ticket_link(NULL) = ticket;
    deal();
    pthread_mutex_unlock(&tickets.lock);
}

/* Returns whether its slot has, or is sure to get, the next job. */
static bool ticket_remove(struct ticket *ticket) {
    struct slot *slot = ticket->slot;
    pthread_mutex_lock(&tickets.lock);
    *ticket_link(ticket) = ticket->next;
    slot->ticket = NULL;
    deal();
    bool is_next = slot->ticket || (slot == tickets.slots && !tickets.first);
    pthread_mutex_unlock(&tickets.lock);
    json_decref(ticket->request);
    free(ticket);
    return is_next;
}

static void hear_cancel(struct ticket *ticket, const json_t *message) {
    (void)message;
    ticket->cancelled = true;
}

static void hear_grant(struct ticket *ticket, const json_t *message) {
    enum memory memory = memory_from_name(json_member_text(message, "memory"));
    int64_t bytes = json_integer_value(json_object_get(message, "bytes"));
    if (ticket->asking && memory < MEMORY_COUNT && bytes > 0)
        __atomic_store_n(&ticket->slot->meter.granted[memory], bytes, __ATOMIC_RELAXED);
    else
        ticket->refused = true;
    ticket->asking = false;
}

/* A job that has just ended is not found, which is as it should be. */
static void ticket_tell(const json_t *message, void (*hear)(struct ticket *, const json_t *)) {
    pthread_mutex_lock(&tickets.lock);
    for (struct ticket *ticket = tickets.first; ticket; ticket = ticket->next)
        if (json_equal(ticket->id, json_object_get(message, "job")))
            hear(ticket, message);
    pthread_cond_broadcast(&tickets.answer);
    pthread_mutex_unlock(&tickets.lock);
}

static bool ask_for_memory(void *context, enum memory memory, int64_t total) {
    struct slot *slot = context;
    struct ticket *ticket = slot->ticket;
    pthread_mutex_lock(&tickets.lock);
    while (slot->meter.granted[memory] < total && !ticket->refused && !ticket->cancelled) {
        if (!ticket->asking)
            send_message(json_pack("{ss sO ss sI}", "type", "reserve", "job", ticket->id, "memory",
                                   memory_name(memory), "bytes", (json_int_t)total));
        ticket->asking = true;
        pthread_cond_wait(&tickets.answer, &tickets.lock);
    }
    bool granted = slot->meter.granted[memory] >= total;
    pthread_mutex_unlock(&tickets.lock);
    return granted;
}

static json_t *describe_failure(const struct slot *slot, const struct error *err) {
    const int64_t *lacked = slot->meter.lacked;
    const struct backend *backend = slot->stream->backend;
    json_t *free_bytes = NULL;
    if (lacked[MEMORY_DEVICE] && backend->trim && err->kind != ERROR_DEVICE) {
        backend->reset(slot->stream); /* its frees are only queued until then */
        free_bytes = json_integer(backend->trim());
    }
    return json_pack("{ss sO so so* so*}", "type", "failed", "job", slot->ticket->id, "error",
                     json_from_error(err), "lacked",
                     lacked[MEMORY_HOST] || lacked[MEMORY_DEVICE] ? message_memory(lacked) : NULL, "free",
                     free_bytes);
}

static _Noreturn void *slot_main(void *context) {
    struct slot *slot = context;
    struct stream *stream = slot->stream;
    meter_use(&slot->meter);
    for (;;) {
        struct ticket *ticket = ticket_take(slot);
        struct error err = {0};
        json_t *done = runner_run(
            &(struct runner){ticket->request, stream, &ticket->cancelled, .send = send_message}, &err);
        json_t *reply = done ? done : describe_failure(slot, &err);
        bool is_next = ticket_remove(ticket);
        send_message(reply);
        if (!done && err.kind == ERROR_DEVICE)
            abandon(&err);
        stream->backend->reset(stream);
        if (!is_next)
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

static void receive_message(const struct backend *backend) {
    struct error err;
    JSON_SCOPED json_t *message = message_receive(MESSAGE_DESCRIPTOR, &err);
    if (!message && err.kind == ERROR_NONE)
        hang_up();
    if (!message)
        abandon(&err);
    const char *type = json_member_text(message, "type");
    if (strcmp(type, "run") == 0 && json_object_get(message, "job"))
        ticket_add(message);
    else if (strcmp(type, "cancel") == 0)
        ticket_tell(message, hear_cancel);
    else if (strcmp(type, "grant") == 0)
        ticket_tell(message, hear_grant);
    else if (strcmp(type, "cores") == 0)
        cores_start((int)json_integer_value(json_object_get(message, "count")));
    else if (strcmp(type, "trim") == 0 && backend->trim)
        send_message(json_pack("{ss sI}", "type", "trimmed", "free", (json_int_t)backend->trim()));
    else
        abandon(&(struct error){.detail = "The daemon sent a message of no known type."});
}

static bool slot_start(struct slot *slot, const struct backend *backend, struct error *err) {
    struct stream *stream = backend->open(err);
    if (!stream)
        return false;
    *slot = (struct slot){stream, {.ask = ask_for_memory, .context = slot}, NULL, PTHREAD_COND_INITIALIZER};
    stream->meter = &slot->meter;
    pthread_t thread;
    int status = pthread_create(&thread, NULL, slot_main, slot);
    return status == 0 ||
           FAIL(err, ERROR_INTERNAL, NULL, "The worker could not start a thread: %s.", strerror(status));
}

void slots_serve(const struct backend *backend, int count, const char *sandbox_level, struct error *err) {
    static struct scope forever;
    tickets.slot_count = count;
    if (!(tickets.slots = SCOPE_NEW(&forever, struct slot, count, err)))
        return;
    for (int slot = 0; slot < count; slot++)
        if (!slot_start(&tickets.slots[slot], backend, err))
            return;
    send_message(json_pack("{ss ss}", "type", "ready", "sandbox", sandbox_level));
    for (;;)
        receive_message(backend);
}
