#include "workers/processes/common/absent_bands.h"

#include "base/fill.h"
#include "base/json.h"

#include <stdio.h>
#include <string.h>

enum { DROPPED_ONE_IN = 10 }; /* a model does without at most this share of its bands */

static bool band_has_data(const struct strip *strip, int band, double nodata) {
    struct strides strides = strip_strides(strip);
    for (int64_t y = 0; y < strip->rows; y++)
        for (int64_t x = 0; x < strip->width; x++) {
            double sample =
                sample_at(strip->data, strip->type, band * strides.band + y * strides.y + x * strides.x);
            if (!sample_may_be_fill(sample, nodata, 1))
                return true;
        }
    return false;
}

/* Clears the bands of `sought` as data shows in them, reading ever taller strips until none is left. */
static bool seek_data(struct task *task, const struct cube *cube, bool *sought, int left, struct error *err) {
    int tallest = cube_strip_rows(cube, 0);
    for (int row = 0, rows = 1; left && row < cube->height; row += rows, rows = LESSER(4 * rows, tallest)) {
        SCOPED struct scope local = {0};
        struct strip strip = cube_strip(cube, LESSER(rows, cube->height - row), NULL);
        if (!(strip.data = scope_alloc(&local, (size_t)strip_bytes(&strip), 1, err)) ||
            !task_progress(task, 0, "looking for empty bands", err) ||
            !cube->read(cube->context, row, (int)strip.rows, strip.data, err))
            return false;
#pragma omp parallel for schedule(dynamic) reduction(- : left) if (rows > 4)
        for (int band = 0; band < cube->bands; band++)
            if (sought[band] && band_has_data(&strip, band, cube->coding[band].nodata)) {
                sought[band] = false;
                left--;
            }
    }
    return true;
}

/* Each rank looks in its own rows, and a band stays sought only if none found data in it. */
static bool seek_as_team(struct job *job, const struct cube *cube, bool *sought, int left,
                         struct error *err) {
    SCOPED struct scope local = {0};
    struct share own = team_share((struct sharing){job_team(job), cube->height, 1});
    struct cube_part part;
    double *finds = SCOPE_NEW(&local, double, cube->bands, err);
    if (!finds || !seek_data(job_task(job), cube_part_open(&part, cube, (int)own.first, (int)own.count),
                             sought, left, err))
        return false;
    for (int band = 0; band < cube->bands; band++)
        finds[band] = !sought[band];
    if (!team_sum(job_team(job), finds, cube->bands, err))
        return false;
    for (int band = 0; band < cube->bands; band++)
        sought[band] = finds[band] == 0;
    return true;
}

bool *absent_bands_find(struct job *job, struct scope *scope, const struct raster *raster,
                        const struct cube *cube, const int32_t *sources, int count, struct error *err) {
    bool *absent = SCOPE_NEW(scope, bool, raster->bands, err);
    if (!absent)
        return NULL;
    int sought = 0, empty = 0;
    for (int i = 0; i < (sources ? count : raster->bands); i++) {
        int band = sources ? sources[i] : i;
        /* An unsigned sample is fill only by the file's word. */
        bool may_be_empty = !isnan(raster->coding[band].nodata) || sample_type_name(raster->type)[0] != 'u';
        sought += !raster->info[band].bad;
        absent[band] = !raster->info[band].bad && may_be_empty;
        empty += absent[band];
    }
    if (!seek_as_team(job, cube, absent, empty, err))
        return NULL;
    empty = 0;
    for (int band = 0; band < raster->bands; band++)
        empty += absent[band];
    for (int band = 0; band < raster->bands; band++)
        absent[band] = raster->info[band].bad || (absent[band] && empty < sought);
    return absent;
}

json_t *absent_bands_list(const bool *absent, int bands) {
    json_t *list = json_array();
    for (int band = 0; band < bands; band++)
        if (absent[band])
            (void)json_array_append_new(list, json_integer(band + 1));
    return list;
}

