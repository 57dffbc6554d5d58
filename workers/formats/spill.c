/* Decodes blocks once, a row of them at a time, into a temporary file, from which strips are then read as
 * from any stored raster. This keeps time linear and memory flat where a row of blocks is too large to hold,
 * or where the decoder cannot be shared out. */
#include "workers/formats/readers.h"
#include "workers/formats/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    IN_MEMORY_BYTES = 64 << 20, /* a smaller file is kept in memory */
    TEAM_BYTES = 256 << 20,     /* of blocks that are being decoded at once */
};

struct spill {
    const struct raster *raster;
    struct block_grid encoded;
    int descriptor, planes;
    int64_t across, down, pitch;
    pthread_mutex_t lock; /* guards the rest */
    bool *done;           /* by row of blocks */
    struct error failure; /* a decoder that failed may have lost its place, so none is asked again */
};

static bool no_room(const struct raster *raster, int code, struct error *err) {
    return FAIL(err, ERROR_STORAGE, raster->file.field,
                "%s is stored in an order that needs a temporary copy of %.1f GB, which the server cannot "
                "write: %s. Save it as ENVI, or as a GeoTIFF of strips.",
                raster->file.address, (double)raster_bytes(raster) / 1e9, strerror(code));
}

static bool store(const struct spill *spill, const struct block *block, const char *samples,
                  struct error *err) {
    int64_t bytes = block->rows * spill->pitch, offset = block->index * spill->encoded.height * spill->pitch;
    int cause = write_at(spill->descriptor, samples, bytes, offset);
    return !cause || no_room(spill->raster, cause, err);
}

/* The blocks of a row, which threads take in the order of their indices. */
struct row_work {
    int64_t y, count;
    _Atomic int64_t next;
    pthread_mutex_t turn; /* at a serial decoder */
};

/* Leaves a block of no rows when none is left. */
static bool decode_next(const struct spill *spill, struct row_work *work, void *decoder, struct block *block,
                        char *samples, struct error *err) {
    const struct raster *raster = spill->raster;
    int64_t task = work->next++;
    block->rows = 0;
    if (task >= work->count)
        return true;
    *block = block_at(raster, &spill->encoded, (int)(task / spill->across), task % spill->across, work->y);
    /* Where one row of blocks is the whole raster, the first strip takes as long as all the rest. */
    bool decoded = (spill->down > 1 || !raster->progress ||
                    raster->progress(raster->watcher, 0, "unpacking the image", err)) &&
                   spill->encoded.codec->decode(decoder, block, samples, err);
    if (!decoded)
        work->next = work->count;
    return decoded;
}

/* One thread's share. */
static bool spill_blocks(const struct spill *spill, struct row_work *work, struct error *err) {
    SCOPED struct scope local = {0};
    const struct raster *raster = spill->raster;
    const struct block_grid *grid = &spill->encoded;
    char *samples = scope_alloc(&local, (size_t)grid->height, (size_t)spill->pitch, err);
    void *decoder = samples ? grid->codec->open(raster, grid->context, err) : NULL;
    if (!decoder || !scope_defer(&local, grid->codec->close, decoder, err))
        return false;
    for (;;) {
        struct block block;
        if (grid->serial)
            (void)pthread_mutex_lock(&work->turn);
        bool decoded = decode_next(spill, work, decoder, &block, samples, err);
        if (grid->serial)
            (void)pthread_mutex_unlock(&work->turn);
        if (!decoded || block.rows == 0)
            return decoded;
        if (!store(spill, &block, samples, err))
            return false;
    }
}

/* Two threads take turns at a serial decoder, so that one stores a block while the other decodes. */
static void spill_row(struct spill *spill, int64_t y) {
    struct row_work work = {y, spill->planes * spill->across, .turn = PTHREAD_MUTEX_INITIALIZER};
    int64_t fitting = TEAM_BYTES / (spill->pitch * spill->encoded.height);
    int64_t useful = spill->encoded.serial ? LESSER(work.count, 2) : work.count;
    int threads = (int)CLAMP(LESSER(useful, fitting), 1, omp_get_max_threads());
    atomic_bool failed = false;
#pragma omp parallel num_threads(threads) if (threads > 1 && !omp_in_parallel())
    {
        struct error mine;
        if (!spill_blocks(spill, &work, &mine) && !atomic_exchange(&failed, true)) {
            spill->failure = mine;
            work.next = work.count;
        }
    }
    spill->done[y] = !failed;
}

static bool prepare(void *context, int64_t first_row, int64_t end_row, struct error *err) {
    struct spill *spill = context;
    (void)pthread_mutex_lock(&spill->lock);
    for (int64_t y = first_row / spill->encoded.height; y * spill->encoded.height < end_row; y++)
        if (!spill->done[y] && spill->failure.kind == ERROR_NONE)
            spill_row(spill, y);
    bool ok = spill->failure.kind == ERROR_NONE;
    if (!ok)
        *err = spill->failure;
    (void)pthread_mutex_unlock(&spill->lock);
    return ok;
}

static void close_spill(void *spill) {
    (void)close(((struct spill *)spill)->descriptor);
}

static void remove_file(void *path) {
    (void)unlink(path);
}

/* A file on disk keeps its name while it is in use, so that the daemon sees how much room the job takes. */
static bool create_file(struct scope *scope, struct spill *spill, struct error *err) {
    const struct raster *raster = spill->raster;
    struct statvfs disk;
    if (raster_fits(raster, IN_MEMORY_BYTES) || !raster->file.scratch) {
        spill->descriptor = memfd_create("spill", MFD_CLOEXEC);
    } else {
        if (statvfs(raster->file.scratch, &disk) == 0 &&
            (double)disk.f_bavail * (double)disk.f_frsize < (double)raster_bytes(raster))
            return no_room(raster, ENOSPC, err);
        char *path = scope_printf(scope, err, "%s/spill-XXXXXX", raster->file.scratch);
        if (!path)
            return false;
        spill->descriptor = mkostemp(path, O_CLOEXEC);
        if (spill->descriptor >= 0 && !scope_defer(scope, remove_file, path, err)) {
            close_spill(spill);
            return false;
        }
    }
    return spill->descriptor >= 0 ? scope_defer(scope, close_spill, spill, err) : no_room(raster, errno, err);
}

bool spill_attach(struct scope *scope, struct raster *raster, const struct block_grid *grid,
                  struct error *err) {
    struct spill *spill = SCOPE_NEW(scope, struct spill, 1, err);
    if (!spill)
        return false;
    int planes = raster->interleave == INTERLEAVE_BSQ ? raster->bands : 1;
    *spill = (struct spill){raster,
                            *grid,
                            .planes = planes,
                            DIVIDE_UP(raster->width, grid->width),
                            DIVIDE_UP(raster->height, grid->height),
                            grid->width * (raster->bands / planes) * sample_size(raster->type),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(spill->done = SCOPE_NEW(scope, bool, (size_t)spill->down, err)) || !create_file(scope, spill, err))
        return false;
    struct block_grid stored = {grid->width, grid->height, .context = spill, .descriptor = spill->descriptor,
                                .prepare = prepare};
    return blocks_attach(scope, raster, &stored, err);
}
