/* The steps of Fourier-Mellin matching, the search for a template at every angle, and the peaks of both. */
#pragma once
#include "kernels/fft.h"
#include "kernels/tiles.h"

enum {
    FRACTIONAL_LAYERS = 4,
    FRACTIONAL_ZOOM = 4,   /* from each layer to the next */
    LOG_POLAR_RANGE = 128, /* the highest frequency of a map over the lowest */
};

/* The matrices of the multilayer fractional Fourier transform. Layer n has side / 2 frequencies, which are
 * 1 / (side * zoom^n) apart: a row of cosines for each, then a row of sines for each. */
struct fractional_waves {
    float *waves; /* [FRACTIONAL_LAYERS][side][side] */
    int side;
};

EVERYWHERE int64_t fractional_waves_items(const struct fractional_waves *args) {
    return warp_runs(args->side, FRACTIONAL_LAYERS * args->side / 2);
}

EVERYWHERE void fractional_waves_item(const struct fractional_waves *args, int64_t item) {
    struct warp_run run = warp_run_of(item, args->side);
    int half = args->side / 2, layer = run.row / half, u = run.row % half, period = args->side;
    for (int n = 0; n < layer; n++)
        period *= FRACTIONAL_ZOOM;
    float *cosines = args->waves + (int64_t)(layer * args->side + u) * args->side,
          *sines = cosines + (int64_t)half * args->side;
    EACH_LANE(i) {
        int x = run.column + LANE_NUMBER(i);
        float angle = 6.2831853F * (float)(u * x % period) / (float)period;
        cosines[x] = cosf(angle);
        sines[x] = sinf(angle);
    }
}

/* Samples the magnitude of planes that have been multiplied by those matrices along both axes. Each sample
 * comes from the finest layer that reaches it. */
struct log_polar {
    const float *layers; /* [FRACTIONAL_LAYERS][u][plane][v] */
    float *maps;         /* [plane][angle, over a half turn][log frequency, rising to a half] */
    int side, planes;
};

EVERYWHERE int64_t log_polar_items(const struct log_polar *args) {
    return warp_runs(args->side, (int64_t)args->planes * args->side);
}

/* `sign` is that of u; v is never negative. */
EVERYWHERE float layer_magnitude(const struct log_polar *args, const float *plane, int u, int v, float sign) {
    int64_t pitch = (int64_t)args->planes * args->side, half = args->side / 2;
    const float *cosine = plane + u * pitch + v, *sine = cosine + half * pitch;
    float real = cosine[0] - sign * sine[half], imaginary = cosine[half] + sign * sine[0];
    return sqrtf(real * real + imaginary * imaginary);
}

EVERYWHERE void log_polar_item(const struct log_polar *args, int64_t item) {
    struct warp_run run = warp_run_of(item, args->side);
    int side = args->side, plane = run.row / side, last = side / 2 - 1;
    float angle = 3.14159265F * (float)(run.row % side) / (float)side, c = cosf(angle),
          s = fabsf(sinf(angle));
    EACH_LANE(i) {
        int column = run.column + LANE_NUMBER(i), layer = 0;
        float place = (float)column / (float)side;
        float radius = (float)last * expf(logf(LOG_POLAR_RANGE) * (place - 1));
        for (; layer < FRACTIONAL_LAYERS - 1 && radius * FRACTIONAL_ZOOM < (float)last; layer++)
            radius *= FRACTIONAL_ZOOM;
        const float *values = args->layers + ((int64_t)layer * side * args->planes + plane) * side;
        float u = radius * fabsf(c), v = radius * s, magnitude = 0;
        int left = LESSER((int)u, last - 1), top = LESSER((int)v, last - 1);
        u -= (float)left;
        v -= (float)top;
        for (int corner = 0; corner < 4; corner++)
            magnitude += (corner % 2 ? u : 1 - u) * (corner / 2 ? v : 1 - v) *
                         layer_magnitude(args, values, left + corner % 2, top + corner / 2, c < 0 ? -1 : 1);
        args->maps[(int64_t)run.row * side + column] = magnitude * 4 * place * (1 - place);
    }
}

/* The spectrum of the phase correlation of each pair, summed over its planes. It peaks at the d for which
 * a(p) = b(p + d). */
struct cross_power {
    const struct complex_float *spectra; /* [pair][a, b][plane][side][side / 2 + 1] */
    struct complex_float *out;           /* [pair][side][side / 2 + 1] */
    int side, pairs, planes;
};

EVERYWHERE int64_t cross_power_items(const struct cross_power *args) {
    return fft_spectrum_size(args->side) / WARP_LANES * args->pairs;
}

