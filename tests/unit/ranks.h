/* A team whose ranks are threads, each with a CPU stream of its own, and with unequal weights. */
#pragma once
#include "tests/unit/unit.h"
#include "workers/methods/team.h"

#include <pthread.h>

enum { MOST_RANKS = 5 };

/* cmocka's assertions belong to the main thread, so a rank returns whether it succeeded. */
typedef bool rank_work(struct task *task, const struct team *team, void *context, struct error *err);

struct ranks {
    pthread_barrier_t barrier;
    rank_work *work;
    void *context;
    struct rank {
        struct team team;
        pthread_t thread;
        const struct parcel *sent;
        struct error err;
    } each[MOST_RANKS];
};

static bool ranks_exchange(const struct team *team, const struct parcel *sent, const struct parcel *received,
                           struct error *err) {
    struct ranks *ranks = team->context;
    bool fits = true;
    ranks->each[team->rank].sent = sent;
    (void)pthread_barrier_wait(&ranks->barrier);
    for (int other = 0; other < team->size; other++) {
        struct parcel parcel = ranks->each[other].sent[team->rank];
        fits &= parcel.bytes == received[other].bytes;
        if (fits && other != team->rank)
            memcpy(received[other].data, parcel.data, parcel.bytes);
    }
    (void)pthread_barrier_wait(&ranks->barrier);
    return fits || FAIL(err, ERROR_INTERNAL, NULL, "The ranks are out of step.");
}

static void *rank_main(void *argument) {
    struct rank *rank = argument;
    const struct ranks *ranks = rank->team.context;
    const struct backend *backend = device_backend("cpu", &rank->err);
    struct scope scope = {0};
    struct task task = {backend->open(&rank->err), .scope = &scope};
    if (ranks->work(&task, &rank->team, ranks->context, &rank->err))
        rank->err = (struct error){0};
    scope_close(&scope);
    backend->close(task.stream);
    return NULL;
}

/* Returns the first rank's error, whose kind is ERROR_NONE if all went well. */
static inline struct error ranks_run(int size, rank_work *work, void *context) {
    static const double weights[MOST_RANKS] = {3, 1, 0.01, 2, 5};
    struct ranks ranks = {.work = work, .context = context};
    assert_int_equal(pthread_barrier_init(&ranks.barrier, NULL, size), 0);
    for (int rank = 0; rank < size; rank++) {
        ranks.each[rank].team = (struct team){rank, size, weights, ranks_exchange, .context = &ranks};
        assert_int_equal(pthread_create(&ranks.each[rank].thread, NULL, rank_main, &ranks.each[rank]), 0);
    }
    for (int rank = 0; rank < size; rank++) {
        assert_int_equal(pthread_join(ranks.each[rank].thread, NULL), 0);
        assert_string_equal(ranks.each[rank].err.detail, ranks.each[0].err.detail);
    }
    (void)pthread_barrier_destroy(&ranks.barrier);
    return ranks.each[0].err;
}
