/* Labelled pixels, and what each is used for. The pixels of all tiles are numbered in one sequence. */
#pragma once
#include "base/common.h"
#include "base/scope.h"

struct tile {
    int width, height;
    int64_t first; /* the number of its first pixel */
};

struct ground_truth {
    const struct tile *tiles;
    int tile_count;
    int64_t pixels;
    int classes;
    uint16_t *labels; /* per pixel: 0 for none, else 1 + the class's index */
};

enum { FOLDS = 3 };

/* A pixel's roles are a byte of these. */
enum { ROLE_TRAIN = 1, ROLE_TEST = 2 };
#define ROLE_FOLD_TRAIN(fold) (4 << (fold))
#define ROLE_FOLD_TEST(fold) (32 << (fold))

static inline int64_t tile_pixels(const struct tile *tile) {
    return (int64_t)tile->width * tile->height;
}
