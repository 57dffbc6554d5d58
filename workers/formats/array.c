/* An array in one of a raster's own interleaves is read in place. Any other is cut into blocks, each a slab
 * that is read whole and then rearranged. */
#include "workers/formats/array.h"

#include "workers/formats/readers.h"
#include "workers/formats/transpose.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_BLOCK_BYTES = 256 << 10, /* turns within the processor's cache */
    SPILLED_BLOCK_BYTES = 8 << 20, /* wide enough that a few of its rows are worth a read */
    BLOCK_MOST_BYTES = 256 << 20,
    HELD_MOST_BYTES = 256 << 20, /* a strip needs every column of a column-major array, so it is held whole */
};

struct cutter {
    const struct raster *raster;
    struct array array;
    int64_t lengths[3], block[3]; /* by enum axis */
    char *slab;
};

void array_order(struct array *array, enum band_place place, bool column_major) {
    enum axis next = AXIS_ROW;
    for (int i = 0; i < 3; i++)
        array->axes[column_major ? 2 - i : i] = i == (int)place ? AXIS_BAND : next++;
}

static int place_of(const struct array *array, enum axis axis) {
    return array->axes[0] == axis ? 0 : array->axes[1] == axis ? 1 : 2;
}

bool array_set_shape(struct scope *scope, struct raster *raster, const struct array *array,
                     const int64_t lengths[3], enum sample_type type, struct band_tables *tables,
                     struct error *err) {
    return raster_set_shape(scope, raster, lengths[place_of(array, AXIS_COLUMN)],
                            lengths[place_of(array, AXIS_ROW)], lengths[place_of(array, AXIS_BAND)], type,
                            tables, err);
}

bool array_read(const struct file *file, const struct array_source *source, const int64_t lengths[3],
                int size, const struct slab *slab, void *to, struct error *err) {
    if (source->read)
        return source->read(source->context, slab, to, err);
    int64_t line = slab->count[2] * size, inner = source->pitches[1] ? source->pitches[1] : lengths[2] * size;
    int64_t outer = source->pitches[0] ? source->pitches[0] : lengths[1] * inner;
    int64_t lines = slab->count[0] * slab->count[1];
    int64_t together = inner != line ? 1 : slab->count[1] * line == outer ? lines : slab->count[1];
    for (int64_t i = 0; i < lines; i += together) {
        int64_t at =
            (slab->start[0] + i / slab->count[1]) * outer + (slab->start[1] + i % slab->count[1]) * inner;
        if (!blocks_read_stored(file, source->descriptor, (char *)to + i * line, together * line,
                                source->offset + (uint64_t)(at + slab->start[2] * size),
                                source->swapped ? size : 1, err))
            return false;
    }
    return true;
}

/* Joins the two axes that run through the pixels, of which a slab spans the faster. */
static void flatten(const struct array *array, struct slab *slab, int64_t lengths[3]) {
    int slower = array->axes[0] == AXIS_BAND;
    int64_t run = lengths[slower + 1], *lists[] = {slab->start, slab->count, lengths};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        lists[i][slower + 1] = lists[i][slower] * run;
        if (slower)
            lists[i][1] = lists[i][0];
        lists[i][0] = i > 0;
    }
}

/* Moves the slab's samples to their places in the block. Steps are in bytes, by enum axis. */
static void rearrange(const struct cutter *cutter, const int64_t count[3], char *to) {
    const enum axis *axes = cutter->array.axes;
    int64_t item = sample_size(cutter->raster->type), from_steps[3];
    int64_t pixel = item * count[AXIS_BAND], to_steps[3] = {pixel * cutter->block[AXIS_COLUMN], pixel, item};
    for (int64_t i = 2, step = item; i >= 0; step *= count[axes[i--]])
        from_steps[axes[i]] = step;
    if (cutter->array.upside_down) {
        to += (count[AXIS_ROW] - 1) * to_steps[AXIS_ROW];
        to_steps[AXIS_ROW] *= -1;
    }
    /* The axes along which the slab and the block are dense. Bands that lie together move as one item. */
    bool whole_pixels = count[AXIS_BAND] == 1 || axes[2] == AXIS_BAND;
    enum axis from_dense = axes[2] == AXIS_BAND ? axes[1] : axes[2];
    enum axis to_dense = whole_pixels ? AXIS_COLUMN : AXIS_BAND;
    if (from_dense == to_dense) {
        for (int64_t row = 0; row < count[AXIS_ROW]; row++)
            memcpy(to + row * to_steps[AXIS_ROW], cutter->slab + row * from_steps[AXIS_ROW],
                   (size_t)(count[AXIS_COLUMN] * pixel));
        return;
    }
    enum axis third = AXIS_ROW + AXIS_COLUMN + AXIS_BAND - from_dense - to_dense;
    for (int64_t i = 0; i < (whole_pixels ? 1 : count[third]); i++)
        transpose(&(struct transposition){to + i * to_steps[third], cutter->slab + i * from_steps[third],
                                          to_steps[from_dense], from_steps[to_dense], count[from_dense],
                                          count[to_dense], whole_pixels ? pixel : item});
}

