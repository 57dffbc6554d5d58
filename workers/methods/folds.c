#include "workers/methods/folds.h"

#include "workers/methods/random.h"

#include <stdlib.h>

enum { MOST_GAP = 7, ALL_FOLDS_TRAIN = ROLE_FOLD_TRAIN(0) | ROLE_FOLD_TRAIN(1) | ROLE_FOLD_TRAIN(2) };

/* Pixels that are held out together. They begin by training in all folds, which also marks them as found. */
struct group {
    const struct tile *tile;
    int64_t *pixels, size; /* places within the tile */
    int label;             /* 0 for a whole tile */
    uint64_t lot;          /* breaks ties */
};

static void join(struct group *group, const struct ground_truth *truth, uint8_t *roles, int64_t place) {
    int64_t pixel = group->tile->first + place;
    if (roles[pixel] == ROLE_TRAIN && (!group->label || truth->labels[pixel] == group->label)) {
        roles[pixel] |= ALL_FOLDS_TRAIN;
        group->pixels[group->size++] = place;
    }
}

static void grow(struct group *group, const struct ground_truth *truth, uint8_t *roles, int64_t start) {
    int64_t width = group->tile->width, end = tile_pixels(group->tile);
    for (int64_t place = start; place < (group->label ? start + 1 : end); place++)
        join(group, truth, roles, place);
    for (int64_t i = 0; group->label && i < group->size; i++) {
        int64_t place = group->pixels[i];
        join(group, truth, roles, place % width ? place - 1 : place);
        join(group, truth, roles, (place + 1) % width ? place + 1 : place);
        join(group, truth, roles, place >= width ? place - width : place);
        join(group, truth, roles, place + width < end ? place + width : place);
    }
}

static int by_label_then_largest(const void *left, const void *right) {
    const struct group *a = left, *b = right;
    if (a->label != b->label)
        return a->label - b->label;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->lot > b->lot) - (a->lot < b->lot);
}

static void cut(const struct group *group, uint8_t *roles) {
    int64_t width = group->tile->width, low[2] = {INT64_MAX, INT64_MAX}, high[2] = {0, 0};
    for (int64_t i = 0; i < group->size; i++)
        for (int axis = 0; axis < 2; axis++) {
            int64_t at = axis ? group->pixels[i] / width : group->pixels[i] % width;
            low[axis] = LESSER(low[axis], at);
            high[axis] = GREATER(high[axis], at);
        }
    int axis = high[1] - low[1] > high[0] - low[0];
    int64_t length = high[axis] - low[axis] + 1, gap = CLAMP(length / (2 * FOLDS), 1, MOST_GAP);
    /* One too short to leave anything beyond the gaps always trains. */
    for (int64_t i = 0; length >= 2 * FOLDS && i < group->size; i++) {
        int64_t at = (axis ? group->pixels[i] / width : group->pixels[i] % width) - low[axis];
        uint8_t *role = &roles[group->tile->first + group->pixels[i]];
        for (int fold = 0; fold < FOLDS; fold++) {
            int64_t begin = fold * length / FOLDS, end = (fold + 1) * length / FOLDS;
            if (at >= begin - gap && at < end + gap)
                *role &= ~ROLE_FOLD_TRAIN(fold);
            if (at >= begin && at < end)
                *role |= ROLE_FOLD_TEST(fold);
        }
    }
}

/* Gives each of one label's groups, largest first, to the fold with least of that label, then least in all.
 */
static void deal(const struct group *groups, int64_t count, int64_t totals[FOLDS], uint8_t *roles) {
    int64_t loads[FOLDS] = {0};
    for (const struct group *group = groups; group < groups + count; group++) {
        int fold = 0;
        for (int other = 1; other < FOLDS; other++)
            if (loads[other] < loads[fold] || (loads[other] == loads[fold] && totals[other] < totals[fold]))
                fold = other;
        loads[fold] += group->size;
        totals[fold] += group->size;
        for (int64_t i = 0; i < group->size; i++)
            roles[group->tile->first + group->pixels[i]] ^= ROLE_FOLD_TRAIN(fold) | ROLE_FOLD_TEST(fold);
    }
}

bool folds_assign(const struct ground_truth *truth, uint64_t seed, uint8_t *roles, struct error *err) {
    SCOPED struct scope scope = {0};
    struct random random = random_start(seed, "folds");
    const struct tile *tiles_end = truth->tiles + truth->tile_count;
    int64_t training = 0, training_tiles = 0, count = 0, totals[FOLDS] = {0};
    for (const struct tile *tile = truth->tiles; tile < tiles_end; tile++) {
        int64_t before = training;
        for (int64_t place = 0; place < tile_pixels(tile); place++)
            training += roles[tile->first + place] == ROLE_TRAIN;
        training_tiles += training > before;
    }
    int64_t *pixels = SCOPE_NEW(&scope, int64_t, training, err);
    struct group *groups = SCOPE_NEW(&scope, struct group, training, err);
    if (!pixels || !groups)
        return false;
    for (const struct tile *tile = truth->tiles; tile < tiles_end; tile++)
        for (int64_t place = 0; place < tile_pixels(tile); place++) {
            if (roles[tile->first + place] != ROLE_TRAIN)
                continue;
            int label = training_tiles >= FOLDS ? 0 : truth->labels[tile->first + place];
            groups[count] = (struct group){tile, pixels, 0, label, random_next(&random)};
            grow(&groups[count], truth, roles, place);
            pixels += groups[count++].size;
        }
    qsort(groups, count, sizeof *groups, by_label_then_largest);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && groups[end].label == groups[first].label)
            end++;
        if (end - first == 1)
            cut(&groups[first], roles);
        else
            deal(groups + first, end - first, totals, roles);
    }
    return true;
}
