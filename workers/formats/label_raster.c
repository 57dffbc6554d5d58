/* Labels from a raster. One on another grid gives each of the image's pixels the class at its centre. */
#include "workers/formats/label_readers.h"

#include <inttypes.h>
#include <math.h>

enum {
    STRIP_BYTES = 4 << 20,
    BATCH_PIXELS = 1 << 21, /* of the image, whose places in the labels are held at once */
    SHARE_PIXELS = 1 << 17, /* worth setting up a projection for */
};
/* In pixels. A centre on the edge between two labels takes the later, whatever the rounding. */
static const double EDGE_BIAS = 1e-6;

struct source {
    struct label_reader *reader;
    struct raster *raster;
    int64_t step; /* rows of a strip */
    void *samples;
    int64_t first_row; /* of the strip in `samples` */
    bool has_nodata;
};

static bool load(struct source *source, int64_t row, int64_t rows, struct error *err) {
    const struct raster *image = source->reader->image;
    source->first_row = row;
    return labels_check_classes(source->reader, err) &&
           (!image->progress || image->progress(image->watcher, 0, "reading the labels", err)) &&
           raster_read(source->raster, row, rows, source->samples, err);
}

/* Gives the image's `pixel` the class at `index` in the strip. */
static inline bool take(struct source *source, int64_t index, int64_t pixel, struct error *err) {
    const struct raster *raster = source->raster;
    struct band_coding coding = raster->coding[0];
    double sample = sample_at(source->samples, raster->type, index),
           value = sample * coding.scale + coding.offset;
    if (!sample_is_valid(sample, coding.nodata)) {
        source->has_nodata = true;
        return true;
    }
    if (!(value >= 0 && value <= LABEL_MAX) || value != (uint16_t)value)
        return FAIL(err, ERROR_INPUT, raster->file.field,
                    "%s holds %.9g at row %" PRId64 ", column %" PRId64
                    ". Classes are whole numbers from 1 to %d; "
                    "mark unlabelled pixels with 0 or no-data.",
                    raster->file.address, value, source->first_row + index / raster->width,
                    index % raster->width, LABEL_MAX);
    if (value > 0) /* pages with no label stay untouched, and so cost no memory */
        source->reader->labels->numbers[pixel] = (uint16_t)value;
    labels_count(source->reader, (uint16_t)value);
    return true;
}

static bool read_as_it_is(struct source *source, struct error *err) {
    int64_t width = source->raster->width, height = source->raster->height;
    for (int64_t row = 0; row < height; row += source->step) {
        int64_t rows = LESSER(source->step, height - row);
        if (!load(source, row, rows, err))
            return false;
        for (int64_t i = 0; i < rows * width; i++)
            if (!take(source, i, row * width + i, err))
                return false;
    }
    return true;
}

/* Finds the column and row of the labels under each of `count` pixels of the image, or NaN. */
static void locate(const struct source *source, int64_t first, int count, double *x, double *y) {
    const struct raster *image = source->reader->image, *labels = source->raster;
#pragma omp parallel for if (count > SHARE_PIXELS)
    for (int begin = 0; begin < count; begin += SHARE_PIXELS) {
        int end = LESSER(begin + SHARE_PIXELS, count);
        for (int i = begin; i < end; i++) {
            int64_t row = (first + i) / image->width;
            x[i] = (double)(first + i - row * image->width) + 0.5;
            y[i] = (double)row + 0.5;
        }
        georeference_convert(&image->georeference, &labels->georeference, end - begin, x + begin, y + begin);
        for (int i = begin; i < end; i++) {
            x[i] = floor(x[i] + EDGE_BIAS);
            y[i] = floor(y[i] + EDGE_BIAS);
            if (!(x[i] >= 0 && x[i] < (double)labels->width && y[i] >= 0 && y[i] < (double)labels->height))
                y[i] = NAN;
        }
    }
}

/* Reads only the strips that some pixel falls in. Counts the pixels that the labels cover. */
static bool look_up(struct source *source, int64_t first, int count, const double *x, const double *y,
                    int64_t *covered, struct error *err) {
    const struct raster *raster = source->raster;
    for (double next = 0; isfinite(next);) {
        int64_t row = (int64_t)next / source->step * source->step,
                end = LESSER(row + source->step, raster->height);
        bool loaded = false;
        next = INFINITY;
        for (int i = 0; i < count; i++) {
            if (y[i] >= (double)end)
                next = LESSER(next, y[i]);
            if (!(y[i] >= (double)row && y[i] < (double)end))
                continue;
            if ((!loaded && !(loaded = load(source, row, end - row, err))) ||
                !take(source, ((int64_t)y[i] - row) * raster->width + (int64_t)x[i], first + i, err))
                return false;
            ++*covered;
        }
    }
    return true;
}

