/* Previews: every n-th pixel of every n-th row, stretched and written as a PNG. */
#include "workers/formats/preview.h"

#include "workers/formats/labels.h"
#include "workers/formats/png.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    LARGEST_SIDE = 1024,
    STRETCH_SAMPLES = 4096,
    CHEQUERS = 8, /* along the longer side */
};
#define STRETCH_TAIL 0.02
#define COLOUR_TOLERANCE 50.0 /* nanometres */

struct preview {
    int64_t step;
    int width, height, channels;
    bool classes;
    float *values; /* [channel][height][width]; NaN for no-data */
};

static int nearest_band(const struct band_info *info, int bands, double wavelength) {
    int nearest = -1;
    double least = COLOUR_TOLERANCE;
    for (int band = 0; band < bands; band++)
        if (!info[band].bad && fabs(info[band].wavelength - wavelength) < least) {
            least = fabs(info[band].wavelength - wavelength);
            nearest = band;
        }
    return nearest;
}

/* The good band that has `skipped` good ones before it, or else the first band. */
static int good_band(const struct band_info *info, int bands, int skipped) {
    for (int band = 0; band < bands; band++)
        if (!info[band].bad && skipped-- == 0)
            return band;
    return 0;
}

int preview_choose_bands(const struct band_info *info, int bands, int chosen[3]) {
    static const double colours[3] = {650, 555, 470};
    for (int i = 0; i < 3; i++)
        chosen[i] = nearest_band(info, bands, colours[i]);
    if (chosen[2] >= 0 && chosen[1] >= 0 && chosen[0] >= 0 && chosen[0] != chosen[1] &&
        chosen[1] != chosen[2])
        return 3;
    int good = 0;
    for (int band = 0; band < bands; band++)
        good += !info[band].bad;
    /* Three or four bands are most often a picture, red first. A cube gets its longer waves as red. */
    for (int i = 0; i < 3; i++)
        chosen[i] = good_band(info, bands, good <= 4 ? i : good * (5 - 2 * i) / 6);
    return good >= 3 ? 3 : 1;
}

struct preview *preview_create(struct scope *scope, int64_t width, int64_t height, int channels, bool classes,
                               struct error *err) {
    struct preview *preview = SCOPE_NEW(scope, struct preview, 1, err);
    if (!preview)
        return NULL;
    int64_t step = DIVIDE_UP(GREATER(width, height), LARGEST_SIDE);
    *preview = (struct preview){
        step, (int)DIVIDE_UP(width, step), (int)DIVIDE_UP(height, step), channels, classes, NULL};
    preview->values =
        SCOPE_NEW(scope, float, (size_t)channels *(size_t)preview->width *(size_t)preview->height, err);
    return preview->values ? preview : NULL;
}

static float *channel_row(const struct preview *preview, int channel, int64_t row) {
    return preview->values + ((int64_t)channel * preview->height + row) * preview->width;
}

static void thin_row(const struct preview *preview, const struct strip *strip, int64_t start, double nodata,
                     float *values) {
    int64_t step = preview->step * strip_strides(strip).x;
#define X(identifier, c_type, name)                                                                  \
    for (int x = 0, end = strip->type == (identifier) ? preview->width : 0; x < end; x++) {          \
        double sample = sample_at(strip->data, identifier, start + x * step);                        \
        values[x] = sample_is_valid(sample, nodata) ? (float)CLAMP(sample, -FLT_MAX, FLT_MAX) : NAN; \
    }
    SAMPLE_TYPES(X)
#undef X
}

void preview_add(struct preview *preview, int channel, const struct strip *strip, int band, int64_t first_row,
                 double nodata) {
    struct strides strides = strip_strides(strip);
    int64_t top = DIVIDE_UP(first_row, preview->step),
            end = DIVIDE_UP(first_row + strip->rows, preview->step);
#pragma omp parallel for if ((end - top) * preview->width > PARALLEL_VALUES)
    for (int64_t y = top; y < end; y++)
        thin_row(preview, strip, (y * preview->step - first_row) * strides.y + band * strides.band, nodata,
                 channel_row(preview, channel, y));
}

struct preview_rows preview_rows_of(struct preview *preview, int64_t first_row, int64_t rows) {
    int64_t first = DIVIDE_UP(first_row, preview->step);
    struct preview_rows part = {first, DIVIDE_UP(first_row + rows, preview->step) - first,
                                sizeof(float) * preview->width, .channels = preview->channels};
    for (int channel = 0; channel < preview->channels; channel++)
        part.values[channel] = channel_row(preview, channel, 0);
    return part;
}

/* level = value * gain + bias */
struct stretch {
    float gain, bias;
    bool empty;
};

/* The value that has `rank` before it once sorted, by Hoare's selection. It reorders the values. */
static float select_rank(float *values, int count, int rank) {
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[rank];
        int left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                float moved = values[left];
                values[left++] = values[right];
                values[right--] = moved;
            }
        }
        low = right < rank ? left : low;
        high = rank < left ? right : high;
    }
    return values[rank];
}

