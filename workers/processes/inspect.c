/* inspect: what a raster is, the range and mean of each band, and a preview. */
#include "base/json.h"
#include "workers/formats/preview.h"
#include "workers/methods/lanes.h"
#include "workers/process.h"
#include "workers/processes/inspect_tally.h"

#include <math.h>

enum {
    PIECE_BYTES = 512 << 10, /* stays in a core's cache from its reading to its summing */
    MOST_PIECES = 8,         /* in a lane's item, so that the lanes of a large scene seldom meet */
    STRIP_BYTES = 16 << 20,
    STRIP_MAX_BYTES = 256 << 20,
};

struct arguments {
    struct file image;
};

struct survey {
    struct raster *raster;
    struct tally *tally;
    struct preview *preview; /* or NULL */
    int shown[3], channels;
};

/* An item is `pieces` strips, which a lane reads and sums into `shares` shares of the item's own. */
struct round {
    struct job *job;
    const struct survey *survey;
    int lanes, shares, pieces;
    int64_t first_row, step, row_bytes;
    char *buffers;
};

static bool add_strip(const struct round *round, int lane, int64_t item, int64_t row, struct error *err) {
    const struct survey *survey = round->survey;
    struct strip strip = raster_strip(survey->raster, LESSER(round->step, survey->raster->height - row),
                                      round->buffers + lane * round->step * round->row_bytes);
    double start = clock_seconds();
    if (!raster_read(survey->raster, row, strip.rows, strip.data, err))
        return false;
    double read = clock_seconds();
    int64_t pixels = strip.width * strip.rows;
#pragma omp parallel for schedule(dynamic) if (round->shares > 1 && pixels * strip.bands > PARALLEL_VALUES)
    for (int share = 0; share < round->shares; share++)
        tally_add(survey->tally, (int)item + share, &strip, pixels * share / round->shares,
                  pixels * (share + 1) / round->shares);
    for (int channel = 0; channel < survey->channels; channel++)
        preview_add(survey->preview, channel, &strip, survey->shown[channel], row,
                    survey->raster->coding[survey->shown[channel]].nodata);
    job_time(round->job, PHASE_READ, (read - start) / round->lanes);
    job_time(round->job, PHASE_COMPUTE, (clock_seconds() - read) / round->lanes);
    return true;
}

static bool add_item(void *context, int lane, int64_t item, struct error *err) {
    const struct round *round = context;
    int64_t rows = round->pieces * round->step, first = round->first_row + item * rows;
    for (int64_t row = first; row < LESSER(first + rows, round->survey->raster->height); row += round->step)
        if (!add_strip(round, lane, item, row, err))
            return false;
    return true;
}

static bool survey_start(struct job *job, struct survey *survey, struct error *err) {
    struct scope *scope = job_task(job)->scope;
    const struct raster *raster = survey->raster;
    if (!(survey->tally = tally_create(scope, raster->bands, raster->coding, err)))
        return false;
    if (!job_wants_output(job, "preview"))
        return true;
    survey->channels = preview_choose_bands(raster->info, raster->bands, survey->shown);
    bool classes = raster->bands == 1 && raster->class_name_count > 0;
    survey->preview = preview_create(scope, raster->width, raster->height, survey->channels, classes, err);
    return survey->preview != NULL;
}

/* Where whole rows lie plainly in the file, each thread reads its own. Otherwise all share one strip. */
static bool survey_strips(struct job *job, const struct survey *survey, struct error *err) {
    SCOPED struct scope local = {0};
    const struct raster *raster = survey->raster;
    int64_t row_bytes = raster_bytes(raster) / raster->height, height = raster->height;
    bool by_pieces = raster->is_plain && (raster->interleave != INTERLEAVE_BSQ || raster->bands == 1) &&
                     row_bytes <= STRIP_MAX_BYTES / TALLY_SHARES;
    int strips = by_pieces ? TALLY_SHARES : 1;
    int64_t step = ROUND_UP(DIVIDE_UP(by_pieces ? PIECE_BYTES : STRIP_BYTES, row_bytes), raster->block_rows);
    step = LESSER(LESSER(step, DIVIDE_UP(STRIP_MAX_BYTES, row_bytes)), height);
    strips = (int)LESSER(strips, DIVIDE_UP(height, step));
    int64_t rounds = DIVIDE_UP(height, step * strips * MOST_PIECES);
    int pieces = by_pieces ? (int)DIVIDE_UP(height, step * strips * rounds) : 1;
    int64_t round_rows = step * pieces * strips;
    struct round round = {job,
                          survey,
                          .shares = by_pieces ? 1 : TALLY_SHARES,
                          pieces,
                          .step = step,
                          row_bytes,
                          device_pinned(job_task(job)->stream, &local, strips * step, row_bytes, err)};
    for (; round.buffers && round.first_row < height; round.first_row += round_rows) {
        int64_t end = LESSER(round.first_row + round_rows, height);
        double done = (double)round.first_row / (double)height;
        if (!task_progress(job_task(job), done, "reading", err)) /* which resizes the team */
            return false;
        round.lanes = lanes_count(strips, step * row_bytes);
        struct lanes lanes = {round.lanes,
                              DIVIDE_UP(end - round.first_row, step * pieces),
                              add_item,
                              &round,
                              "reading",
                              done,
                              (double)end / (double)height};
        if (!lanes_run(job_task(job), &lanes, err))
            return false;
    }
    return round.buffers;
}

