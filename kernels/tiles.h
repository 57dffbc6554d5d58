/* Compares two images tile by tile. A tile is a pair of equalised canvases, a and b, where 0 means no-data.
 *
 * The planes of a are regressed on those of b, so the images may have different bands, gains or signs. */
#pragma once
#include "kernels/canvas.h"

enum {
    TILE_SIDE = WARP_LANES,
    TILE_CANVAS = TILE_SIDE + 2 * CANVAS_FRAME,
    TILE_STRIDE = TILE_CANVAS * TILE_CANVAS,
    TILE_INSIDE = CANVAS_FRAME * TILE_CANVAS + CANVAS_FRAME,
    MATCH_PLANES = 3,
    NEAR_LAGS = 13,             /* 0, and half of the others up to 2 pixels either way */
    TILE_LAGS = NEAR_LAGS + 36, /* then half of the even ones up to 8, each standing for four */
};

/* The autocovariances of each plane of each canvas. */
struct tiles_echo {
    struct canvases canvases;
    float *echoes; /* [canvas][plane][TILE_LAGS] */
};

EVERYWHERE int64_t tiles_echo_items(const struct tiles_echo *args) {
    return (int64_t)args->canvases.count * args->canvases.planes * TILE_LAGS;
}

EVERYWHERE void tiles_echo_item(const struct tiles_echo *args, int64_t item) {
    int lag = (int)(item % TILE_LAGS), far = lag - NEAR_LAGS;
    far += far < 3 ? 6 : far < 9 ? 6 + 3 * (far >= 6) : 9; /* its place in rows of 9, past the near ones */
    int dx = lag < NEAR_LAGS ? (lag + 2) % 5 - 2 : 2 * (far % 9 - 4),
        dy = lag < NEAR_LAGS ? (lag + 2) / 5 : 2 * (far / 9);
    const float *own = args->canvases.values + item / TILE_LAGS * TILE_STRIDE + TILE_INSIDE,
                *other = own + (dy * TILE_CANVAS + dx);
    float sums[OWN_LANES] = {0};
    for (int row = 0; row < TILE_SIDE - dy; row++)
        VECTORISED EACH_LANE(i) sums[i] +=
            own[row * TILE_CANVAS + LANE_NUMBER(i)] * other[row * TILE_CANVAS + LANE_NUMBER(i)];
    float sum = warp_sum(sums);
    EACH_LANE(i) if (LANE_NUMBER(i) == 0) args->echoes[item] = sum;
}

/* The share of a plane's variance that is never taken as explained. */
#define TILE_NOISE_FLOOR 0.01F

/* With g the gradient of the prediction and e the residual, both in units of the residual's deviation, and
 * (x, y) measured from the tile's centre. */
struct tile_fit {
    float pixels;
    float independent;     /* how many independent samples they are worth, by Bartlett's formula */
    float information;     /* mutual, in nats a sample, for Gaussian signals */
    float curvature[3][6]; /* sums of (gx gx, gx gy, gy gy) times (1, x, y, x x, x y, y y) */
    float slope[2][3];     /* sums of (gx e, gy e) times (1, x, y) */
};

struct tiles_compare {
    struct canvases canvases; /* a and b in turn, TILE_CANVAS a side, with at most MATCH_PLANES planes */
    const float *echoes;
    struct tile_fit *fits;
};

struct matrix3 {
    float at[MATCH_PLANES][MATCH_PLANES];
};

/* The inverse of the Cholesky factor of `covariance` with `ridge` added to its diagonal. */
EVERYWHERE struct matrix3 whitening_of(const struct matrix3 *covariance, const float ridge[MATCH_PLANES]) {
    const float(*c)[MATCH_PLANES] = covariance->at;
    float i0 = 1 / sqrtf(c[0][0] + ridge[0]), l10 = c[1][0] * i0, l20 = c[2][0] * i0;
    float i1 = 1 / sqrtf(fmaxf(c[1][1] - l10 * l10, 0) + ridge[1]), l21 = (c[2][1] - l20 * l10) * i1;
    float i2 = 1 / sqrtf(fmaxf(c[2][2] - l20 * l20 - l21 * l21, 0) + ridge[2]), w10 = -l10 * i0 * i1;
    struct matrix3 whitening = {
        {{i0, 0, 0}, {w10, i1, 0}, {-(l20 * i0 + l21 * w10) * i2, -l21 * i1 * i2, i2}}};
    return whitening;
}

