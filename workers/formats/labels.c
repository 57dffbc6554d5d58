/* Reads label rasters, and colours their classes. */
#include "workers/formats/labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { STRIP_BYTES = 4 << 20 };

void legend_colour(int number, uint8_t rgb[3]) {
    /* Far apart in hue and lightness, the plainest first. */
    static const uint32_t first[] = {0xe0262c, 0x2fa83a, 0x2a56d6, 0xffdc1e, 0xff8a14, 0x8a26b5,
                                     0x35e0e8, 0xf23fd8, 0xb0f03c, 0xffb8cc, 0x12807e, 0x8f5a1e,
                                     0xc4aaff, 0x7a0f22, 0xa8ffd0, 0x7f9408, 0x141a70, 0xfff3c2,
                                     0x969696, 0x0c4716, 0x6fb1f2, 0xd9a877, 0xb8517a, 0x40384a};
    int index = (number - 1) % LEGEND_COLOURS;
    for (int channel = 0; channel < 3; channel++) {
        /* After the list, steps that share no factor with 208 scatter the rest through the colour cube. */
        static const int steps[3] = {79, 131, 37};
        if (number < 1)
            rgb[channel] = 0;
        else if (index < COUNT_OF(first))
            rgb[channel] = (uint8_t)(first[index] >> (16 - 8 * channel));
        else
            rgb[channel] = (uint8_t)(32 + (index * steps[channel] + index / 13 * 29 * channel) % 208);
    }
}

static void describe_grid(const struct raster *raster, char *text, size_t capacity) {
    const double *t = raster->georeference.transform;
    char crs[80];
    georeference_name(&raster->georeference, crs, sizeof crs);
    (void)snprintf(text, capacity, "corner %.10g, %.10g, pixel %.8g x %.8g%s%s%s", t[0], t[3], t[1], t[5],
                   t[2] != 0 || t[4] != 0 ? ", rotated" : "", *crs ? ", in " : "", crs);
}

static bool check_fit(const struct raster *labels, const struct raster *image, struct error *err) {
    const struct file *file = &labels->file;
    if (labels->width != image->width || labels->height != image->height)
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s is %" PRId64 " x %" PRId64 " pixels (width x height), but the image %s is %" PRId64
                    " x %" PRId64 ". Give labels of the image's size.",
                    file->address, labels->width, labels->height, image->file.address, image->width,
                    image->height);
    if (labels->bands != 1)
        return FAIL(err, ERROR_INPUT, file->field, "%s has %d bands. Labels are one band of class numbers.",
                    file->address, labels->bands);
    if (georeference_agrees(&labels->georeference, &image->georeference, image->width, image->height))
        return true;
    char own[200], wanted[200];
    describe_grid(labels, own, sizeof own);
    describe_grid(image, wanted, sizeof wanted);
    return FAIL(err, ERROR_INPUT, file->field,
                "%s lies on another grid (%s) than the image %s (%s). Resample it to the image's grid.",
                file->address, own, image->file.address, wanted);
}

static bool convert(const struct raster *raster, const void *samples, int64_t first, int64_t count,
                    uint16_t *numbers, bool *occurs, bool *has_nodata, struct error *err) {
    struct band_coding coding = raster->coding[0];
    for (int64_t i = 0; i < count; i++) {
        double sample = sample_at(samples, raster->type, i), value = sample * coding.scale + coding.offset;
        if (!sample_is_valid(sample, coding.nodata)) {
            *has_nodata = true;
            continue;
        }
        if (!(value >= 0 && value <= LABEL_MAX) || value != (uint16_t)value)
            return FAIL(err, ERROR_INPUT, raster->file.field,
                        "%s holds %.9g at row %" PRId64 ", column %" PRId64
                        ". Classes are whole numbers from 1 to %d; "
                        "mark unlabelled pixels with 0 or no-data.",
                        raster->file.address, value, (first + i) / raster->width, (first + i) % raster->width,
                        LABEL_MAX);
        numbers[first + i] = (uint16_t)value;
        occurs[(uint16_t)value] = true;
    }
    return true;
}

static bool make_legend(struct scope *scope, const struct raster *raster, const bool *occurs,
                        struct legend *legend, struct error *err) {
    size_t count = 0;
    for (int number = 1; number <= LABEL_MAX; number++)
        count += occurs[number];
    uint16_t *numbers = SCOPE_NEW(scope, uint16_t, count, err);
    const char **names = SCOPE_NEW(scope, const char *, count, err);
    if (!numbers || !names)
        return false;
    *legend = (struct legend){.numbers = numbers};
    for (int number = 1; number <= LABEL_MAX; number++) {
        if (!occurs[number])
            continue;
        if (number < raster->class_name_count && raster->class_names[number]) {
            if (!(names[legend->count] = scope_printf(scope, err, "%s", raster->class_names[number])))
                return false;
            legend->names = names;
        }
        numbers[legend->count++] = (uint16_t)number;
    }
    return true;
}

bool labels_read(struct scope *scope, const struct file *file, const struct raster *image,
                 struct labels *labels, struct error *err) {
    SCOPED struct scope local = {0};
    struct raster *raster = raster_open_plane(&local, file, image, err);
    if (!raster || !check_fit(raster, image, err))
        return false;
    int64_t width = raster->width, size = sample_size(raster->type);
    int64_t step = LESSER(ROUND_UP(DIVIDE_UP(STRIP_BYTES, width * size), raster->block_rows), raster->height);
    void *samples = scope_alloc(&local, (size_t)(step * width), (size_t)size, err);
    bool *occurs = SCOPE_NEW(&local, bool, LABEL_MAX + 1, err);
    labels->numbers = SCOPE_NEW(scope, uint16_t, (size_t)(width * raster->height), err);
    if (!samples || !occurs || !labels->numbers)
        return false;
    bool has_nodata = !isnan(raster->coding[0].nodata);
    for (int64_t row = 0; row < raster->height; row += step) {
        int64_t rows = LESSER(step, raster->height - row);
        if (!raster_read(raster, row, rows, samples, err) ||
            !convert(raster, samples, row * width, rows * width, labels->numbers, occurs, &has_nodata, err))
            return false;
    }
    labels->zero_may_be_class = occurs[0] && has_nodata;
    return make_legend(scope, raster, occurs, &labels->legend, err);
}
