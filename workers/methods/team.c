#include "workers/methods/team.h"

#include <string.h>

static int64_t share_start(struct sharing sharing, int rank) {
    const struct team *team = sharing.team;
    if (rank == 0 || rank == team_size(team))
        return rank ? sharing.items : 0;
    double before = 0, total = 0;
    for (int other = 0; other < team->size; other++) {
        total += team->weights ? team->weights[other] : 1;
        before = other < rank ? total : before;
    }
    int64_t granules = llround(before / total * (double)sharing.items / (double)sharing.granule);
    return LESSER(granules * sharing.granule, sharing.items);
}

struct share team_share(struct sharing sharing) {
    int rank = sharing.team ? sharing.team->rank : 0;
    int64_t first = share_start(sharing, rank);
    return (struct share){first, share_start(sharing, rank + 1) - first};
}

bool team_gather(struct sharing sharing, void *items, size_t item_bytes, struct error *err) {
    if (team_size(sharing.team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    int64_t *offsets = SCOPE_NEW(&scope, int64_t, sharing.team->size + 1, err);
    for (int rank = 0; offsets && rank <= sharing.team->size; rank++)
        offsets[rank] = share_start(sharing, rank) * (int64_t)item_bytes;
    return offsets && sharing.team->exchange(sharing.team, items, offsets, err);
}

bool team_gather_device(struct sharing sharing, struct stream *stream, void *items, size_t item_bytes,
                        struct error *err) {
    if (team_size(sharing.team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    struct share own = team_share(sharing);
    char *host =
        stream->backend->shares_host_memory ? items : scope_alloc(&scope, sharing.items, item_bytes, err);
    if (!host)
        return false;
    device_copy(stream, host + own.first * item_bytes, (char *)items + own.first * item_bytes,
                own.count * item_bytes);
    if (!device_wait(stream, err) || !team_gather(sharing, host, item_bytes, err))
        return false;
    device_copy(stream, items, host, sharing.items * item_bytes);
    return true;
}

bool team_sum(const struct team *team, double *values, int64_t count, struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    double *all = SCOPE_NEW(&scope, double, team->size *count, err);
    int64_t *offsets = SCOPE_NEW(&scope, int64_t, team->size + 1, err);
    if (!all || !offsets)
        return false;
    for (int rank = 0; rank <= team->size; rank++)
        offsets[rank] = rank * count * (int64_t)sizeof *all;
    memcpy(all + team->rank * count, values, sizeof *all * count);
    if (!team->exchange(team, all, offsets, err))
        return false;
    memset(values, 0, sizeof *all * count);
    for (int rank = 0; rank < team->size; rank++)
        for (int64_t i = 0; i < count; i++)
            values[i] += all[rank * count + i];
    return true;
}

bool team_broadcast(const struct team *team, void *memory, size_t bytes, struct error *err) {
    if (team_size(team) == 1)
        return true;
    SCOPED struct scope scope = {0};
    int64_t *offsets = SCOPE_NEW(&scope, int64_t, team->size + 1, err);
    for (int rank = 1; offsets && rank <= team->size; rank++)
        offsets[rank] = (int64_t)bytes;
    return offsets && team->exchange(team, memory, offsets, err);
}