/* left times right, or times its transpose. */
EVERYWHERE struct matrix3 matrix3_product(const struct matrix3 *left, const struct matrix3 *right,
                                          bool transposed) {
    struct matrix3 product = {{{0}}};
    UNROLLED for (int n = 0; n < 27; n++) {
        int i = n / 9, j = n / 3 % 3, k = n % 3;
        product.at[i][j] += left->at[i][k] * (transposed ? right->at[j][k] : right->at[k][j]);
    }
    return product;
}

/* The first pixel inside the frame, in the first plane. */
struct tile_pair {
    const float *a, *b;
    int planes;
};

/* The sum over the tile of the product of two planes. */
EVERYWHERE float tile_dot(const float *first, const float *second) {
    float sums[OWN_LANES] = {0};
    UNROLLED for (int row = 0; row < TILE_SIDE; row++) VECTORISED EACH_LANE(i) sums[i] +=
        first[row * TILE_CANVAS + LANE_NUMBER(i)] * second[row * TILE_CANVAS + LANE_NUMBER(i)];
    return warp_sum(sums);
}

EVERYWHERE struct matrix3 tile_covariance(const float *first, const float *second, int planes) {
    struct matrix3 covariance = {{{0}}};
    UNROLLED for (int i = 0; i < MATCH_PLANES; i++) UNROLLED for (int j = 0; j < MATCH_PLANES; j++) {
        if (first == second && j < i)
            covariance.at[i][j] = covariance.at[j][i];
        else if (i < planes && j < planes)
            covariance.at[i][j] =
                tile_dot(first + (int64_t)i * TILE_STRIDE, second + (int64_t)j * TILE_STRIDE);
    }
    return covariance;
}

/* The product of the two images' autocorrelations, each the mean over the planes that are not empty, summed
 * over lags: how many pixels are worth one sample. Long edges, rows of trees and blur raise it. */
EVERYWHERE float tile_redundancy(const float *echoes, int planes) {
    float units[2][MATCH_PLANES], sums[OWN_LANES];
    UNROLLED for (int image = 0; image < 2; image++) {
        float live = 0;
        UNROLLED for (int k = 0; k < MATCH_PLANES; k++) {
            float energy = k < planes ? echoes[(int64_t)(image * planes + k) * TILE_LAGS] : 0;
            units[image][k] = energy > 1e-6F ? 1 / energy : 0;
            live += energy > 1e-6F ? 1.F : 0.F;
        }
        UNROLLED for (int k = 0; k < MATCH_PLANES; k++) units[image][k] /= fmaxf(live, 1);
    }
    EACH_LANE(i) {
        sums[i] = 0;
        for (int lag = 1 + LANE_NUMBER(i); lag < TILE_LAGS; lag += WARP_LANES) {
            float a = 0, b = 0;
            UNROLLED for (int k = 0; k < MATCH_PLANES; k++) if (k < planes) {
                a += units[0][k] * echoes[k * TILE_LAGS + lag];
                b += units[1][k] * echoes[(planes + k) * TILE_LAGS + lag];
            }
            sums[i] += (lag < NEAR_LAGS ? 2.F : 8.F) * a * b;
        }
    }
    return 1 + fmaxf(warp_sum(sums), 0);
}

/* e = from_a a - from_b b. */
EVERYWHERE void tile_equations(const struct tile_pair *tile, const struct matrix3 *from_a,
                               const struct matrix3 *from_b, struct tile_fit *fit) {
    float sums[5][3][OWN_LANES] = {{{0}}}; /* gx gx, gx gy, gy gy, gx e, gy e; times 1, y, y y */
    int64_t second = tile->planes > 1 ? TILE_STRIDE : 0, third = tile->planes > 2 ? 2 * TILE_STRIDE : 0;
    for (int row = 0; row < TILE_SIDE; row++) {
        float y = (float)row - (TILE_SIDE - 1) / 2.F, terms[5][OWN_LANES] = {{0}};
        UNROLLED for (int k = 0; k < MATCH_PLANES; k++) if (k < tile->planes) VECTORISED EACH_LANE(i) {
#define MIX(matrix, pixel)                                                    \
    ((matrix)->at[k][0] * (pixel)[0] + (matrix)->at[k][1] * (pixel)[second] + \
     (matrix)->at[k][2] * (pixel)[third])
            const float *a = tile->a + row * TILE_CANVAS + LANE_NUMBER(i),
                        *b = tile->b + row * TILE_CANVAS + LANE_NUMBER(i);
            bool surrounded =
                (b[0] != 0) & (b[-1] != 0) & (b[1] != 0) & (b[-TILE_CANVAS] != 0) & (b[TILE_CANVAS] != 0);
            float half = surrounded ? 0.5F : 0;
            float gx = half * (MIX(from_b, b + 1) - MIX(from_b, b - 1));
            float gy = half * (MIX(from_b, b + TILE_CANVAS) - MIX(from_b, b - TILE_CANVAS));
            float e = MIX(from_a, a) - MIX(from_b, b);
#undef MIX
            terms[0][i] += gx * gx;
            terms[1][i] += gx * gy;
            terms[2][i] += gy * gy;
            terms[3][i] += gx * e;
            terms[4][i] += gy * e;
        }
        UNROLLED for (int t = 0; t < 5; t++) VECTORISED EACH_LANE(i) {
            sums[t][0][i] += terms[t][i];
            sums[t][1][i] += terms[t][i] * y;
            sums[t][2][i] += terms[t][i] * y * y;
        }
    }
    UNROLLED for (int t = 0; t < 5; t++) UNROLLED for (int moment = 0; moment < (t < 3 ? 6 : 3); moment++) {
        int x_power = moment == 3 ? 2 : moment == 1 || moment == 4,
            y_power = moment == 5 ? 2 : moment == 2 || moment == 4;
        float weighted[OWN_LANES];
        VECTORISED EACH_LANE(i) {
            float x = (float)LANE_NUMBER(i) - (TILE_SIDE - 1) / 2.F;
            weighted[i] = sums[t][y_power][i] * (x_power > 0 ? x : 1) * (x_power > 1 ? x : 1);
        }
        (t < 3 ? fit->curvature[t] : fit->slope[t - 3])[moment] = warp_sum(weighted);
    }
}

