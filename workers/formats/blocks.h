/* Every format is a grid of blocks, stored or encoded. This assembles strips from them, in parallel. */
#pragma once
#include "workers/formats/raster.h"

/* A block holds one band, or all bands where there is one plane. Its rows are as far apart as a whole block
 * is wide, even where it is cut by the raster's edge. */
struct block {
    int plane;
    int64_t index;       /* counted across, then down, then through the planes, as in TIFF */
    int64_t column, row; /* of its first pixel */
    int64_t width, rows; /* of the part inside the raster */
};

/* A decoder serves one thread at a time, and as many are opened as threads need. */
struct codec {
    void *(*open)(const struct raster *raster, void *context, struct error *err);
    void (*close)(void *decoder);
    bool (*decode)(void *decoder, const struct block *block, void *samples, struct error *err);
};

struct block_grid {
    int64_t width, height; /* of a block */
    /* Encoded blocks: */
    const struct codec *codec;
    void *context;
    /* Or stored ones: */
    int descriptor;
    const uint64_t *offsets; /* by block index */
    bool swapped;            /* in the other byte order than the host's */
};

/* The most that a raster keeps of decoded blocks between strips, unless one block is larger. */
#define BLOCK_CACHE_BYTES (INT64_C(768) << 20)

/* Sets the raster's `reader` and `block_rows`. Its size, type and interleave must be set: BSQ has a plane to
 * a band, and the others one plane. A BIL block spans the raster's width. */
bool blocks_attach(struct scope *scope, struct raster *raster, const struct block_grid *grid,
                   struct error *err);

/* The same for a file that holds the whole raster, densely packed, from `offset` on. */
bool blocks_attach_dense(struct scope *scope, struct raster *raster, int descriptor, uint64_t offset,
                         bool swapped, struct error *err);

/* Reads exactly `bytes`, and puts samples of `swap_size` bytes into the other byte order; 1 leaves them. */
bool blocks_read_stored(const struct file *file, int descriptor, void *to, int64_t bytes, uint64_t offset,
                        int swap_size, struct error *err);
