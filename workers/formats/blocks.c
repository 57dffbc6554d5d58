/* Assembles strips from blocks. A block that spans the strip's width goes straight into the caller's memory;
 * any other passes through a buffer of the thread's, or through the cache if the next strip will need it too.
 */
#include "workers/formats/blocks.h"

#include <cpl_vsi.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STORED_PIECE_BYTES = 1 << 20, /* stored blocks are shared out in pieces of about this size */
    PARALLEL_BYTES = 256 << 10,   /* a smaller strip is not worth waking the team */
    GROUP_BYTES = 64 << 10,
    CACHE_MAX_ROWS = 4, /* of blocks */
    CACHE_MAX_SLOTS = 1 << 18,
};

/* What one thread needs while it reads. Idle ones wait in a stack. */
struct lane {
    struct lane *next;
    void *decoder;
    char *buffer;
};

struct slot {
    pthread_mutex_t lock; /* held while decoding, so that a second thread waits for the result */
    int64_t index;        /* of the block, plus one; 0 when empty */
    char *samples;
};

struct raster_reader {
    const struct raster *raster;
    struct block_grid grid;
    int planes;
    int64_t across, down;               /* blocks in a plane */
    int64_t pixel, pitch;               /* bytes of a pixel and of a row, in a block */
    int64_t piece_rows;                 /* the most rows of a block that one task takes */
    int64_t cached_rows, cached_across; /* the cache holds so many blocks of so many rows of blocks */
    struct slot *slots;
    pthread_mutex_t lock;
    struct lane *idle;
};

struct request {
    const struct raster *raster;
    const struct raster_reader *reader;
    int64_t first, end; /* rows */
    char *data;
    int64_t pieces; /* to a block */
};

static void reader_release(void *object) {
    struct raster_reader *reader = object;
    for (struct lane *lane; (lane = reader->idle);) {
        reader->idle = lane->next;
        if (lane->decoder)
            reader->grid.codec->close(lane->decoder);
        free(lane->buffer);
        free(lane);
    }
    for (int64_t i = 0; i < reader->cached_rows * reader->cached_across; i++)
        free(reader->slots[i].samples);
}

static bool plan_cache(struct scope *scope, struct raster_reader *reader, struct error *err) {
    int64_t room = CLAMP(BLOCK_CACHE_BYTES / (reader->pitch * reader->grid.height), 1, CACHE_MAX_SLOTS);
    int64_t across = LESSER(reader->across * reader->planes, room);
    int64_t rows = LESSER(room / across, LESSER(reader->down, CACHE_MAX_ROWS));
    if (!(reader->slots = SCOPE_NEW(scope, struct slot, (size_t)(rows * across), err)))
        return false;
    for (int64_t i = 0; i < rows * across; i++)
        (void)pthread_mutex_init(&reader->slots[i].lock, NULL);
    reader->cached_rows = rows;
    reader->cached_across = across;
    return true;
}

bool blocks_check_expansion(const struct raster *raster, struct error *err) {
    VSIStatBufL status;
    if (raster_bytes(raster) <= RASTER_FREE_BYTES || VSIStatL(raster->file.path, &status) != 0 ||
        raster_bytes(raster) / RASTER_MAX_EXPANSION <= status.st_size)
        return true;
    return FAIL(
        err, ERROR_TOO_LARGE, raster->file.field,
        "%s has %lld bytes, but claims %.1f GB of pixels. Past 4 GiB, the limit is %d times the size of "
        "the file. Crop it to its data, or save it uncompressed.",
        raster->file.address, (long long)status.st_size, (double)raster_bytes(raster) / 1e9,
        RASTER_MAX_EXPANSION);
}

static bool read_rows(void *context, int64_t first_row, int64_t rows, void *data, struct error *err);