static void report_figures(json_t *report, const struct survey *survey, int band) {
    struct band_tally all = tally_of_band(survey->tally, band);
    struct band_coding coding = survey->raster->coding[band];
    json_push(report, "min",
              json_figure((coding.scale < 0 ? all.most : all.least) * coding.scale + coding.offset));
    json_push(report, "max",
              json_figure((coding.scale < 0 ? all.least : all.most) * coding.scale + coding.offset));
    json_push(report, "mean",
              json_figure(all.count > 0 ? all.sum / all.count * coding.scale + coding.offset : NAN));
    json_push(report, "valid_pixels", json_integer((json_int_t)all.count));
    json_push(report, "nodata", json_figure(coding.nodata));
    json_push(report, "scale", json_figure(coding.scale));
    json_push(report, "offset", json_figure(coding.offset));
    if (all.count == 0)
        json_push(report, "empty_bands", json_integer(band + 1));
}

static void report_bands(json_t *report, const struct survey *survey) {
    const struct raster *raster = survey->raster;
    bool named = false, measured = false;
    for (int band = 0; band < raster->bands; band++) {
        named |= raster->info[band].name != NULL;
        measured |= !isnan(raster->info[band].wavelength);
    }
    json_put(report, "band_names", json_null());
    json_put(report, "wavelengths", json_null());
    json_put(report, "bad_bands", json_array());
    json_put(report, "empty_bands", json_array());
    for (int band = 0; band < raster->bands; band++) {
        if (named)
            json_push(report, "band_names", json_text(raster->info[band].name));
        if (measured)
            json_push(report, "wavelengths", json_figure(raster->info[band].wavelength));
        if (raster->info[band].bad)
            json_push(report, "bad_bands", json_integer(band + 1));
        report_figures(report, survey, band);
    }
    for (int channel = 0; channel < survey->channels; channel++)
        json_push(report, "preview_bands", json_integer(survey->shown[channel] + 1));
}

static void report_raster(json_t *report, const struct raster *raster) {
    const struct georeference *place = &raster->georeference;
    char crs[200];
    georeference_name(place, crs, sizeof crs);
    json_put(report, "format", json_text(raster->format));
    json_put(report, "width", json_integer(raster->width));
    json_put(report, "height", json_integer(raster->height));
    json_put(report, "bands", json_integer(raster->bands));
    json_put(report, "type", json_text(sample_type_name(raster->stored_type)));
    json_put(report, "crs", json_text(*crs ? crs : NULL));
    json_put(report, "crs_wkt", json_text(place->crs));
    json_put(report, "transform", json_null());
    for (int i = 0; place->has_transform && i < 6; i++)
        json_push(report, "transform", json_figure(place->transform[i]));
    json_put(report, "quantity", json_text(raster->quantity));
    json_put(report, "reduced_by", json_text(raster->reduced_by));
}

static bool run(struct job *job, const void *given, struct error *err) {
    const struct file *image = &((const struct arguments *)given)->image;
    double start = clock_seconds();
    struct survey survey = {.raster = raster_open(job_task(job)->scope, image, err)};
    job_time(job, PHASE_READ, clock_seconds() - start);
    if (!survey.raster)
        return false;
    survey.raster->progress = job_task(job)->progress;
    survey.raster->watcher = job_task(job)->watcher;
    if (!survey_start(job, &survey, err) || !survey_strips(job, &survey, err))
        return false;
    if (survey.raster->warning)
        job_warn(job, "%s", survey.raster->warning);
    report_raster(job_report(job), survey.raster);
    report_bands(job_report(job), &survey);
    if (!survey.preview)
        return true;
    start = clock_seconds();
    const char *path = job_output_path(job, "preview", MEDIA_PNG, err);
    bool saved = path && preview_save(survey.preview, path, err);
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    return saved;
}

static const struct input inputs[] = {
    {"image", "The raster to describe: GeoTIFF, ENVI, JPEG 2000, netCDF, HDF5, ERDAS, .mat, .npy or a stack.",
     INPUT_FILE, offsetof(struct arguments, image), .required = true},
};

static const struct output outputs[] = {
    {"preview", "The raster as a small picture, in true colour where its wavelengths allow.",
     .media = MEDIA_PNG},
};

const struct process inspect_process = {
    .id = "inspect",
    .title = "Describe a raster",
    .help = "Reports a raster's size, type, place and wavelengths, with the least, greatest and mean value "
            "of each "
            "band, and draws its preview.",
    .prefers_cpu = true,
    PROCESS_PARTS(inputs, outputs, struct arguments, run),
};
