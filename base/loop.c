#include "base/loop.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

enum { SPARE_THREADS_MOST = 8 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *first, **last = &first;
static int bell = -1;

int loop_open(struct error *err) {
    bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        error_set(err, ERROR_INTERNAL, NULL, "The event loop could not start: %s.", strerror(errno));
    return bell;
}

void loop_post(struct call *call) {
    call->next = NULL;
    (void)pthread_mutex_lock(&lock);
    bool was_empty = !first;
    *last = call;
    last = &call->next;
    (void)pthread_mutex_unlock(&lock);
    if (was_empty)
        (void)eventfd_write(bell, 1);
}

void loop_run_posted(void) {
    eventfd_t rings;
    (void)eventfd_read(bell, &rings);
    (void)pthread_mutex_lock(&lock);
    struct call *call = first;
    first = NULL;
    last = &first;
    (void)pthread_mutex_unlock(&lock);
    while (call) {
        struct call *next = call->next;
        call->function(call->context);
        call = next;
    }
}

/* Threads that have finished a chore wait here for the next, since starting one costs more than most chores.
 * No more chores are offered than threads wait, so a chore never waits for another. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t offered;
    struct chore *first;
    int free_threads;
} spares = {.lock = PTHREAD_MUTEX_INITIALIZER, .offered = PTHREAD_COND_INITIALIZER};

/* NULL when enough threads wait already. */
static struct chore *await_chore(void) {
    struct chore *chore = NULL;
    (void)pthread_mutex_lock(&spares.lock);
    if (spares.free_threads < SPARE_THREADS_MOST) {
        spares.free_threads++;
        while (!spares.first)
            (void)pthread_cond_wait(&spares.offered, &spares.lock);
        chore = spares.first;
        spares.first = chore->next;
    }
    (void)pthread_mutex_unlock(&spares.lock);
    return chore;
}

static bool offer_chore(struct chore *chore) {
    (void)pthread_mutex_lock(&spares.lock);
    bool taken = spares.free_threads > 0;
    if (taken) {
        spares.free_threads--;
        chore->next = spares.first;
        spares.first = chore;
    }
    (void)pthread_mutex_unlock(&spares.lock);
    if (taken)
        (void)pthread_cond_signal(&spares.offered);
    return taken;
}

static void do_chore(struct chore *chore) {
    chore->work(chore->call.context);
    loop_post(&chore->call);
}

static void *do_chores(void *first_chore) {
    for (struct chore *chore = first_chore; chore; chore = await_chore())
        do_chore(chore);
    return NULL;
}

void loop_offload(struct chore *chore, void (*work)(void *), void (*done)(void *), void *context) {
    *chore = (struct chore){.work = work, .call = {done, context, NULL}};
    if (offer_chore(chore))
        return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_chores, chore) == 0)
        (void)pthread_detach(thread);
    else
        do_chore(chore);
}