bool blocks_attach(struct scope *scope, struct raster *raster, const struct block_grid *grid,
                   struct error *err) {
    struct raster_reader *reader = SCOPE_NEW(scope, struct raster_reader, 1, err);
    if (!reader)
        return false;
    reader->raster = raster;
    reader->grid = *grid;
    reader->planes = raster->interleave == INTERLEAVE_BSQ ? raster->bands : 1;
    reader->pixel = (int64_t)sample_size(raster->type) * (raster->bands / reader->planes);
    reader->pitch = reader->pixel * grid->width;
    if (grid->width < 1 || grid->height < 1 ||
        (double)reader->pitch * (double)(grid->codec ? grid->height : 1) > (double)RASTER_MAX_BLOCK_BYTES)
        return FAIL(err, ERROR_TOO_LARGE, raster->file.field,
                    "%s has blocks of %" PRId64 " x %" PRId64 " pixels, past the limit of 1 GiB a block. "
                    "Save it with smaller tiles or strips.",
                    raster->file.address, grid->width, grid->height);
    reader->across = DIVIDE_UP(raster->width, grid->width);
    reader->down = DIVIDE_UP(raster->height, grid->height);
    if (grid->codec && !blocks_check_expansion(raster, err))
        return false;
    if (grid->codec && (grid->spills ||
                        reader->across * reader->planes > BLOCK_CACHE_BYTES / (reader->pitch * grid->height)))
        return spill_attach(scope, raster, grid, err);
    reader->piece_rows =
        grid->codec ? grid->height : CLAMP(STORED_PIECE_BYTES / reader->pitch, 1, grid->height);
    (void)pthread_mutex_init(&reader->lock, NULL);
    raster->read = read_rows;
    raster->context = reader;
    raster->is_encoded = grid->codec != NULL;
    raster->is_plain = !grid->codec && !grid->prepare && reader->across == 1;
    raster->block_rows = grid->codec ? LESSER(grid->height, raster->height) : 1;
    return (!grid->codec || plan_cache(scope, reader, err)) &&
           scope_defer(scope, reader_release, reader, err);
}

bool blocks_attach_dense(struct scope *scope, struct raster *raster, int descriptor, uint64_t offset,
                         bool swapped, struct error *err) {
    struct block_grid grid = {raster->width, raster->height, .descriptor = descriptor, .first_offset = offset,
                              .swapped = swapped};
    return blocks_attach(scope, raster, &grid, err);
}

#define SWAP_ALL(bits)                                 \
    for (int64_t i = 0; i < bytes / ((bits) / 8); i++) \
    ((uint##bits##_t *)samples)[i] = __builtin_bswap##bits(((uint##bits##_t *)samples)[i])

void samples_swap(void *samples, int64_t bytes, int size) {
    if (size == 2)
        SWAP_ALL(16);
    else if (size == 4)
        SWAP_ALL(32);
    else if (size == 8)
        SWAP_ALL(64);
}

bool blocks_read_stored(const struct file *file, int descriptor, void *to, int64_t bytes, uint64_t offset,
                        int swap_size, struct error *err) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t count = pread(descriptor, (char *)to + done, (size_t)(bytes - done), (off_t)offset + done);
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            return FAIL(err, ERROR_FILE, file->field, "%s cannot be read: %s.", file->address,
                        count ? strerror(errno) : "it ends too early");
    }
    samples_swap(to, bytes, swap_size);
    return true;
}

static bool out_of_memory(struct error *err) {
    return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory left for reading a raster.");
}

static bool have_buffer(const struct raster_reader *reader, char **buffer, struct error *err) {
    return *buffer || (*buffer = malloc((size_t)(reader->pitch * reader->piece_rows))) || out_of_memory(err);
}

static struct lane *lane_take(struct raster_reader *reader, struct error *err) {
    (void)pthread_mutex_lock(&reader->lock);
    struct lane *lane = reader->idle;
    if (lane)
        reader->idle = lane->next;
    (void)pthread_mutex_unlock(&reader->lock);
    if (!lane && !(lane = calloc(1, sizeof *lane)))
        (void)out_of_memory(err);
    return lane;
}

static void lane_return(struct raster_reader *reader, struct lane *lane) {
    (void)pthread_mutex_lock(&reader->lock);
    lane->next = reader->idle;
    reader->idle = lane;
    (void)pthread_mutex_unlock(&reader->lock);
}

