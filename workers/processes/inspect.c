/* inspect: what a raster is, the range and mean of each band, and a preview. */
#include "base/json.h"
#include "kernels/cpu/cpu.h"
#include "workers/formats/preview.h"
#include "workers/process.h"

#include <math.h>

enum {
    STRIP_BYTES = 16 << 20,
    STRIP_MAX_BYTES = 256 << 20,
    /* A strip's pixels are summed in this many shares, whatever the number of threads, so that the rounding
     * is always the same. */
    SHARES = 32,
    BLOCK_LANES = 32,
    BLOCK_ROWS = 64,
    FAR = 1 << 20, /* from any 16-bit integer */
};

struct arguments {
    struct file image;
};

/* Of the stored samples that are valid. Lane i belongs to band i % bands. */
struct totals {
    double *least, *most, *sum, *count;
};

struct survey {
    struct raster *raster;
    double *nodata; /* per lane */
    struct totals shares[SHARES];
    struct preview *preview; /* or NULL */
    int shown[3], channels;
};

/* Several short spectra side by side fill the vector registers. */
EVERYWHERE int lanes_for(int bands) {
    return bands < BLOCK_LANES ? BLOCK_LANES * bands : bands;
}

EVERYWHERE void add_to_lane(struct totals totals, int lane, double least, double most, double sum,
                            double count) {
    totals.least[lane] = LESSER(totals.least[lane], least);
    totals.most[lane] = GREATER(totals.most[lane], most);
    totals.sum[lane] += sum;
    totals.count[lane] += count;
}

/* BLOCK_ROWS rows of lanes, of integers of up to 16 bits. A block's totals stay in registers, and the last
 * block overlaps the one before it. No-data is moved out of range, since GCC would make a choice into a
 * branch. */
EVERYWHERE void add_small(const void *data, enum sample_type type, int64_t at, int lanes,
                          const double *nodata, struct totals totals) {
    for (int done = 0; done < lanes; done += BLOCK_LANES) {
        int first = LESSER(done, lanes - BLOCK_LANES);
        int least[BLOCK_LANES], most[BLOCK_LANES], sum[BLOCK_LANES] = {0}, blanks[BLOCK_LANES] = {0},
                                                   blank[BLOCK_LANES];
        for (int k = 0; k < BLOCK_LANES; k++) {
            double own = nodata[first + k];
            least[k] = FAR, most[k] = -FAR;
            blank[k] = fabs(own) < FAR && own == rint(own) ? (int)own : FAR;
        }
        for (int64_t row = 0; row < BLOCK_ROWS; row++) {
            __builtin_prefetch((const char *)data +
                               (at + (row + BLOCK_ROWS) * lanes + first) * sample_size(type));
#pragma omp simd
            for (int k = 0; k < BLOCK_LANES; k++) {
                int sample = (int)sample_at(data, type, at + row * lanes + first + k),
                    is_blank = sample == blank[k];
                least[k] = LESSER(least[k], sample + FAR * is_blank);
                most[k] = GREATER(most[k], sample - FAR * is_blank);
                sum[k] += sample;
                blanks[k] += is_blank;
            }
        }
        for (int k = done - first; k < BLOCK_LANES; k++)
            if (blanks[k] < BLOCK_ROWS)
                add_to_lane(totals, first + k, least[k], most[k], sum[k] - blanks[k] * blank[k],
                            BLOCK_ROWS - blanks[k]);
    }
}

EVERYWHERE void add_pixels(const void *data, enum sample_type type, int64_t first, int64_t end, int bands,
                           const double *nodata, struct totals totals) {
    int64_t at = first * bands, block = (int64_t)BLOCK_ROWS * lanes_for(bands);
    for (; sample_size(type) <= 2 && at + block <= end * bands; at += block)
        add_small(data, type, at, lanes_for(bands), nodata, totals);
    for (; at < end * bands; at += lanes_for(bands)) {
        int lanes = (int)LESSER(lanes_for(bands), end * bands - at);
#pragma omp simd
        for (int lane = 0; lane < lanes; lane++) {
            double sample = sample_at(data, type, at + lane);
            int valid = sample_is_valid(sample, nodata[lane]);
            add_to_lane(totals, lane, valid ? sample : INFINITY, valid ? sample : -INFINITY,
                        valid ? sample : 0, valid ? 1.0 : 0.0);
        }
    }
}

EVERYWHERE void add_run(const void *data, enum sample_type type, int64_t first, int64_t end, double nodata,
                        struct totals totals, int band) {
    double least = INFINITY, most = -INFINITY, sum = 0, count = 0;
#pragma omp simd reduction(min : least) reduction(max : most) reduction(+ : sum, count)
    for (int64_t i = first; i < end; i++) {
        double sample = sample_at(data, type, i);
        int valid = sample_is_valid(sample, nodata);
        double low = valid ? sample : INFINITY, high = valid ? sample : -INFINITY;
        least = LESSER(least, low);
        most = GREATER(most, high);
        sum += valid ? sample : 0;
        count += valid ? 1.0 : 0.0;
    }
    add_to_lane(totals, band, least, most, sum, count);
}