static bool decode(void *decoder, const struct block *block, void *samples, struct error *err) {
    const struct cutter *cutter = decoder;
    const struct raster *raster = cutter->raster;
    const struct array *array = &cutter->array;
    int64_t row = array->upside_down ? raster->height - block->row - block->rows : block->row;
    int64_t start[3] = {row, block->column, block->plane}, lengths[3];
    int64_t count[3] = {block->rows, block->width, cutter->block[AXIS_BAND]};
    struct slab slab;
    for (int i = 0; i < 3; i++) {
        slab.start[i] = start[array->axes[i]];
        slab.count[i] = count[array->axes[i]];
        lengths[i] = cutter->lengths[array->axes[i]];
    }
    if (array->flat)
        flatten(array, &slab, lengths);
    if (!array_read(&raster->file, &array->source, lengths, sample_size(raster->type), &slab, cutter->slab,
                    err))
        return false;
    rearrange(cutter, count, samples);
    return true;
}

static int64_t block_bytes(const struct cutter *cutter) {
    return cutter->block[0] * cutter->block[1] * cutter->block[2] * sample_size(cutter->raster->type);
}

static void *open_cutter(const struct raster *raster, void *context, struct error *err) {
    const struct cutter *pattern = context;
    struct cutter *cutter = malloc(sizeof *cutter + (size_t)block_bytes(pattern));
    if (!cutter)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.",
                         raster->file.address);
    *cutter = *pattern;
    cutter->slab = (char *)(cutter + 1);
    return cutter;
}

/* Grows a block along one axis, by whole chunks, towards `bytes`, and so that the last is not mostly empty.
 */
static void grow(struct cutter *cutter, enum axis axis, int64_t bytes) {
    int64_t chunks = DIVIDE_UP(cutter->lengths[axis], cutter->block[axis]);
    int64_t blocks = DIVIDE_UP(chunks, DIVIDE_UP(bytes, block_bytes(cutter)));
    cutter->block[axis] = LESSER(cutter->block[axis] * DIVIDE_UP(chunks, blocks), cutter->lengths[axis]);
}

static void plan_block(struct cutter *cutter, enum axis slower, enum axis faster, int64_t bytes) {
    const struct array *array = &cutter->array;
    const int64_t *chunk = array->source.chunk;
    int64_t *block = cutter->block, *lengths = cutter->lengths;
    bool bands_first = array->axes[0] == AXIS_BAND;
    bool planar = bands_first && chunk[array->flat] <= 1;
    block[AXIS_BAND] = planar ? 1 : lengths[AXIS_BAND];
    block[faster] =
        array->source.read && faster == AXIS_COLUMN ? chunk[place_of(array, faster)] : lengths[faster];
    block[slower] = array->flat ? chunk[1 + bands_first] / lengths[faster] : chunk[place_of(array, slower)];
    block[faster] = CLAMP(block[faster], 1, lengths[faster]);
    block[slower] = CLAMP(block[slower], 1, lengths[slower]);
    grow(cutter, faster, bytes);
    /* A row of a block that is read from the cache should fill a line of the processor's. */
    int64_t line = slower == AXIS_COLUMN ? 64 * block[AXIS_ROW] : 0;
    grow(cutter, slower, GREATER(bytes, line));
    while (block_bytes(cutter) > BLOCK_MOST_BYTES && block[slower] > 1)
        block[slower] = DIVIDE_UP(block[slower], 2);
}

bool array_attach(struct scope *scope, struct raster *raster, const struct array *array, struct error *err) {
    static const struct codec codec = {open_cutter, free, decode};
    static const enum interleave interleaves[] = {INTERLEAVE_BSQ, INTERLEAVE_BIL, INTERLEAVE_BIP};
    const struct array_source *source = &array->source;
    bool by_columns = place_of(array, AXIS_COLUMN) < place_of(array, AXIS_ROW);
    if (!source->read && !by_columns && !array->upside_down && !source->pitches[0] && !source->pitches[1]) {
        raster->interleave = interleaves[raster->bands > 1 ? place_of(array, AXIS_BAND) : 0];
        return blocks_attach_dense(scope, raster, source->descriptor, source->offset, source->swapped, err);
    }
    struct cutter *cutter = SCOPE_NEW(scope, struct cutter, 1, err);
    if (!cutter)
        return false;
    *cutter = (struct cutter){raster, *array, .lengths = {raster->height, raster->width, raster->bands}};
    bool spills = source->read || (by_columns && !raster_fits(raster, HELD_MOST_BYTES));
    plan_block(cutter, by_columns ? AXIS_COLUMN : AXIS_ROW, by_columns ? AXIS_ROW : AXIS_COLUMN,
               spills ? SPILLED_BLOCK_BYTES : SMALL_BLOCK_BYTES);
    raster->interleave = cutter->block[AXIS_BAND] == 1 ? INTERLEAVE_BSQ : INTERLEAVE_BIP;
    struct block_grid grid = {cutter->block[AXIS_COLUMN], cutter->block[AXIS_ROW], .codec = &codec,
                              .context = cutter,          .spills = spills,        .serial = source->read};
    if (!blocks_attach(scope, raster, &grid, err))
        return false;
    raster->block_rows = 1;     /* the cache holds a whole row of blocks, so callers need not */
    raster->is_encoded = false; /* it is stored plainly, or spills */
    return true;
}
