/* The ranks that share one job. NULL is a team of one. Every rank makes the same calls in the same order. */
#pragma once
#include "workers/methods/task.h"

struct team {
    int rank, size;
    const double *weights; /* [size], positive: each rank's speed. NULL for equal shares. */
    /* The transport. Rank r has filled bytes offsets[r] to offsets[r + 1] of its own host buffer; on return
     * every rank has them all. */
    bool (*exchange)(const struct team *team, void *buffer, const int64_t *offsets, struct error *err);
    void *context;
};

static inline int team_size(const struct team *team) {
    return team ? team->size : 1;
}

static inline int team_rank(const struct team *team) {
    return team ? team->rank : 0;
}

struct share {
    int64_t first, count; /* it may be empty */
};

/* Items to be shared by weight. Shares begin on multiples of `granule`. */
struct sharing {
    const struct team *team;
    int64_t items, granule;
};

/* This rank's share. */
struct share team_share(struct sharing sharing);

/* All-gather: each rank has filled its share of the items, in host memory or on the device. */
bool team_gather(struct sharing sharing, void *items, size_t item_bytes, struct error *err);
bool team_gather_device(struct sharing sharing, struct stream *stream, void *items, size_t item_bytes,
                        struct error *err);

/* All-reduce of host memory. It adds in the order of the ranks, so all get the same bits. */
bool team_sum(const struct team *team, double *values, int64_t count, struct error *err);

/* Gives every rank the first rank's host memory. */
bool team_broadcast(const struct team *team, void *memory, size_t bytes, struct error *err);