EVERYWHERE void cross_power_item(const struct cross_power *args, int64_t item) {
    int64_t size = fft_spectrum_size(args->side), pair = item * WARP_LANES / size;
    const struct complex_float *first =
        args->spectra + pair * 2 * args->planes * size + item * WARP_LANES % size;
    float real[OWN_LANES] = {0}, imaginary[OWN_LANES] = {0};
    for (int k = 0; k < args->planes; k++)
        VECTORISED EACH_LANE(i) {
            const struct complex_float *a = first + k * size + LANE_NUMBER(i), *b = a + args->planes * size;
            float re = b->real * a->real + b->imaginary * a->imaginary;
            float im = b->imaginary * a->real - b->real * a->imaginary;
            float unit = 1 / (sqrtf(re * re + im * im) + 1e-12F);
            real[i] += re * unit;
            imaginary[i] += im * unit;
        }
    EACH_LANE(i) {
        struct complex_float sum = {real[i], imaginary[i]};
        args->out[item * WARP_LANES + LANE_NUMBER(i)] = sum;
    }
}

struct peak {
    float height; /* 0 where a cell has none */
    int x, y;
    int tag;
};

/* The highest local maximum in each square cell of surfaces that wrap around. */
struct peaks_find {
    const float *surfaces; /* [count][height][width] */
    const uint8_t *tags;   /* the same shape, or NULL */
    int count, width, height;
    int cell;           /* divides both sides */
    bool absolute;      /* troughs count too */
    struct peak *peaks; /* [count][cells] */
};

EVERYWHERE int64_t peaks_find_items(const struct peaks_find *args) {
    return DIVIDE_UP((int64_t)args->count * (args->width / args->cell) * (args->height / args->cell),
                     WARP_LANES);
}

EVERYWHERE float peaks_height(const struct peaks_find *args, const float *surface, int x, int y) {
    x += x < 0 ? args->width : x == args->width ? -args->width : 0;
    y += y < 0 ? args->height : y == args->height ? -args->height : 0;
    float value = surface[(int64_t)y * args->width + x];
    return args->absolute ? fabsf(value) : value;
}

EVERYWHERE void peaks_find_item(const struct peaks_find *args, int64_t item) {
    int across = args->width / args->cell, cells = across * (args->height / args->cell);
    EACH_LANE(i) {
        int64_t index = item * WARP_LANES + LANE_NUMBER(i),
                start = index / cells * args->width * args->height;
        if (index >= (int64_t)args->count * cells)
            continue;
        int left = (int)(index % cells) % across * args->cell,
            top = (int)(index % cells) / across * args->cell;
        struct peak best = {0, left, top, 0};
        for (int y = top; y < top + args->cell; y++)
            for (int x = left; x < left + args->cell; x++) {
                struct peak peak = {peaks_height(args, args->surfaces + start, x, y), x, y, 0};
                bool highest = peak.height > best.height;
                for (int near = 0; highest && near < 9; near++)
                    highest = peaks_height(args, args->surfaces + start, x + near % 3 - 1,
                                           y + near / 3 - 1) <= peak.height;
                if (highest)
                    best = peak;
            }
        best.tag = args->tags ? args->tags[start + (int64_t)best.y * args->width + best.x] : 0;
        args->peaks[index] = best;
    }
}

enum {
    TEMPLATE_RADIUS = 10,
    TEMPLATE_SIDE = 2 * TEMPLATE_RADIUS + 1,
    TEMPLATE_ANGLES = WARP_LANES,
    TEMPLATE_WEIGHTS = TEMPLATE_SIDE * TEMPLATE_SIDE * TEMPLATE_ANGLES, /* of one plane */
    TEMPLATE_CANVAS = 32,
    TEMPLATE_CENTRE = TEMPLATE_CANVAS / 2, /* a pixel */
    MOST_PLANE_PAIRS = 4,
};

/* Half the width of the disc's row. */
EVERYWHERE int template_reach(int dy) {
    return (int)sqrtf((float)(TEMPLATE_RADIUS * (TEMPLATE_RADIUS + 1) - dy * dy));
}

/* Cuts discs from equalised canvases and gives each plane of each unit length. */
struct template_cut {
    struct canvases canvases; /* [template][angle], TEMPLATE_CANVAS a side */
    float *weights;           /* [template][plane][row][column][angle] */
};

EVERYWHERE int64_t template_cut_items(const struct template_cut *args) {
    return (int64_t)args->canvases.count / TEMPLATE_ANGLES * args->canvases.planes;
}

EVERYWHERE void template_cut_item(const struct template_cut *args, int64_t item) {
    const struct canvases *canvases = &args->canvases;
    EACH_LANE(i) {
        const float *centre =
            canvas_plane(canvases, item / canvases->planes * TEMPLATE_ANGLES + LANE_NUMBER(i),
                         (int)(item % canvases->planes)) +
            (int64_t)TEMPLATE_CENTRE * (TEMPLATE_CANVAS + 1);
        float *weights = args->weights + item * TEMPLATE_WEIGHTS + LANE_NUMBER(i), energy = 1e-12F;
        for (int tap = 0; tap < TEMPLATE_SIDE * TEMPLATE_SIDE; tap++) {
            int dx = tap % TEMPLATE_SIDE - TEMPLATE_RADIUS, dy = tap / TEMPLATE_SIDE - TEMPLATE_RADIUS;
            float value = GREATER(dx, -dx) <= template_reach(dy) ? centre[dy * TEMPLATE_CANVAS + dx] : 0;
            weights[(int64_t)tap * TEMPLATE_ANGLES] = value;
            energy += value * value;
        }
        for (int64_t tap = 0; tap < (int64_t)TEMPLATE_SIDE * TEMPLATE_SIDE; tap++)
            weights[tap * TEMPLATE_ANGLES] /= sqrtf(energy);
    }
}