static bool read_aligned(struct source *source, struct error *err) {
    struct label_reader *reader = source->reader;
    const struct raster *image = reader->image, *raster = source->raster;
    int64_t pixels = image->width * image->height, batch = LESSER(pixels, BATCH_PIXELS), covered = 0;
    double *x = SCOPE_NEW(reader->scope, double, 2 * (size_t)batch, err), *y = x ? x + batch : NULL;
    if (!x)
        return false;
    for (int64_t first = 0; first < pixels; first += batch) {
        int count = (int)LESSER(batch, pixels - first);
        locate(source, first, count, x, y);
        if (!look_up(source, first, count, x, y, &covered, err))
            return false;
    }
    if (!covered)
        return FAIL(
            err, ERROR_INPUT, raster->file.field,
            "%s (%s) lies outside the image %s (%s). Check the georeferencing of both.", raster->file.address,
            labels_extent_text(labels_raster_extent(raster), &raster->georeference).text, image->file.address,
            labels_extent_text(labels_raster_extent(image), &image->georeference).text);
    labels_warn(
        reader,
        "%s lies on another grid than the image, and was aligned to it by nearest neighbour. It covers "
        "%.3g%% of the image.",
        raster->file.address, 100 * (double)covered / (double)pixels);
    return true;
}

static bool is_placed(const struct raster *raster) {
    return raster->georeference.has_transform && raster->georeference.crs;
}

static bool refuse_grid(const struct raster *labels, const struct raster *image, struct error *err) {
    const struct file *file = &labels->file;
    const char *unplaced = (is_placed(labels) ? image : labels)->file.address;
    if (labels->width != image->width || labels->height != image->height)
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s is %" PRId64 " x %" PRId64 " pixels (width x height), but the image %s is %" PRId64
                    " x %" PRId64 ". Give labels of the image's size, or georeference both.",
                    file->address, labels->width, labels->height, image->file.address, image->width,
                    image->height);
    return FAIL(
        err, ERROR_INPUT, file->field,
        "%s lies on another grid (%s) than the image (%s), and %s has no CRS to align them by. Give it one.",
        file->address, labels_extent_text(labels_raster_extent(labels), &labels->georeference).text,
        labels_extent_text(labels_raster_extent(image), &image->georeference).text, unplaced);
}

bool labels_read_raster(struct label_reader *reader, struct error *err) {
    const struct raster *image = reader->image;
    struct raster *raster = raster_open_plane(reader->scope, reader->file, image, err);
    if (!raster && name_has_extension(file_name(reader->file),
                                      (const char *[]){".kml", ".kmz", ".gml", ".fgb", ".dbf", NULL}))
        return FAIL(err, ERROR_FILE, reader->file->field,
                    "%s cannot be read as labels. Give polygons or points as GeoJSON, a GeoPackage or a "
                    "shapefile's .shp.",
                    reader->file->address);
    if (!raster)
        return false;
    bool same_grid =
        raster->width == image->width && raster->height == image->height &&
        georeference_agrees(&raster->georeference, &image->georeference, image->width, image->height);
    if (!same_grid && !(is_placed(raster) && is_placed(image)))
        return refuse_grid(raster, image, err);
    if (!raster_check_way_up(raster, image, err))
        return false;
    if (raster->bands != 1)
        return FAIL(err, ERROR_INPUT, raster->file.field,
                    "%s has %d bands. Labels are one band of class numbers.", raster->file.address,
                    raster->bands);
    if (raster->warning)
        labels_warn(reader, "%s", raster->warning);
    int64_t row_bytes = raster->width * sample_size(raster->type);
    int64_t step = LESSER(ROUND_UP(DIVIDE_UP(STRIP_BYTES, row_bytes), raster->block_rows), raster->height);
    struct source source = {reader, raster, step,
                            scope_alloc(reader->scope, (size_t)step, (size_t)row_bytes, err),
                            .has_nodata = !isnan(raster->coding[0].nodata)};
    if (!source.samples || !(same_grid ? read_as_it_is : read_aligned)(&source, err))
        return false;
    reader->names = raster->class_names;
    reader->name_count = raster->class_name_count;
    reader->labels->zero_may_be_class = reader->occurs[0] && source.has_nodata;
    return true;
}
