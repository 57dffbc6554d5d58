/* The ranks that share one job. NULL is a team of one. Every rank makes the same calls in the same order.
 *
 * Ranks on unlike machines round differently, so what a decision or a basis rests on is either summed or
 * gathered here, or is the first rank's. */
#pragma once
#include "base/parcel.h"
#include "workers/methods/task.h"

struct team {
    int rank, size;
    const double *weights; /* [size], positive: each rank's speed. NULL for equal shares. */
    /* The transport. Each other rank r is sent sent[r], and what it sends fills received[r]. No rank returns
     * before all have called. */
    bool (*exchange)(const struct team *team, const struct parcel *sent, const struct parcel *received,
                     struct error *err);
    void *context;
    int device_mates; /* the other ranks that use this rank's device, and so its memory */
    bool spans_hosts;
    _Atomic int64_t *bytes_read; /* NULL, or where this rank counts the samples that it reads from files */
};

static inline int team_size(const struct team *team) {
    return team ? team->size : 1;
}

static inline int team_rank(const struct team *team) {
    return team ? team->rank : 0;
}

/* This rank's part of its device's memory, as a fraction. */
static inline double team_device_part(const struct team *team) {
    return team ? 1. / (1 + team->device_mates) : 1;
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

/* Weights that follow the team's, except that no rank's share passes its own `most`, a fraction of the
 * whole. `*total` gets the sum of all ranks' `most`; below 1, the weights cannot keep to them. */
const double *team_cap_weights(struct scope *scope, const struct team *team, double most, double *total,
                               struct error *err);

/* All-gather: each rank has filled its share of the items, in host memory or on the device. */
bool team_gather(struct sharing sharing, void *items, size_t item_bytes, struct error *err);
bool team_gather_device(struct sharing sharing, struct stream *stream, void *items, size_t item_bytes,
                        struct error *err);

/* The same where each rank knows only its own part. The parts follow each other in the order of the ranks. */
bool team_gather_parts(const struct team *team, struct share own, void *items, size_t item_bytes,
                       struct error *err);
bool team_gather_device_parts(const struct team *team, struct share own, struct stream *stream, void *items,
                              size_t item_bytes, struct error *err);

/* Each rank's own value, into all[size]. */
bool team_collect(const struct team *team, const void *own, void *all, size_t bytes, struct error *err);

/* Every rank has all the items, in host memory, and gets every rank's version of its own share, into
 * versions[size][its share]. */
bool team_scatter(struct sharing sharing, const void *items, size_t item_bytes, void *versions,
                  struct error *err);

/* All-reduce of host memory. It adds in the order of the ranks, so all get the same bits. */
bool team_sum(const struct team *team, double *values, int64_t count, struct error *err);

/* Gives every rank the first rank's host memory. */
bool team_broadcast(const struct team *team, void *memory, size_t bytes, struct error *err);

/* Returns once every rank has called it. */
bool team_meet(const struct team *team, struct error *err);