/* Scores every place of an equalised canvas against each template: the squared correlations of some pairs of
 * planes, summed, at the best angle. Places within TEMPLATE_RADIUS of the edge score 0. */
struct template_scan {
    struct canvases image; /* one */
    const float *weights;
    int templates, template_planes;
    int pair_count;
    struct plane_pair {
        int of_template, of_image;
    } pairs[MOST_PLANE_PAIRS];
    float *scores;   /* [template][height][width] */
    uint8_t *angles; /* the same */
};

/* Neighbouring places share the loads of the weights. */
#ifdef __CUDA_ARCH__
#define SCAN_PLACES 2
#else
#define SCAN_PLACES 8
#endif
enum { SCAN_ITEM_PLACES = 2 * WARP_LANES };

EVERYWHERE int64_t template_scan_items(const struct template_scan *args) {
    return canvas_size(&args->image) / SCAN_ITEM_PLACES * args->templates;
}

EVERYWHERE void template_correlate(const float *centre, int width, const float *weights,
                                   float scores[SCAN_PLACES][TEMPLATE_ANGLES]) {
    float sums[SCAN_PLACES][TEMPLATE_ANGLES] = {{0}}, energy[SCAN_PLACES] = {0}, covered[SCAN_PLACES] = {0};
    for (int dy = -TEMPLATE_RADIUS; dy <= TEMPLATE_RADIUS; dy++)
        for (int reach = template_reach(dy), dx = -reach; dx <= reach; dx++) {
            const float *values = centre + (dy * width + dx);
            const float *tap = (const float *)__builtin_assume_aligned(
                weights + (int64_t)((dy + TEMPLATE_RADIUS) * TEMPLATE_SIDE + dx + TEMPLATE_RADIUS) *
                              TEMPLATE_ANGLES,
                16);
            UNROLLED for (int p = 0; p < SCAN_PLACES; p++)
                VECTORISED for (int angle = 0; angle < TEMPLATE_ANGLES; angle++) sums[p][angle] +=
                values[p] * tap[angle];
            VECTORISED for (int p = 0; p < SCAN_PLACES; p++) {
                energy[p] += values[p] * values[p];
                covered[p] += values[p] != 0 ? 1.F : 0.F;
            }
        }
    UNROLLED for (int p = 0; p < SCAN_PLACES; p++) {
        float unit = covered[p] > 1.5F * TEMPLATE_RADIUS * TEMPLATE_RADIUS ? 1 / (energy[p] + 1e-12F) : 0;
        VECTORISED for (int angle = 0; angle < TEMPLATE_ANGLES; angle++) scores[p][angle] +=
            sums[p][angle] * sums[p][angle] * unit;
    }
}

/* `index` counts the places of all templates. */
EVERYWHERE void template_score(const struct template_scan *args, int64_t index) {
    const struct canvases *image = &args->image;
    int which = (int)(index / canvas_size(image)), place = (int)(index % canvas_size(image));
    int x = place % image->width, y = place / image->width;
    float scores[SCAN_PLACES][TEMPLATE_ANGLES] = {{0}};
    /* One more row is left out, because the places at either end of a row read a little of the next. */
    bool inside = y > TEMPLATE_RADIUS && y < image->height - TEMPLATE_RADIUS - 1 &&
                  x + SCAN_PLACES > TEMPLATE_RADIUS && x < image->width - TEMPLATE_RADIUS;
    for (int pair = 0; inside && pair < args->pair_count; pair++)
        template_correlate(canvas_plane(image, 0, args->pairs[pair].of_image) + place, image->width,
                           args->weights +
                               ((int64_t)which * args->template_planes + args->pairs[pair].of_template) *
                                   TEMPLATE_WEIGHTS,
                           scores);
    UNROLLED for (int p = 0; p < SCAN_PLACES; p++) {
        float best = 0;
        int best_angle = 0;
        UNROLLED for (int angle = 0; angle < TEMPLATE_ANGLES; angle++) {
            best_angle = scores[p][angle] > best ? angle : best_angle;
            best = GREATER(scores[p][angle], best);
        }
        bool counts = x + p >= TEMPLATE_RADIUS && x + p < image->width - TEMPLATE_RADIUS;
        args->scores[index + p] = counts ? best : 0;
        args->angles[index + p] = (uint8_t)(counts ? best_angle : 0);
    }
}

EVERYWHERE void template_scan_item(const struct template_scan *args, int64_t item) {
    for (int i = 0; i < OWN_LANES * 2 / SCAN_PLACES; i++)
        template_score(args, item * SCAN_ITEM_PLACES + (int64_t)LANE_NUMBER(i) * SCAN_PLACES);
}
