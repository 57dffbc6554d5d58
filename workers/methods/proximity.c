#include "workers/methods/proximity.h"

#include <math.h>

enum { NONE = -1 };

/* Goes down a tile, knowing each column's training pixels next above and below. */
struct sweep {
    const struct tile *tile;
    const uint8_t *roles; /* the tile's own */
    int *above, *below;
    int *nearest; /* the row of the nearer, or NONE */
};

static bool sweep_open(struct scope *scope, const struct tile *tile, const uint8_t *roles,
                       struct sweep *sweep, struct error *err) {
    int *rows = SCOPE_NEW(scope, int, (size_t)3 * tile->width, err);
    if (!rows)
        return false;
    *sweep =
        (struct sweep){tile, roles + tile->first, rows, rows + tile->width, rows + (size_t)2 * tile->width};
    for (int x = 0; x < tile->width; x++)
        sweep->above[x] = sweep->below[x] = NONE;
    return true;
}

/* Moves down to row y, unless it has no test pixel. */
static bool sweep_to(struct sweep *sweep, int y) {
    int64_t width = sweep->tile->width;
    int height = sweep->tile->height, any = 0;
    for (int x = 0; x < width; x++)
        any |= sweep->roles[y * width + x] & ROLE_TEST;
    for (int x = 0; any && x < width; x++) {
        int *above = &sweep->above[x], *below = &sweep->below[x];
        while (*below < y) {
            *above = *below;
            do
                ++*below;
            while (*below < height && !(sweep->roles[*below * width + x] & ROLE_TRAIN));
        }
        bool take_below = *below < height && (*above == NONE || *below - y < y - *above);
        sweep->nearest[x] = take_below ? *below : *above;
    }
    return any;
}

bool proximity_clear_gap(const struct tile *tile, uint8_t *roles, int gap, struct error *err) {
    SCOPED struct scope scope = {0};
    struct sweep sweep;
    if (!sweep_open(&scope, tile, roles, &sweep, err))
        return false;
    for (int y = 0; y < tile->height; y++) {
        uint8_t *row = roles + tile->first + (int64_t)y * tile->width;
        if (!sweep_to(&sweep, y))
            continue;
        for (int x = 0, cleared = 0; x < tile->width; x++)
            if (sweep.nearest[x] != NONE && GREATER(sweep.nearest[x] - y, y - sweep.nearest[x]) <= gap)
                for (cleared = GREATER(cleared, x - gap); cleared <= LESSER(x + gap, tile->width - 1);
                     cleared++)
                    row[cleared] &= ~ROLE_TEST;
    }
    return true;
}

/* Squared distance along the row is a parabola for each column. Finds those that are lowest somewhere, and
 * from where (Felzenszwalb and Huttenlocher's distance transform). Returns how many. */
static int lower_envelope(const struct sweep *sweep, int y, int *columns, double *starts) {
    int count = 0;
    for (int x = 0; x < sweep->tile->width; x++) {
        if (sweep->nearest[x] == NONE)
            continue;
        double start = -INFINITY, rise = sweep->nearest[x] - y;
        for (; count; count--) {
            double other = columns[count - 1], other_rise = sweep->nearest[columns[count - 1]] - y;
            start =
                (rise * rise + (double)x * x - other_rise * other_rise - other * other) / (2 * (x - other));
            if (start > starts[count - 1])
                break;
        }
        columns[count] = x;
        starts[count++] = start;
    }
    return count;
}

static bool tally_tile(const struct ground_truth *truth, const struct tile *tile, const uint8_t *roles,
                       int64_t *right, int64_t *all, struct error *err) {
    SCOPED struct scope scope = {0};
    struct sweep sweep;
    int64_t width = tile->width;
    int *columns = SCOPE_NEW(&scope, int, width, err);
    double *starts = SCOPE_NEW(&scope, double, width, err);
    const uint16_t *labels = truth->labels + tile->first;
    if (!columns || !starts || !sweep_open(&scope, tile, roles, &sweep, err))
        return false;
    for (int y = 0; y < tile->height; y++) {
        int count = sweep_to(&sweep, y) ? lower_envelope(&sweep, y, columns, starts) : 0;
        for (int x = 0, i = 0; count && x < width; x++) {
            while (i + 1 < count && starts[i + 1] < x)
                i++;
            if (sweep.roles[y * width + x] & ROLE_TEST) {
                *right += labels[y * width + x] == labels[sweep.nearest[columns[i]] * width + columns[i]];
                ++*all;
            }
        }
    }
    return true;
}

bool proximity_accuracy(const struct ground_truth *truth, const uint8_t *roles, double *accuracy,
                        struct error *err) {
    int64_t right = 0, all = 0;
    for (int i = 0; i < truth->tile_count; i++)
        if (!tally_tile(truth, &truth->tiles[i], roles, &right, &all, err))
            return false;
    *accuracy = all ? (double)right / (double)all : NAN;
    return true;
}
