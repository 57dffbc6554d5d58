#include "workers/processes/common/shared_output.h"

struct geotiff *shared_geotiff_create(struct job *job, struct scope *scope, const char *path,
                                      const struct geotiff_layout *layout, struct error *err) {
    const struct team *team = job_team(job);
    struct geotiff *geotiff = NULL;
    if (team_rank(team) == 0 && !(geotiff = geotiff_create(scope, path, layout, err)))
        return NULL;
    int64_t offset = geotiff ? geotiff_pixels_offset(geotiff) : 0;
    if (!team_broadcast(team, &offset, sizeof offset, err))
        return NULL;
    return geotiff ? geotiff : geotiff_join(scope, path, layout, offset, team->rank, err);
}

bool shared_geotiff_finish(struct job *job, struct geotiff *geotiff, struct error *err) {
    const struct team *team = job_team(job);
    if (team_rank(team) > 0)
        return geotiff_leave(geotiff, team->spans_hosts, err) && team_meet(team, err);
    if (!team_meet(team, err))
        return false;
    for (int rank = 1; rank < team_size(team); rank++)
        if (!geotiff_absorb(geotiff, rank, err))
            return false;
    return geotiff_finish(geotiff, err);
}

bool shared_preview_gather(struct job *job, struct preview *preview, int64_t height, struct error *err) {
    struct share own = team_share((struct sharing){job_team(job), height, 1});
    struct preview_rows rows = preview_rows_of(preview, own.first, own.count);
    for (int channel = 0; channel < rows.channels; channel++)
        if (!team_gather_parts(job_team(job), (struct share){rows.first, rows.count}, rows.values[channel],
                               rows.row_bytes, err))
            return false;
    return true;
}

bool shared_preview_save(struct job *job, struct preview *preview, int64_t height, const char *path,
                         struct error *err) {
    return shared_preview_gather(job, preview, height, err) &&
           (team_rank(job_team(job)) > 0 || preview_save(preview, path, err));
}
