#include "base/loop.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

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

static void *chore_work(void *context) {
    struct chore *chore = context;
    chore->work(chore->context);
    loop_post(&chore->call);
    return NULL;
}

static void chore_done(void *context) {
    struct chore *chore = context;
    if (chore->threaded)
        (void)pthread_join(chore->thread, NULL);
    chore->done(chore->context);
}

void loop_offload(struct chore *chore, void (*work)(void *), void (*done)(void *), void *context) {
    *chore =
        (struct chore){.work = work, .done = done, .context = context, .call = {chore_done, chore, NULL}};
    chore->threaded = pthread_create(&chore->thread, NULL, chore_work, chore) == 0;
    if (!chore->threaded)
        (void)chore_work(chore);
}