/* A cube whose absent bands read as 0, which their coding turns into the training mean. */
struct patched {
    struct cube cube;
    const struct cube *source;
    int *bands, count;
};

static bool read_patched(void *context, int first_row, int rows, void *data, struct error *err) {
    const struct patched *self = context;
    if (!self->source->read(self->source->context, first_row, rows, data, err))
        return false;
    struct strip strip = cube_strip(&self->cube, rows, data);
    struct strides strides = strip_strides(&strip);
    int64_t size = sample_size(strip.type), run = strides.x == 1 ? strip.width : 1;
#pragma omp parallel for if (rows > 4)
    for (int y = 0; y < rows; y++)
        for (int64_t x = 0; x < strip.width; x += run)
            for (int i = 0; i < self->count; i++)
                memset((char *)data + (self->bands[i] * strides.band + y * strides.y + x * strides.x) * size,
                       0, (size_t)(run * size));
    return true;
}

/* Such as "band 3 is" or "bands 3, 4 and 9 are". */
static void name_bands(const struct patched *patched, char text[200]) {
    enum { MOST_NAMED = 12 };
    int count = patched->count, named = LESSER(count, MOST_NAMED);
    int used = snprintf(text, 200, count > 1 ? "bands" : "band");
    for (int i = 0; i < named; i++)
        used += snprintf(text + used, 200 - (size_t)used, "%s %d",
                         !i               ? ""
                         : i == count - 1 ? " and"
                                          : ",",
                         patched->bands[i] + 1);
    if (count > named)
        used += snprintf(text + used, 200 - (size_t)used, " and %d more", count - named);
    (void)snprintf(text + used, 200 - (size_t)used, count > 1 ? " are" : " is");
}

bool absent_bands_drop(struct job *job, const struct raster *raster, const struct band_survey *survey,
                       bool has_means, const struct cube **cube, struct error *err) {
    struct scope *scope = job_task(job)->scope;
    bool *absent = absent_bands_find(job, scope, raster, *cube, survey->sources, survey->bands, err);
    bool *dropped = SCOPE_NEW(scope, bool, raster->bands, err);
    struct band_coding *coding = SCOPE_NEW(scope, struct band_coding, raster->bands, err);
    struct patched *patched = SCOPE_NEW(scope, struct patched, 1, err);
    if (!absent || !dropped || !coding || !patched)
        return false;
    *patched = (struct patched){**cube, *cube, .bands = SCOPE_NEW(scope, int, survey->bands, err)};
    if (!patched->bands)
        return false;
    memcpy(coding, (*cube)->coding, sizeof *coding * raster->bands);
    memset(dropped, true, raster->bands);
    for (int i = 0; i < survey->bands; i++) {
        int band = survey->sources[i];
        if (!(dropped[band] = absent[band]))
            continue;
        patched->bands[patched->count++] = band;
        coding[band] = (struct band_coding){1, survey->means[i], NAN};
    }
    json_put(job_report(job), "dropped_bands", absent_bands_list(dropped, raster->bands));
    if (!patched->count)
        return true;
    char named[200];
    name_bands(patched, named);
    if (!has_means || patched->count * DROPPED_ONE_IN > survey->bands)
        return FAIL(err, ERROR_INPUT, raster->file.field,
                    "In %s, %s flagged bad or wholly no-data, and the model cannot do without %d of its %d "
                    "bands. Train it on an image that lacks the same bands.",
                    raster->file.address, named, patched->count, survey->bands);
    job_warn(job,
             "In %s, %s flagged bad or wholly no-data, and left out of the model. A model trained on an "
             "image that lacks the same bands would be more exact.",
             raster->file.address, named);
    patched->cube.coding = coding;
    patched->cube.read = read_patched;
    patched->cube.context = patched;
    *cube = &patched->cube;
    return true;
}
