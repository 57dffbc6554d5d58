#include "api/errands.h"

#include "base/common.h"
#include "base/log.h"

#include <math.h>
#include <stdlib.h>

enum { LANES = 256 }; /* users whose ids differ by a multiple of this share a line */

TAILQ_HEAD(errand_list, errand);

struct errands {
    struct lane {
        struct errand_list ready;
        int started;
    } lanes[LANES];
    struct errand_list later, started;
    double next_look; /* at the later ones */
    bool changed;
    int most_each;
    void (*start)(void *context, struct errand *errand);
    void *context;
};

static struct lane *lane_of(const struct errand *errand) {
    return &errand->all->lanes[errand->owner % LANES];
}

static void free_list(struct errand_list *list) {
    for (struct errand *errand = TAILQ_FIRST(list), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        free(errand);
    }
}

static void close_errands(void *context) {
    struct errands *all = context;
    for (int i = 0; i < LANES; i++)
        free_list(&all->lanes[i].ready);
    free_list(&all->later);
}

struct errands *errands_open(struct scope *scope, int most_at_once_each,
                             void (*start)(void *context, struct errand *errand), void *context,
                             struct error *err) {
    struct errands *all = SCOPE_NEW(scope, struct errands, 1, err);
    if (!all)
        return NULL;
    all->most_each = most_at_once_each;
    all->start = start;
    all->context = context;
    for (int i = 0; i < LANES; i++)
        TAILQ_INIT(&all->lanes[i].ready);
    TAILQ_INIT(&all->later);
    TAILQ_INIT(&all->started);
    return scope_defer(scope, close_errands, all, err) ? all : NULL;
}

static void line_up(struct errand *errand, int delay_seconds) {
    struct errand_list *list = delay_seconds ? &errand->all->later : &lane_of(errand)->ready;
    errand->due = clock_seconds() + delay_seconds;
    errand->state = NULL;
    errand->all->changed = true;
    TAILQ_INSERT_TAIL(list, errand, link);
}

void errands_add(struct errands *all, int64_t owner, int64_t number, int delay_seconds) {
    struct errand *errand = malloc(sizeof *errand);
    if (!errand) {
        log_error("there is no memory to note a callback or a download; it waits for the next start");
        return;
    }
    *errand = (struct errand){.owner = owner, .number = number, .all = all};
    line_up(errand, delay_seconds);
}

static void give_up_place(struct errand *errand) {
    TAILQ_REMOVE(&errand->all->started, errand, link);
    lane_of(errand)->started--;
    errand->all->changed = true;
}

void errand_postpone(struct errand *errand, int delay_seconds) {
    give_up_place(errand);
    line_up(errand, delay_seconds);
}

void errand_finish(struct errand *errand) {
    give_up_place(errand);
    free(errand);
}

static struct errand *find_in(const struct errand_list *list, int64_t number) {
    struct errand *errand = TAILQ_FIRST(list);
    while (errand && errand->number != number)
        errand = TAILQ_NEXT(errand, link);
    return errand;
}

bool errands_hold(const struct errands *all, int64_t number) {
    for (int i = 0; i < LANES; i++)
        if (find_in(&all->lanes[i].ready, number))
            return true;
    return find_in(&all->later, number);
}

struct errand *errands_find_started(const struct errands *all, int64_t number) {
    return find_in(&all->started, number);
}

struct errand *errands_next_started(const struct errands *all, const struct errand *previous) {
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&all->started);
}

static void gather_due(struct errands *all, double now) {
    for (struct errand *errand = TAILQ_FIRST(&all->later), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        if (errand->due <= now) {
            TAILQ_REMOVE(&all->later, errand, link);
            line_up(errand, 0);
        }
    }
    all->next_look = now + 0.5;
}

double errands_turn(struct errands *all) {
    if (!TAILQ_EMPTY(&all->later) && clock_seconds() >= all->next_look)
        gather_due(all, clock_seconds());
    for (struct lane *lane = all->lanes; all->changed && lane < all->lanes + LANES; lane++)
        for (struct errand *errand; lane->started < all->most_each && (errand = TAILQ_FIRST(&lane->ready));) {
            TAILQ_REMOVE(&lane->ready, errand, link);
            TAILQ_INSERT_TAIL(&all->started, errand, link);
            lane->started++;
            all->start(all->context, errand);
        }
    all->changed = false;
    return TAILQ_EMPTY(&all->later) ? INFINITY : all->next_look;
}
