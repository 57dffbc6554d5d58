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
    bool spills; /* each is decoded once, into a temporary file; so are those of which a row is too large */
    bool serial; /* they are decoded one at a time, within a row of blocks in the order of their indices */
    /* Or stored ones: */
    int descriptor;
    const uint64_t *offsets; /* by block index; or NULL, where whole blocks follow each other from: */
    uint64_t first_offset;
    bool swapped; /* in the other byte order than the host's */
    /* NULL, or called with `context` before rows are read. */
    bool (*prepare)(void *context, int64_t first_row, int64_t end_row, struct error *err);
};

/* A grid whose blocks each gather so many of the file's that calls cost little beside decoding. */
struct block_grid blocks_group(const struct raster *raster, int64_t width, int64_t height);

/* The block that is `x` across and `y` down. */
struct block block_at(const struct raster *raster, const struct block_grid *grid, int plane, int64_t x,
                      int64_t y);

/* The most that a raster keeps of decoded blocks between strips. */
#define BLOCK_CACHE_BYTES (INT64_C(768) << 20)

/* Sets the raster's `read` and `block_rows`. Its size, type and interleave must be set: BSQ has a plane to
 * a band, and the others one plane. A BIL block spans the raster's width. */
bool blocks_attach(struct scope *scope, struct raster *raster, const struct block_grid *grid,
                   struct error *err);

/* Refuses a raster that is too large for its file: a few bytes of a sparse or well-compressed one can claim
 * hours of work. blocks_attach does this for encoded blocks. */
bool blocks_check_expansion(const struct raster *raster, struct error *err);

/* As blocks_attach, which calls it for encoded blocks that spill. */
bool spill_attach(struct scope *scope, struct raster *raster, const struct block_grid *grid,
                  struct error *err);

/* As blocks_attach, for a file that holds the whole raster, densely packed, from `offset` on. */
bool blocks_attach_dense(struct scope *scope, struct raster *raster, int descriptor, uint64_t offset,
                         bool swapped, struct error *err);

/* Puts samples of `size` bytes into the other byte order; 1 leaves them. */
void samples_swap(void *samples, int64_t bytes, int size);

/* Reads exactly `bytes`, and swaps them as samples_swap does. */
bool blocks_read_stored(const struct file *file, int descriptor, void *to, int64_t bytes, uint64_t offset,
                        int swap_size, struct error *err);
