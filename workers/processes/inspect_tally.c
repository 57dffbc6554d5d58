#include "workers/processes/inspect_tally.h"

#include "kernels/cpu/cpu.h"

#include <math.h>

enum {
    BLOCK_LANES = 32,
    BLOCK_ROWS = 64,
    SMALL_RUN = 1 << 15, /* of 16-bit integers, whose sum fits an int */
    FAR = 1 << 20,       /* from any of them */
};

/* Lane i belongs to band i % bands. */
struct totals {
    double *least, *most, *sum, *count;
};

struct tally {
    int bands;
    double *nodata; /* per lane */
    struct totals shares[TALLY_SHARES];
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

EVERYWHERE int small_blank(double nodata) {
    return fabs(nodata) < FAR && nodata == rint(nodata) ? (int)nodata : FAR;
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
            least[k] = FAR, most[k] = -FAR;
            blank[k] = small_blank(nodata[first + k]);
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

/* No more than SMALL_RUN integers of up to 16 bits, all of one band. */
EVERYWHERE void add_small_run(const void *data, enum sample_type type, int64_t first, int count,
                              double nodata, struct totals totals, int band) {
    int least = FAR, most = -FAR, sum = 0, blanks = 0, blank = small_blank(nodata);
    for (int i = 0; i < count; i++) {
        int sample = (int)sample_at(data, type, first + i), is_blank = sample == blank;
        least = LESSER(least, sample + FAR * is_blank);
        most = GREATER(most, sample - FAR * is_blank);
        sum += sample;
        blanks += is_blank;
    }
    if (blanks < count)
        add_to_lane(totals, band, least, most, sum - blanks * blank, count - blanks);
}

EVERYWHERE void add_run(const void *data, enum sample_type type, int64_t first, int64_t end, double nodata,
                        struct totals totals, int band) {
    if (sample_size(type) <= 2) {
        for (; first < end; first += SMALL_RUN)
            add_small_run(data, type, first, (int)LESSER(SMALL_RUN, end - first), nodata, totals, band);
        return;
    }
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

CPU_CLONES static void add_any(const struct strip *strip, int64_t first, int64_t end, const double *nodata,
                               struct totals totals) {
#define X(identifier, c_type, name)  \
    if (strip->type == (identifier)) \
        add_typed(strip, identifier, first, end, nodata, totals);
    SAMPLE_TYPES(X)
#undef X
}

void tally_add(const struct tally *tally, int share, const struct strip *strip, int64_t first, int64_t end) {
    add_any(strip, first, end, tally->nodata, tally->shares[share]);
}

struct tally *tally_create(struct scope *scope, int bands, const struct band_coding *coding,
                           struct error *err) {
    int lanes = lanes_for(bands);
    size_t padded = ROUND_UP((size_t)lanes, 16); /* keeps threads off each other's cache lines */
    struct tally *tally = SCOPE_NEW(scope, struct tally, 1, err);
    double *next = SCOPE_NEW(scope, double, (1 + 4 * TALLY_SHARES) * padded, err);
    if (!tally || !next)
        return NULL;
    *tally = (struct tally){bands, .nodata = next};
    for (int share = 0; share < TALLY_SHARES; share++, next += 4 * padded) {
        tally->shares[share] =
            (struct totals){next + padded, next + 2 * padded, next + 3 * padded, next + 4 * padded};
        for (int lane = 0; lane < lanes; lane++) {
            tally->nodata[lane] = coding[lane % bands].nodata;
            tally->shares[share].least[lane] = INFINITY;
            tally->shares[share].most[lane] = -INFINITY;
        }
    }
    return tally;
}

struct band_tally tally_of_band(const struct tally *tally, int band) {
    struct band_tally all = {INFINITY, -INFINITY, 0, 0};
    for (const struct totals *share = tally->shares; share < tally->shares + TALLY_SHARES; share++)
        for (int lane = band; lane < lanes_for(tally->bands); lane += tally->bands) {
            all.least = fmin(all.least, share->least[lane]);
            all.most = fmax(all.most, share->most[lane]);
            all.sum += share->sum[lane];
            all.count += share->count[lane];
        }
    return all;
}