static bool decode(const struct raster_reader *reader, struct lane *lane, const struct block *block,
                   void *samples, struct error *err) {
    const struct raster *raster = reader->raster;
    const struct block_grid *grid = &reader->grid;
    return (lane->decoder || (lane->decoder = grid->codec->open(raster, grid->context, err))) &&
           grid->codec->decode(lane->decoder, block, samples, err);
}

/* Where a row of the raster, within the block's columns, lies in the strip. */
static char *destination(const struct request *request, const struct block *block, int64_t row) {
    int64_t line = block->plane * (request->end - request->first) + row - request->first;
    return request->data + (line * request->raster->width + block->column) * request->reader->pixel;
}

static void scatter(const struct request *request, const struct block *block, int64_t first, int64_t end,
                    const char *from) {
    const struct raster_reader *reader = request->reader;
    for (int64_t row = first; row < end; row++, from += reader->pitch)
        memcpy(destination(request, block, row), from, (size_t)(block->width * reader->pixel));
}

static bool read_stored(const struct request *request, struct lane *lane, const struct block *block,
                        int64_t first, int64_t end, struct error *err) {
    const struct raster *raster = request->raster;
    const struct raster_reader *reader = request->reader;
    bool direct = reader->grid.width == raster->width;
    if (!direct && !have_buffer(reader, &lane->buffer, err))
        return false;
    uint64_t offset =
        reader->grid.offsets
            ? reader->grid.offsets[block->index]
            : reader->grid.first_offset + (uint64_t)(block->index * reader->grid.height * reader->pitch);
    offset += (uint64_t)((first - block->row) * reader->pitch);
    if (!blocks_read_stored(&raster->file, reader->grid.descriptor,
                            direct ? destination(request, block, first) : lane->buffer,
                            (end - first) * reader->pitch, offset,
                            reader->grid.swapped ? sample_size(raster->type) : 1, err))
        return false;
    if (!direct)
        scatter(request, block, first, end, lane->buffer);
    return true;
}

/* The block's slot, or NULL. Sets *keeps if the strip cuts through blocks and a neighbouring strip may want
 * this one. That includes the last whole row of blocks, because strips may overlap. */
static struct slot *slot_for(const struct request *request, const struct block *block, bool *keeps) {
    const struct raster_reader *reader = request->reader;
    int64_t height = reader->grid.height, row = block->row / height;
    int64_t place = block->plane * reader->across + block->column / reader->grid.width;
    bool cuts = request->first % height || (request->end % height && request->end < request->raster->height);
    bool inner = row > request->first / height && row < (request->end - 1) / height - 1;
    *keeps = cuts && !inner;
    if (place >= reader->cached_across)
        return NULL;
    return &reader->slots[row % reader->cached_rows * reader->cached_across + place];
}

static bool read_encoded(const struct request *request, struct lane *lane, const struct block *block,
                         int64_t first, int64_t end, struct error *err) {
    const struct raster *raster = request->raster;
    const struct raster_reader *reader = request->reader;
    int64_t skipped = (first - block->row) * reader->pitch;
    bool keeps;
    struct slot *slot = slot_for(request, block, &keeps);
    if (slot) {
        (void)pthread_mutex_lock(&slot->lock);
        bool ok = slot->index == block->index + 1;
        if (!ok && keeps) {
            ok = have_buffer(reader, &slot->samples, err) && decode(reader, lane, block, slot->samples, err);
            slot->index = ok ? block->index + 1 : 0;
        }
        if (ok)
            scatter(request, block, first, end, slot->samples + skipped);
        (void)pthread_mutex_unlock(&slot->lock);
        if (ok || keeps)
            return ok;
    }
    if (reader->grid.width == raster->width && end - first == block->rows)
        return decode(reader, lane, block, destination(request, block, first), err);
    if (!have_buffer(reader, &lane->buffer, err) || !decode(reader, lane, block, lane->buffer, err))
        return false;
    scatter(request, block, first, end, lane->buffer + skipped);
    return true;
}

