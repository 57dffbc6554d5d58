/* Column-major arrays, as MATLAB and NumPy's Fortran order keep them. A strip of rows touches every column of
 * the file, so blocks are as tall as memory allows, and few columns wide, so that they turn within the cache.
 */
#include "workers/formats/readers.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 256 << 10,
    PANEL_BYTES = 512 << 20, /* the most that one row of blocks holds */
    VECTOR_BYTES = 16,
};

struct turner {
    const struct raster *raster;
    struct column_major array;
    int64_t item; /* bytes that move together: a sample, or all bands of a pixel */
    int64_t block_width, block_height;
    char *columns; /* a block's columns as read from the file */
};

/* Turns a square of 16 bytes a side: each round interleaves row i with row i + n/2, and log2(n) rounds of
 * that are a transposition. */
#define TURN_SQUARE(name, type, low, high)                                                  \
    static void name(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {    \
        enum { N = VECTOR_BYTES / sizeof(type) };                                           \
        type __attribute__((vector_size(VECTOR_BYTES))) rows[N], mixed[N];                  \
        for (int64_t i = 0; i < N; i++)                                                     \
            memcpy(&rows[i], from + i * from_pitch, VECTOR_BYTES);                          \
        for (int round = 1; round < N; round *= 2) {                                        \
            for (int64_t i = 0; i < N / 2; i++) {                                           \
                mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + N / 2], low);      \
                mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + N / 2], high); \
            }                                                                               \
            for (int i = 0; i < N; i++)                                                     \
                rows[i] = mixed[i];                                                         \
        }                                                                                   \
        for (int64_t i = 0; i < N; i++)                                                     \
            memcpy(to + i * to_pitch, &rows[i], VECTOR_BYTES);                              \
    }
#define PICK(...) __VA_ARGS__
TURN_SQUARE(turn_8, uint8_t, PICK(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
            PICK(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31))
TURN_SQUARE(turn_16, uint16_t, PICK(0, 8, 1, 9, 2, 10, 3, 11), PICK(4, 12, 5, 13, 6, 14, 7, 15))
TURN_SQUARE(turn_32, uint32_t, PICK(0, 4, 1, 5), PICK(2, 6, 3, 7))
TURN_SQUARE(turn_64, uint64_t, PICK(0, 2), PICK(1, 3))

typedef void turn_square(char *to, int64_t to_pitch, const char *from, int64_t from_pitch);

/* Squares of `side` items; those at the far edges overlap their neighbours. Without `square`, item by item.
 */
EVERYWHERE void turn_block(const struct turner *turner, const struct block *block, char *to, const char *from,
                           int64_t from_pitch, turn_square *square, int64_t side) {
    int64_t item = turner->item, to_pitch = turner->block_width * item;
    for (int64_t down = 0; down < block->rows; down += side)
        for (int64_t across = 0; across < block->width; across += side) {
            int64_t row = LESSER(down, block->rows - side), column = LESSER(across, block->width - side);
            char *target = to + row * to_pitch + column * item;
            const char *source = from + column * from_pitch + row * item;
            if (square)
                square(target, to_pitch, source, from_pitch);
            else
                memcpy(target, source, (size_t)item);
        }
}

static void turn(const struct turner *turner, const struct block *block, char *to, const char *from,
                 int64_t from_pitch) {
    bool fits = LESSER(block->width, block->rows) * turner->item >= VECTOR_BYTES;
    if (fits && turner->item == 1)
        turn_block(turner, block, to, from, from_pitch, turn_8, 16);
    else if (fits && turner->item == 2)
        turn_block(turner, block, to, from, from_pitch, turn_16, 8);
    else if (fits && turner->item == 4)
        turn_block(turner, block, to, from, from_pitch, turn_32, 4);
    else if (fits && turner->item == 8)
        turn_block(turner, block, to, from, from_pitch, turn_64, 2);
    else
        turn_block(turner, block, to, from, from_pitch, NULL, 1);
}

static bool decode(void *decoder, const struct block *block, void *samples, struct error *err) {
    const struct turner *turner = decoder;
    const struct raster *raster = turner->raster;
    const struct column_major *array = &turner->array;
    int64_t pitch = raster->height * turner->item, run = block->rows * turner->item;
    int64_t start = (block->plane * raster->width + block->column) * pitch + block->row * turner->item;
    if (array->memory) {
        turn(turner, block, samples, array->memory + start, pitch);
        return true;
    }
    int64_t together = run == pitch ? block->width : 1;
    for (int64_t column = 0; column < block->width; column += together)
        if (!blocks_read_stored(&raster->file, array->descriptor, turner->columns + column * run,
                                together * run, array->offset + (uint64_t)(start + column * pitch),
                                array->swapped ? sample_size(raster->type) : 1, err))
            return false;
    turn(turner, block, samples, turner->columns, run);
    return true;
}

static void *open_turner(const struct raster *raster, void *context, struct error *err) {
    const struct turner *pattern = context;
    int64_t bytes = pattern->array.memory ? 0 : pattern->block_width * pattern->block_height * pattern->item;
    struct turner *turner = malloc(sizeof *turner + (size_t)bytes);
    if (!turner)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.",
                         raster->file.address);
    *turner = *pattern;
    turner->columns = (char *)(turner + 1);
    return turner;
}

bool array_attach(struct scope *scope, struct raster *raster, const struct column_major *array,
                  struct error *err) {
    static const struct codec codec = {open_turner, free, decode};
    struct turner *turner = SCOPE_NEW(scope, struct turner, 1, err);
    if (!turner)
        return false;
    int64_t size = sample_size(raster->type),
            item = raster->interleave == INTERLEAVE_BSQ ? size : size * raster->bands;
    /* From memory a short block costs no more than a tall one. */
    int64_t tallest = array->memory ? DIVIDE_UP(128, item)
                                    : GREATER(PANEL_BYTES / (raster->width * raster->bands * size), 1);
    int64_t height = DIVIDE_UP(raster->height, DIVIDE_UP(raster->height, tallest));
    int64_t widest = GREATER(BLOCK_BYTES / (height * item), DIVIDE_UP(64, item));
    int64_t width = DIVIDE_UP(raster->width, DIVIDE_UP(raster->width, widest));
    *turner = (struct turner){raster, *array, item, width, height, NULL};
    if (!blocks_attach(scope, raster, &(struct block_grid){width, height, .codec = &codec, .context = turner},
                       err))
        return false;
    raster->block_rows = 1; /* the cache holds a whole row of blocks, so callers need not */
    return true;
}