EVERYWHERE void tile_regress(const struct tile_pair *tile, struct tile_fit *fit) {
    struct matrix3 aa = tile_covariance(tile->a, tile->a, tile->planes);
    struct matrix3 bb = tile_covariance(tile->b, tile->b, tile->planes);
    struct matrix3 ab = tile_covariance(tile->a, tile->b, tile->planes);
    float ridge_a[MATCH_PLANES], ridge_b[MATCH_PLANES];
    UNROLLED for (int k = 0; k < MATCH_PLANES; k++) {
        ridge_a[k] = TILE_NOISE_FLOOR * aa.at[k][k] + 1e-6F;
        ridge_b[k] = 0.1F * TILE_NOISE_FLOOR * bb.at[k][k] + 1e-6F;
    }
    struct matrix3 white_a = whitening_of(&aa, ridge_a), white_b = whitening_of(&bb, ridge_b);
    struct matrix3 loadings = matrix3_product(&ab, &white_b, true);
    struct matrix3 residual = matrix3_product(&loadings, &loadings, true);
    UNROLLED for (int n = 0; n < 9; n++) residual.at[n / 3][n % 3] =
        aa.at[n / 3][n % 3] - residual.at[n / 3][n % 3];
    struct matrix3 from_a = whitening_of(&residual, ridge_a);
    UNROLLED for (int k = 0; k < MATCH_PLANES; k++) fit->information +=
        logf(from_a.at[k][k] / white_a.at[k][k]);
    UNROLLED for (int n = 0; n < 9; n++) from_a.at[n / 3][n % 3] *= sqrtf(fit->pixels);
    struct matrix3 prediction = matrix3_product(&loadings, &white_b, false);
    struct matrix3 from_b = matrix3_product(&from_a, &prediction, false);
    tile_equations(tile, &from_a, &from_b, fit);
}

EVERYWHERE int64_t tiles_compare_items(const struct tiles_compare *args) {
    return args->canvases.count / 2;
}

EVERYWHERE void tiles_compare_item(const struct tiles_compare *args, int64_t item) {
    struct tile_pair tile = {canvas_plane(&args->canvases, 2 * item, 0) + TILE_INSIDE,
                             canvas_plane(&args->canvases, 2 * item + 1, 0) + TILE_INSIDE,
                             args->canvases.planes};
    float valid[OWN_LANES] = {0};
    UNROLLED for (int row = 0; row < TILE_SIDE; row++) VECTORISED EACH_LANE(i) valid[i] +=
        ((tile.a[row * TILE_CANVAS + LANE_NUMBER(i)] != 0) &
         (tile.b[row * TILE_CANVAS + LANE_NUMBER(i)] != 0))
            ? 1.F
            : 0.F;
    struct tile_fit fit = {warp_sum(valid), 0, 0, {{0}}, {{0}}};
    if (fit.pixels >= TILE_SIDE) {
        fit.independent =
            fit.pixels / tile_redundancy(args->echoes + item * 2 * tile.planes * TILE_LAGS, tile.planes);
        tile_regress(&tile, &fit);
    }
    EACH_LANE(i) if (LANE_NUMBER(i) == 0) args->fits[item] = fit;
}