struct block_grid blocks_group(const struct raster *raster, int64_t width, int64_t height) {
    double bytes = (double)width * (double)height * sample_size(raster->type) *
                   (raster->interleave == INTERLEAVE_BSQ ? 1 : raster->bands);
    if (bytes < 1 || 2 * bytes > GROUP_BYTES)
        return (struct block_grid){width, .height = height};
    int64_t count = GROUP_BYTES / (int64_t)bytes, across = LESSER(count, DIVIDE_UP(raster->width, width));
    return (struct block_grid){width * across,
                               .height = height * LESSER(count / across, DIVIDE_UP(raster->height, height))};
}

struct block block_at(const struct raster *raster, const struct block_grid *grid, int plane, int64_t x,
                      int64_t y) {
    int64_t column = x * grid->width, row = y * grid->height;
    return (struct block){
        plane,
        (plane * DIVIDE_UP(raster->height, grid->height) + y) * DIVIDE_UP(raster->width, grid->width) + x,
        column,
        row,
        LESSER(grid->width, raster->width - column),
        LESSER(grid->height, raster->height - row)};
}

/* Tasks count through a block's pieces, then across, then through the planes, then down. */
static bool run_task(const struct request *request, struct lane *lane, int64_t task, struct error *err) {
    const struct raster *raster = request->raster;
    const struct raster_reader *reader = request->reader;
    const struct block_grid *grid = &reader->grid;
    int64_t number = task / request->pieces, x = number % reader->across;
    int64_t y = request->first / grid->height + number / reader->across / reader->planes;
    struct block block = block_at(raster, grid, (int)(number / reader->across % reader->planes), x, y);
    int64_t first = GREATER(block.row, request->first) + task % request->pieces * reader->piece_rows;
    int64_t end = LESSER(LESSER(block.row + block.rows, request->end), first + reader->piece_rows);
    return first >= end || (grid->codec ? read_encoded : read_stored)(request, lane, &block, first, end, err);
}

/* Programs print the largest float too short, as -3.402823e+38, and then fill with either number. */
static void blank_extremes(const struct raster *raster, float *samples, int64_t count) {
    double nodata = raster->coding[0].nodata;
    if (raster->type != SAMPLE_F32 || !(fabs(nodata) > 0.99999 * FLT_MAX && fabs(nodata) < FLT_MAX))
        return;
    float extreme = nodata < 0 ? -FLT_MAX : FLT_MAX;
    for (int64_t i = 0; i < count; i++)
        samples[i] = samples[i] == extreme ? NAN : samples[i];
}

static bool read_rows(void *context, int64_t first_row, int64_t rows, void *data, struct error *err) {
    struct raster_reader *reader = context;
    const struct raster *raster = reader->raster;
    if (reader->grid.prepare && !reader->grid.prepare(reader->grid.context, first_row, first_row + rows, err))
        return false;
    int64_t height = reader->grid.height;
    struct request request = {raster,           reader, first_row,
                              first_row + rows, data,   DIVIDE_UP(LESSER(rows, height), reader->piece_rows)};
    int64_t block_rows = (request.end - 1) / height - first_row / height + 1;
    int64_t tasks = block_rows * reader->planes * reader->across * request.pieces;
    int64_t bytes =
        (reader->grid.codec ? block_rows * height : rows) * raster->width * reader->pixel * reader->planes;
    _Atomic int64_t next = 0;
    atomic_bool failed = false;
#pragma omp parallel if (tasks > 1 && bytes >= PARALLEL_BYTES && !omp_in_parallel())
    {
        struct error mine;
        struct lane *lane = lane_take(reader, &mine);
        bool ok = lane != NULL;
        for (int64_t task; ok && !failed && (task = next++) < tasks;)
            ok = run_task(&request, lane, task, &mine);
        if (!ok && !atomic_exchange(&failed, true))
            *err = mine;
        if (lane)
            lane_return(reader, lane);
    }
    blank_extremes(raster, data, failed ? 0 : rows * raster->width * raster->bands);
    return !failed;
}
