/* Lines of work that waits on other hosts, one line for each user, so that one user's slow host delays nobody
 * else. An errand is a few words of memory until it starts. Everything here runs on the loop. */
#pragma once
#include "base/scope.h"

#include <stdint.h>
#include <sys/queue.h>

struct errand {
    int64_t owner, number; /* of its job */
    int tries;             /* these two are the starter's own */
    void *state;

    struct errands *all;
    double due;
    TAILQ_ENTRY(errand) link;
};

/* `start` must lead to errand_finish or errand_postpone, at once or later. */
struct errands *errands_open(struct scope *scope, int most_at_once_each,
                             void (*start)(void *context, struct errand *errand), void *context,
                             struct error *err);

/* Delays are kept to within a second. */
void errands_add(struct errands *all, int64_t owner, int64_t number, int delay_seconds);
void errand_postpone(struct errand *errand, int delay_seconds);
void errand_finish(struct errand *errand);

/* Whether one for that job waits. It looks at them all. */
bool errands_hold(const struct errands *all, int64_t number);

/* The one for that job that started first, or NULL. */
struct errand *errands_find_started(const struct errands *all, int64_t number);

/* The started errand after `previous`, or the first one after NULL. */
struct errand *errands_next_started(const struct errands *all, const struct errand *previous);

/* Starts what is due. Returns when to call again, by clock_seconds. */
double errands_turn(struct errands *all);
