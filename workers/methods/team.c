#include "workers/methods/team.h"

#include <string.h>

static double weight_of(const struct team *team, int rank) {
    return team->weights ? team->weights[rank] : 1;
}

static int64_t share_start(struct sharing sharing, int rank) {
    const struct team *team = sharing.team;
    if (rank == 0 || rank == team_size(team))
        return rank ? sharing.items : 0;
    double before = 0, total = 0;
    for (int other = 0; other < team->size; other++) {
        total += weight_of(team, other);
        before = other < rank ? total : before;
    }
    int64_t granules = llround(before / total * (double)sharing.items / (double)sharing.granule);
    return LESSER(granules * sharing.granule, sharing.items);
}

static struct share share_of(struct sharing sharing, int rank) {
    int64_t first = share_start(sharing, rank);
    return (struct share){first, share_start(sharing, rank + 1) - first};
}

struct share team_share(struct sharing sharing) {
    return share_of(sharing, team_rank(sharing.team));
}

const double *team_cap_weights(struct scope *scope, const struct team *team, double most, double *total,
                               struct error *err) {
    int size = team_size(team);
    double *caps = SCOPE_NEW(scope, double, 2 * (size_t)size, err);
    if (!caps || !team_collect(team, &most, caps, sizeof most, err))
        return NULL;
    double *weights = caps + size, level = 0;
    *total = 0;
    for (int rank = 0; rank < size; rank++)
        *total += caps[rank];
    /* Each round shares what the full ranks leave among the others, and so fills one more or is the last. */
    for (int round = 0; team && round < size; round++) {
        double left = 1, open = 0;
        for (int rank = 0; rank < size; rank++)
            if (level * weight_of(team, rank) >= caps[rank])
                left -= caps[rank];
            else
                open += weight_of(team, rank);
        level = open > 0 ? left / open : level;
    }
    for (int rank = 0; rank < size; rank++)
        weights[rank] = team ? fmin(level * weight_of(team, rank), caps[rank]) : 1;
    return weights;
}

static struct parcel parcel_of(const void *items, struct share share, size_t item_bytes) {
    return (struct parcel){(char *)items + share.first * item_bytes, share.count * (int64_t)item_bytes};
}

/* `shares` has every rank's. */
static bool gather(const struct team *team, const struct share *shares, void *items, size_t item_bytes,
                   struct error *err) {
    SCOPED struct scope scope = {0};
    struct parcel *sent = SCOPE_NEW(&scope, struct parcel, 2 * (size_t)team->size, err);
    for (int rank = 0; sent && rank < team->size; rank++) {
        sent[rank] = parcel_of(items, shares[team->rank], item_bytes);
        sent[team->size + rank] = parcel_of(items, shares[rank], item_bytes);
    }
    return sent && team->exchange(team, sent, sent + team->size, err);
}

static struct share *list_shares(struct scope *scope, struct sharing sharing, struct error *err) {
    struct share *shares = SCOPE_NEW(scope, struct share, sharing.team->size, err);
    for (int rank = 0; shares && rank < sharing.team->size; rank++)
        shares[rank] = share_of(sharing, rank);
    return shares;
}

static struct share *collect_shares(struct scope *scope, const struct team *team, struct share own,
                                    struct error *err) {
    struct share *shares = SCOPE_NEW(scope, struct share, team->size, err);
    return shares && team_collect(team, &own, shares, sizeof own, err) ? shares : NULL;
}

static bool gather_device(const struct team *team, const struct share *shares, struct stream *stream,
                          char *items, size_t item_bytes, struct error *err) {
    SCOPED struct scope scope = {0};
    struct share own = shares[team->rank], last = shares[team->size - 1];
    size_t start = own.first * item_bytes, end = start + own.count * item_bytes;
    size_t total = (last.first + last.count) * item_bytes;
    struct staging pinned = {items, items}; /* which is kept between passes, so it costs no page faults */
    if (!stream->backend->shares_host_memory && !device_staging(stream, &scope, total, &pinned, err))
        return false;
    char *host = pinned.host;
    device_copy(stream, host + start, items + start, end - start);
    if (!device_wait(stream, err) || !gather(team, shares, host, item_bytes, err))
        return false;
    device_copy(stream, items, host, start);
    device_copy(stream, items + end, host + end, total - end);
    return device_wait(stream, err);
}

