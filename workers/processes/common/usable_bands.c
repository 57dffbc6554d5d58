#include "workers/processes/common/usable_bands.h"

#include "base/json.h"
#include "workers/methods/cnn_samples.h"

bool usable_bands_find(struct task *task, struct labelled_scenes *scenes, bool guided,
                       struct band_survey *survey, struct error *err) {
    struct task surveying = task_step(task, 0, 2), checking = task_step(task, 1, 2);
    int bands = (int)json_integer_value(json_object_get(scenes->signature, "bands"));
    int64_t unlabelled = 0;
    if (bands > SPECTRA_MAX_BANDS)
        return FAIL(err, ERROR_TOO_LARGE, "image", "The image has %d bands, over the limit of %d.", bands,
                    SPECTRA_MAX_BANDS);
    if (!band_survey(&surveying, &scenes->cubes, scenes->flagged, guided, survey, err) ||
        !cnn_samples_unlabel_nodata(&checking, &scenes->cubes, survey, &scenes->truth, &unlabelled, err))
        return false;
    json_put(job_report(scenes->job), "dropped_bands", json_array());
    for (int band = 0, used = 0; band < bands; band++)
        if (used < survey->bands && survey->sources[used] == band)
            used++;
        else
            json_push(job_report(scenes->job), "dropped_bands", json_integer(band + 1));
    if (survey->bands < bands)
        job_warn(scenes->job,
                 "%d of %d bands are flagged bad or mostly no-data, and are left out: see `dropped_bands`.",
                 bands - survey->bands, bands);
    if (unlabelled)
        job_warn(scenes->job, "%lld labelled pixels are no-data in the image, and neither train nor test.",
                 (long long)unlabelled);
    return true;
}