EVERYWHERE void add_typed(const struct strip *strip, enum sample_type type, int64_t first, int64_t end,
                          const double *nodata, struct totals totals) {
    if (strip->interleave == INTERLEAVE_BIP) {
        add_pixels(strip->data, type, first, end, strip->bands, nodata, totals);
        return;
    }
    /* A band's pixels lie in runs of one row, or of the whole strip. */
    int64_t run = strip_strides(strip).band;
    for (int64_t pixel = first, stop; pixel < end; pixel = stop) {
        stop = LESSER(end, (pixel / run + 1) * run);
        for (int band = 0; band < strip->bands; band++) {
            int64_t shift = (pixel / run * (strip->bands - 1) + band) * run;
            add_run(strip->data, type, shift + pixel, shift + stop, nodata[band], totals, band);
        }
    }
}

CPU_CLONES static void add_share(const struct strip *strip, int64_t first, int64_t end, const double *nodata,
                                 struct totals totals) {
#define X(identifier, c_type, name)  \
    if (strip->type == (identifier)) \
        add_typed(strip, identifier, first, end, nodata, totals);
    SAMPLE_TYPES(X)
#undef X
}

static void add_strip(const struct survey *survey, const struct strip *strip, int64_t first_row) {
    int64_t pixels = strip->width * strip->rows;
#pragma omp parallel for schedule(dynamic) if (pixels * strip->bands > PARALLEL_VALUES)
    for (int share = 0; share < SHARES; share++)
        add_share(strip, pixels * share / SHARES, pixels * (share + 1) / SHARES, survey->nodata,
                  survey->shares[share]);
    for (int channel = 0; channel < survey->channels; channel++)
        preview_add(survey->preview, channel, strip, survey->shown[channel], first_row,
                    survey->nodata[survey->shown[channel]]);
}

static bool survey_start(struct job *job, struct survey *survey, struct error *err) {
    struct scope *scope = job_task(job)->scope;
    const struct raster *raster = survey->raster;
    int lanes = lanes_for(raster->bands);
    size_t padded = ROUND_UP((size_t)lanes, 16); /* keeps threads off each other's cache lines */
    double *next = survey->nodata = SCOPE_NEW(scope, double, (1 + 4 * SHARES) * padded, err);
    if (!next)
        return false;
    for (int share = 0; share < SHARES; share++, next += 4 * padded) {
        survey->shares[share] =
            (struct totals){next + padded, next + 2 * padded, next + 3 * padded, next + 4 * padded};
        for (int lane = 0; lane < lanes; lane++) {
            survey->nodata[lane] = raster->coding[lane % raster->bands].nodata;
            survey->shares[share].least[lane] = INFINITY;
            survey->shares[share].most[lane] = -INFINITY;
        }
    }
    if (!job_wants_output(job, "preview"))
        return true;
    survey->channels = preview_choose_bands(raster->info, raster->bands, survey->shown);
    bool classes = raster->bands == 1 && raster->class_name_count > 0;
    survey->preview = preview_create(scope, raster->width, raster->height, survey->channels, classes, err);
    return survey->preview != NULL;
}

static bool survey_strips(struct job *job, const struct survey *survey, struct error *err) {
    SCOPED struct scope local = {0};
    struct raster *raster = survey->raster;
    int64_t row_bytes = raster->width * raster->bands * sample_size(raster->type);
    int64_t step = ROUND_UP(DIVIDE_UP(STRIP_BYTES, row_bytes), raster->block_rows);
    step = LESSER(LESSER(step, DIVIDE_UP(STRIP_MAX_BYTES, row_bytes)), raster->height);
    void *data = device_pinned(job_task(job)->stream, &local, (size_t)step, (size_t)row_bytes, err);
    if (!data)
        return false;
    for (int64_t row = 0; row < raster->height; row += step) {
        struct strip strip = raster_strip(raster, LESSER(step, raster->height - row), data);
        double start = clock_seconds();
        if (!task_progress(job_task(job), (double)row / (double)raster->height, "reading", err) ||
            !raster_read(raster, row, strip.rows, data, err))
            return false;
        double read = clock_seconds();
        add_strip(survey, &strip, row);
        job_time(job, PHASE_READ, read - start);
        job_time(job, PHASE_COMPUTE, clock_seconds() - read);
    }
    return true;
}

static void report_figures(json_t *report, const struct survey *survey, int band) {
    double least = INFINITY, most = -INFINITY, sum = 0, count = 0;
    int bands = survey->raster->bands;
    for (const struct totals *share = survey->shares; share < survey->shares + SHARES; share++)
        for (int lane = band; lane < lanes_for(bands); lane += bands) {
            least = fmin(least, share->least[lane]);
            most = fmax(most, share->most[lane]);
            sum += share->sum[lane];
            count += share->count[lane];
        }
    struct band_coding coding = survey->raster->coding[band];
    json_push(report, "min", json_figure((coding.scale < 0 ? most : least) * coding.scale + coding.offset));
    json_push(report, "max", json_figure((coding.scale < 0 ? least : most) * coding.scale + coding.offset));
    json_push(report, "mean", json_figure(count > 0 ? sum / count * coding.scale + coding.offset : NAN));
    json_push(report, "valid_pixels", json_integer((json_int_t)count));
    json_push(report, "nodata", json_figure(coding.nodata));
    json_push(report, "scale", json_figure(coding.scale));
    json_push(report, "offset", json_figure(coding.offset));
    if (count == 0)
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