bool team_gather(struct sharing sharing, void *items, size_t item_bytes, struct error *err) {
    if (team_size(sharing.team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    const struct share *shares = list_shares(&scope, sharing, err);
    return shares && gather(sharing.team, shares, items, item_bytes, err);
}

bool team_gather_device(struct sharing sharing, struct stream *stream, void *items, size_t item_bytes,
                        struct error *err) {
    if (team_size(sharing.team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    const struct share *shares = list_shares(&scope, sharing, err);
    return shares && gather_device(sharing.team, shares, stream, items, item_bytes, err);
}

bool team_gather_parts(const struct team *team, struct share own, void *items, size_t item_bytes,
                       struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    const struct share *shares = collect_shares(&scope, team, own, err);
    return shares && gather(team, shares, items, item_bytes, err);
}

bool team_gather_device_parts(const struct team *team, struct share own, struct stream *stream, void *items,
                              size_t item_bytes, struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    const struct share *shares = collect_shares(&scope, team, own, err);
    return shares && gather_device(team, shares, stream, items, item_bytes, err);
}

static struct team unweighted(const struct team *team) {
    struct team even = *team;
    even.weights = NULL;
    return even;
}

bool team_collect(const struct team *team, const void *own, void *all, size_t bytes, struct error *err) {
    memcpy((char *)all + team_rank(team) * bytes, own, bytes);
    if (team_size(team) == 1)
        return true;
    struct team even = unweighted(team);
    return team_gather((struct sharing){&even, team->size, 1}, all, bytes, err);
}

bool team_scatter(struct sharing sharing, const void *items, size_t item_bytes, void *versions,
                  struct error *err) {
    SCOPED struct scope scope = {0};
    int size = team_size(sharing.team), own = team_rank(sharing.team);
    struct parcel *sent = SCOPE_NEW(&scope, struct parcel, 2 * (size_t)size, err);
    if (!sent)
        return false;
    struct parcel *received = sent + size;
    int64_t count = team_share(sharing).count;
    for (int rank = 0; rank < size; rank++) {
        sent[rank] = parcel_of(items, share_of(sharing, rank), item_bytes);
        received[rank] = parcel_of(versions, (struct share){rank * count, count}, item_bytes);
    }
    memcpy(received[own].data, sent[own].data, sent[own].bytes);
    return size == 1 || sharing.team->exchange(sharing.team, sent, received, err);
}

/* Each rank adds up a part, so that it sends about twice the values, however large the team. */
bool team_sum(const struct team *team, double *values, int64_t count, struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    struct team even = unweighted(team);
    struct sharing sharing = {&even, count, 1};
    struct share own = team_share(sharing);
    double *versions = SCOPE_NEW(&scope, double, team->size *own.count, err), *sums = values + own.first;
    if (!versions || !team_scatter(sharing, values, sizeof *values, versions, err))
        return false;
    memset(sums, 0, sizeof *sums * own.count);
    for (int rank = 0; rank < team->size; rank++)
        for (int64_t i = 0; i < own.count; i++)
            sums[i] += versions[rank * own.count + i];
    return team_gather(sharing, values, sizeof *values, err);
}

bool team_broadcast(const struct team *team, void *memory, size_t bytes, struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    struct share *shares = SCOPE_NEW(&scope, struct share, team->size, err);
    if (shares)
        shares[0].count = 1;
    return shares && gather(team, shares, memory, bytes, err);
}

bool team_meet(const struct team *team, struct error *err) {
    char nothing = 0;
    return team_broadcast(team, &nothing, 0, err);
}
