#include "workers/methods/split.h"

#include "workers/methods/proximity.h"
#include "workers/methods/random.h"

#include <math.h>
#include <string.h>

int64_t split_count(const struct ground_truth *truth, const uint8_t *roles, int role, int64_t *counts) {
    int64_t all = 0;
    memset(counts, 0, sizeof *counts * truth->classes);
    for (int64_t pixel = 0; pixel < truth->pixels; pixel++)
        if (roles[pixel] & role) {
            counts[truth->labels[pixel] - 1]++;
            all++;
        }
    return all;
}

/* Each pixel is drawn with the chance wanted / left, which gives exactly the number wanted. */
static bool split_randomly(const struct ground_truth *truth, const struct split_rule *rule,
                           struct random *random, uint8_t *roles, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t *left = SCOPE_NEW(&scope, int64_t, truth->classes, err),
            *wanted = SCOPE_NEW(&scope, int64_t, truth->classes, err);
    if (!left || !wanted)
        return false;
    (void)split_count(truth, roles, ROLE_TRAIN, left);
    for (int c = 0; c < truth->classes; c++) {
        int64_t share = rule->per_class < left[c] ? rule->per_class : DIVIDE_UP(left[c], 2);
        if (!rule->per_class)
            share = llround(rule->fraction * (double)left[c]);
        wanted[c] = GREATER(1, LESSER(share, left[c] - 1));
    }
    for (int64_t pixel = 0; pixel < truth->pixels; pixel++) {
        if (!(roles[pixel] & ROLE_TRAIN))
            continue;
        int c = truth->labels[pixel] - 1;
        if ((int64_t)random_below(random, left[c]--) < wanted[c])
            wanted[c]--;
        else
            roles[pixel] = ROLE_TEST;
    }
    return true;
}

struct block {
    const struct tile *tile;
    int x, y;
};

/* Moves the block's pixels that have role `from` to role `to`, and returns how many. */
static int64_t recast_block(const struct block *block, int size, uint8_t *roles, int from, int to) {
    const struct tile *tile = block->tile;
    int64_t count = 0;
    for (int64_t y = block->y; y < LESSER(block->y + size, tile->height); y++)
        for (int x = block->x; x < LESSER(block->x + size, tile->width); x++) {
            uint8_t *role = &roles[tile->first + y * tile->width + x];
            if (*role == from) {
                *role = to;
                count++;
            }
        }
    return count;
}

static bool split_by_blocks(const struct ground_truth *truth, const struct split_rule *rule,
                            struct random *random, uint8_t *roles, struct error *err) {
    SCOPED struct scope scope = {0};
    int size = rule->block_size;
    int64_t capacity = 0, count = 0, labelled = 0;
    for (const struct tile *tile = truth->tiles; tile < truth->tiles + truth->tile_count; tile++)
        capacity += (int64_t)DIVIDE_UP(tile->width, size) * DIVIDE_UP(tile->height, size);
    struct block *blocks = SCOPE_NEW(&scope, struct block, capacity, err);
    if (!blocks)
        return false;
    for (const struct tile *tile = truth->tiles; tile < truth->tiles + truth->tile_count; tile++)
        for (int y = 0; y < tile->height; y += size)
            for (int x = 0; x < tile->width; x += size) {
                blocks[count] = (struct block){tile, x, y};
                int64_t pixels = recast_block(&blocks[count], size, roles, ROLE_TRAIN, ROLE_TEST);
                labelled += pixels;
                count += pixels > 0;
            }
    for (int64_t trained = 0; count && (double)trained < rule->fraction * (double)labelled;) {
        struct block *drawn = &blocks[random_below(random, count)];
        trained += recast_block(drawn, size, roles, ROLE_TEST, ROLE_TRAIN);
        *drawn = blocks[--count];
    }
    for (int i = 0; i < truth->tile_count; i++)
        if (!proximity_clear_gap(&truth->tiles[i], roles, rule->gap, err))
            return false;
    return true;
}

bool split_apply(const struct ground_truth *truth, const struct split_rule *rule, uint64_t seed,
                 uint8_t *roles, struct error *err) {
    struct random random = random_start(seed, "split");
    if (rule->kind == SPLIT_RANDOM)
        return split_randomly(truth, rule, &random, roles, err);
    return rule->kind == SPLIT_NONE || split_by_blocks(truth, rule, &random, roles, err);
}