static struct stretch find_stretch(const float *values, int count) {
    float samples[STRETCH_SAMPLES] = {0};
    int valid = 0, taken = 0;
    for (int i = 0; i < count; i++)
        valid += !isnan(values[i]);
    if (valid == 0)
        return (struct stretch){.empty = true};
    /* An odd stride does not fall on the same columns of every row. */
    int stride = DIVIDE_UP(valid, STRETCH_SAMPLES) | 1;
    for (int i = 0; i < count && taken < STRETCH_SAMPLES; i++)
        if (!isnan(values[i])) {
            samples[taken++] = values[i];
            i += stride - 1;
        }
    int tail = (int)(taken * STRETCH_TAIL);
    if (select_rank(samples, taken, tail) == select_rank(samples, taken, taken - 1 - tail))
        tail = 0;
    double low = select_rank(samples, taken, tail),
           range = select_rank(samples, taken, taken - 1 - tail) - low;
    if (range < 1e-30)
        return (struct stretch){.bias = 128};
    return (struct stretch){(float)(254 / range), (float)(1.5 - low * 254 / range), false};
}

/* Levels run from 1, because 0 is transparent. */
static void find_levels(const struct preview *preview, const float *values, struct stretch stretch,
                        uint8_t *levels) {
    int width = preview->width;
    if (preview->classes)
        for (int x = 0; x < width; x++)
            levels[x] = values[x] >= 1 && values[x] <= LABEL_MAX
                            ? (uint8_t)(((int)values[x] - 1) % LEGEND_COLOURS + 1)
                            : 0;
    else if (stretch.empty)
        memset(levels, 1, (size_t)width);
    else
        for (int x = 0; x < width; x++) {
            float level = values[x] * stretch.gain + stretch.bias;
            float raised = level > 1 ? level : 1, bounded = raised < 255 ? raised : 255;
            levels[x] = (uint8_t)(int)(isnan(level) ? 0 : bounded);
        }
}

/* A channel with no valid value at all shows as dark, and does not blank the others. */
static void paint(const struct preview *preview, uint8_t *pixels) {
    struct stretch stretches[3] = {0};
    int width = preview->width, channels = preview->channels, empty = 0;
    bool is_large = width * preview->height > PARALLEL_VALUES;
#pragma omp parallel for reduction(+ : empty) if (is_large)
    for (int channel = 0; channel < (preview->classes ? 0 : channels); channel++) {
        stretches[channel] = find_stretch(channel_row(preview, channel, 0), width * preview->height);
        empty += stretches[channel].empty;
    }
    if (empty == channels)
        return;
#pragma omp parallel for if (is_large)
    for (int64_t y = 0; y < preview->height; y++) {
        uint8_t levels[3][LARGEST_SIDE], *row = pixels + y * width * channels;
        for (int channel = 0; channel < channels; channel++)
            find_levels(preview, channel_row(preview, channel, y), stretches[channel],
                        channels == 1 ? row : levels[channel]);
        for (int64_t x = 0; channels == 3 && x < width; x++)
            if (levels[0][x] && levels[1][x] && levels[2][x])
                for (int channel = 0; channel < 3; channel++)
                    row[3 * x + channel] = levels[channel][x];
    }
}

static void chequer(const struct preview *preview, uint8_t *pixels, const uint8_t *others) {
    int side = DIVIDE_UP(GREATER(preview->width, preview->height), CHEQUERS), channels = preview->channels;
#pragma omp parallel for if (preview->width * preview->height > PARALLEL_VALUES)
    for (int y = 0; y < preview->height; y++)
        for (int x = 0, at = y * preview->width * channels; x < preview->width; x++, at += channels)
            if (others[at] && (!pixels[at] || (x / side + y / side) % 2))
                memcpy(pixels + at, others + at, (size_t)channels);
}

bool preview_save(struct preview *preview, const char *path, struct error *err) {
    return preview_save_chequered(preview, NULL, path, err);
}

bool preview_save_chequered(struct preview *preview, const struct preview *other, const char *path,
                            struct error *err) {
    SCOPED struct scope local = {0};
    uint8_t palette[LEGEND_COLOURS + 1][3];
    size_t size = (size_t)preview->width * (size_t)preview->height * (size_t)preview->channels;
    uint8_t *pixels = scope_alloc(&local, other ? 2 : 1, size, err);
    if (!pixels)
        return false;
    paint(preview, pixels);
    if (other) {
        paint(other, pixels + size);
        chequer(preview, pixels, pixels + size);
    }
    for (int number = 0; number <= LEGEND_COLOURS; number++)
        legend_colour(number, palette[number]);
    struct picture picture = {pixels, preview->width, preview->height, preview->channels,
                              preview->classes ? palette[0] : NULL};
    return png_write(path, &picture, err);
}
