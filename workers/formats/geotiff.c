/* Writes a GeoTIFF's pixels, a plane to a band, past GDAL and its block cache.
 *
 * Plain rows go straight to their place in the file. There the strips of all bands for the same rows lie
 * together, so that a job writes its file from start to end and megabytes at a time, which is up to three
 * times as fast. A compressed strip is deflated by whichever thread completes it, and waits in a nameless
 * spool file until the end, when the strips are copied in order: so the file does not depend on the order of
 * the writes, and memory holds only the strips that are part-written.
 *
 * Another process's part has a named spool, beside the file. It ends with the strips that the part wrote only
 * some rows of, as they are, then its table of strips, then its count of rows. */
#include "workers/formats/geotiff.h"
#include "workers/formats/geotiff_header.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { STRIP_BYTES = 128 << 10, EXTENT_BYTES = 1 << 20, PIXEL_ALIGNMENT = 4096 };

/* Plain strips shrink so that those of all bands fit a job's own strip, while they are neither tiny nor too
 * many to read. */
enum { ALL_BANDS_BYTES = 8 << 20, LEAST_STRIP_BYTES = 16 << 10, USUAL_MOST_STRIPS = 1 << 22 };

/* Pieces that follow one another in a plain file. */
enum { RUN_PIECES = 256, RUN_BYTES = 4 << 20 };
struct run {
    int64_t begin, end;
    int count;
    struct iovec pieces[RUN_PIECES];
};

struct packed_strip {
    uint8_t *pixels; /* while it is part-written */
    int64_t rows_written;
    int64_t offset, size; /* in the spool */
    int spool;            /* ours, or a part's */
};

struct geotiff {
    struct geotiff_header header;
    struct scope *scope;
    const char *path;
    int file, spool;
    int64_t bands, height, row_bytes, strip_rows, strips_per_band, strip_count;
    int64_t pixels_offset;
    _Atomic int64_t rows_missing, spool_size;
    _Atomic int32_t *filled;     /* for a plain file that we created, the bytes written of each extent */
    struct packed_strip *packed; /* NULL for a plain file */
    pthread_mutex_t lock;        /* guards the pixels and rows_written of packed strips */
};

/* `cause` is an errno value, or 0 for success. */
static bool check(int cause, struct error *err) {
    if (cause == ENOSPC || cause == EDQUOT)
        return FAIL(err, ERROR_STORAGE, NULL,
                    "The server's disk has no room for the result. Delete files or jobs, and try again.");
    return !cause || FAIL(err, cause == ENOMEM ? ERROR_MEMORY : ERROR_STORAGE, NULL,
                          "The result could not be written: %s.", strerror(cause));
}

/* Uses up the pieces. */
static int write_pieces(int file, struct iovec *pieces, int count, int64_t offset) {
    while (count > 0) {
        ssize_t step = pwritev(file, pieces, count, offset);
        if (step < 0 && errno != EINTR)
            return errno;
        size_t done = GREATER(step, 0);
        for (offset += (int64_t)done; count > 0 && done >= pieces->iov_len; count--)
            done -= pieces++->iov_len;
        if (count > 0)
            *pieces = (struct iovec){(char *)pieces->iov_base + done, pieces->iov_len - done};
    }
    return 0;
}

static int write_at(int file, const uint8_t *bytes, int64_t size, int64_t offset) {
    return write_pieces(file, &(struct iovec){(void *)bytes, (size_t)size}, 1, offset);
}

static int read_at(int file, void *bytes, int64_t size, int64_t offset) {
    return pread(file, bytes, (size_t)size, offset) == size ? 0 : EIO;
}

static int64_t rows_in_strip(const struct geotiff *geotiff, int64_t strip) {
    return LESSER(geotiff->strip_rows,
                  geotiff->height - strip % geotiff->strips_per_band * geotiff->strip_rows);
}

static int64_t plain_offset(const struct geotiff *geotiff, int64_t strip) {
    int64_t band = strip / geotiff->strips_per_band,
            top = strip % geotiff->strips_per_band * geotiff->strip_rows;
    return geotiff->pixels_offset +
           (top * geotiff->bands + band * rows_in_strip(geotiff, strip)) * geotiff->row_bytes;
}

static void release(void *object) {
    struct geotiff *geotiff = object;
    for (int64_t strip = 0; geotiff->packed && strip < geotiff->strip_count; strip++)
        free(geotiff->packed[strip].pixels);
    free(geotiff->packed);
    free(geotiff->filled);
    if (geotiff->file >= 0)
        (void)close(geotiff->file);
    if (geotiff->spool >= 0)
        (void)close(geotiff->spool);
}

/* Reserving the space finds a full disk before the work is done, and makes the writes cheaper. Where that
 * cannot be done the file still needs its size: past the end, an NFS client pads what it writes with zeros,
 * over the rows of another host. */
static int prepare_plain(struct geotiff *geotiff) {
    geotiff->pixels_offset = ROUND_UP(geotiff->header.size, PIXEL_ALIGNMENT);
    int64_t end = geotiff->pixels_offset + geotiff->bands * geotiff->height * geotiff->row_bytes;
    for (int64_t strip = 0; strip < geotiff->strip_count; strip++)
        geotiff_header_place(&geotiff->header, strip, plain_offset(geotiff, strip),
                             rows_in_strip(geotiff, strip) * geotiff->row_bytes);
    if (!(geotiff->filled = calloc((size_t)DIVIDE_UP(end, EXTENT_BYTES), sizeof *geotiff->filled)))
        return ENOMEM;
    if (fallocate(geotiff->file, 0, 0, end) == 0)
        return 0;
    return (errno == EOPNOTSUPP || errno == EINTR) && ftruncate(geotiff->file, end) == 0 ? 0 : errno;
}

static int prepare_packed(struct geotiff *geotiff, const char *path) {
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%s.XXXXXX", path);
    geotiff->spool = mkostemp(name, O_CLOEXEC);
    if (geotiff->spool < 0 || unlink(name) != 0)
        return errno;
    return 0;
}

/* All but the header and the files. */
static struct geotiff *lay_out(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                               struct error *err) {
    struct geotiff *geotiff = SCOPE_NEW(scope, struct geotiff, 1, err);
    if (!geotiff)
        return NULL;
    *geotiff = (struct geotiff){.scope = scope,
                                .path = scope_printf(scope, err, "%s", path),
                                .file = -1,
                                .spool = -1,
                                .bands = layout->bands,
                                .height = layout->height,
                                .row_bytes = layout->width * sample_size(layout->type),
                                .rows_missing = layout->height * layout->bands,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    bool is_plain = !layout->compress && !layout->legend;
    int64_t least =
        GREATER(LEAST_STRIP_BYTES, geotiff->rows_missing * geotiff->row_bytes / USUAL_MOST_STRIPS);
    int64_t strip_bytes = is_plain ? CLAMP(ALL_BANDS_BYTES / layout->bands, least, STRIP_BYTES) : STRIP_BYTES;
    geotiff->strip_rows = LESSER(nesting_rows(strip_bytes / geotiff->row_bytes), layout->height);
    geotiff->strips_per_band = DIVIDE_UP(layout->height, geotiff->strip_rows);
    geotiff->strip_count = geotiff->strips_per_band * layout->bands;
    if (!geotiff->path || !scope_defer(scope, release, geotiff, err))
        return NULL;
    if (is_plain)
        return geotiff;
    geotiff->packed = calloc((size_t)geotiff->strip_count, sizeof *geotiff->packed);
    return check(geotiff->packed ? 0 : ENOMEM, err) ? geotiff : NULL;
}

struct geotiff *geotiff_create(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                               struct error *err) {
    struct geotiff *geotiff = lay_out(scope, path, layout, err);
    struct geotiff_layout resolved = *layout;
    resolved.compress = geotiff && geotiff->packed;
    if (!geotiff || !geotiff_header_make(scope, &resolved, geotiff->strip_rows, &geotiff->header, err))
        return NULL;
    geotiff->file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int cause = geotiff->file < 0   ? errno
                : resolved.compress ? prepare_packed(geotiff, path)
                                    : prepare_plain(geotiff);
    return check(cause, err) ? geotiff : NULL;
}

static int spool_bytes(struct geotiff *geotiff, struct packed_strip *packed, const uint8_t *bytes,
                       int64_t size) {
    packed->size = size;
    packed->offset = atomic_fetch_add(&geotiff->spool_size, size);
    packed->spool = geotiff->spool;
    return write_at(geotiff->spool, bytes, size, packed->offset);
}

static int spool_strip(struct geotiff *geotiff, int64_t strip, const uint8_t *pixels) {
    size_t size = (size_t)(rows_in_strip(geotiff, strip) * geotiff->row_bytes),
           room = size + size / 1024 + 64;
    struct isal_zstream *stream = malloc(sizeof *stream + ISAL_DEF_LVL1_DEFAULT + room);
    if (!stream)
        return ENOMEM;
    isal_deflate_stateless_init(stream);
    stream->level = 1, stream->gzip_flag = IGZIP_ZLIB, stream->end_of_stream = true;
    stream->level_buf = (uint8_t *)(stream + 1), stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
    stream->next_in = (uint8_t *)pixels, stream->avail_in = (uint32_t)size;
    uint8_t *bytes = stream->next_out = stream->level_buf + stream->level_buf_size;
    stream->avail_out = (uint32_t)room;
    int cause = isal_deflate_stateless(stream) == COMP_OK
                    ? spool_bytes(geotiff, &geotiff->packed[strip], bytes, stream->total_out)
                    : EOVERFLOW;
    free(stream);
    return cause;
}

/* Takes `rows` rows of a strip, from its row `first`. */
static int pack_rows(struct geotiff *geotiff, int64_t strip, int64_t first, int64_t rows,
                     const uint8_t *data) {
    int64_t all_rows = rows_in_strip(geotiff, strip);
    if (rows == all_rows)
        return spool_strip(geotiff, strip, data);
    struct packed_strip *packed = &geotiff->packed[strip];
    pthread_mutex_lock(&geotiff->lock);
    uint8_t *pixels = packed->pixels ? packed->pixels : calloc((size_t)all_rows, (size_t)geotiff->row_bytes);
    if (pixels)
        memcpy(pixels + first * geotiff->row_bytes, data, (size_t)(rows * geotiff->row_bytes));
    packed->rows_written += rows;
    bool complete = packed->rows_written == all_rows;
    packed->pixels = complete ? NULL : pixels;
    pthread_mutex_unlock(&geotiff->lock);
    if (!pixels)
        return ENOMEM;
    if (!complete)
        return 0;
    int cause = spool_strip(geotiff, strip, pixels);
    free(pixels);
    return cause;
}

/* Sends the extents that a write completes on their way to the disk, which leaves little for the job's sync.
 */
static void write_behind(struct geotiff *geotiff, int64_t begin, int64_t end) {
    int64_t first = end, last = begin;
    for (int64_t at = begin / EXTENT_BYTES * EXTENT_BYTES; geotiff->filled && at < end; at += EXTENT_BYTES) {
        int32_t added = (int32_t)(LESSER(end, at + EXTENT_BYTES) - GREATER(begin, at));
        int32_t filled = atomic_fetch_add(&geotiff->filled[at / EXTENT_BYTES], added) + added;
        if (filled == EXTENT_BYTES)
            first = LESSER(first, at), last = at + EXTENT_BYTES;
    }
    if (first < last)
        (void)sync_file_range(geotiff->file, first, last - first, SYNC_FILE_RANGE_WRITE);
}

static int write_run(struct geotiff *geotiff, struct run *run) {
    int cause = write_pieces(geotiff->file, run->pieces, run->count, run->begin);
    write_behind(geotiff, run->begin, run->end);
    return cause;
}

/* As pack_rows. They wait in the run while it can grow. */
static int add_to_run(struct geotiff *geotiff, struct run *run, int64_t strip, int64_t first, int64_t rows,
                      const uint8_t *data) {
    int64_t offset = plain_offset(geotiff, strip) + first * geotiff->row_bytes,
            size = rows * geotiff->row_bytes;
    int cause = 0;
    if (offset != run->end || run->count == RUN_PIECES || run->end - run->begin >= RUN_BYTES) {
        cause = write_run(geotiff, run);
        run->begin = offset, run->count = 0;
    }
    run->pieces[run->count++] = (struct iovec){(void *)data, (size_t)size};
    run->end = offset + size;
    return cause;
}

/* Threads gain nothing on a plain file, whose writes the kernel takes one at a time. */
bool geotiff_write(struct geotiff *geotiff, int first_band, int64_t first_row, const struct strip *planes,
                   struct error *err) {
    int64_t step = geotiff->strip_rows, bands = planes->bands, end_row = first_row + planes->rows;
    int64_t begin = first_row / step * bands, end = DIVIDE_UP(end_row, step) * bands;
    struct run run = {0};
    int cause = 0;
#pragma omp parallel for schedule(dynamic) reduction(max : cause) if (geotiff->packed && end - begin > 2)
    for (int64_t i = begin; i < end; i++) {
        int64_t down = i / bands, band = i % bands, top = GREATER(first_row, down * step);
        int64_t strip = (first_band + band) * geotiff->strips_per_band + down;
        int64_t first = top - down * step, rows = LESSER(end_row, (down + 1) * step) - top;
        const uint8_t *data =
            (const uint8_t *)planes->data + (band * planes->rows + top - first_row) * geotiff->row_bytes;
        if (cause <= 0) /* each thread starts from the least integer */
            cause = geotiff->packed ? pack_rows(geotiff, strip, first, rows, data)
                                    : add_to_run(geotiff, &run, strip, first, rows, data);
    }
    if (!check(cause, err) || !check(write_run(geotiff, &run), err))
        return false;
    geotiff->rows_missing -= bands * planes->rows;
    return true;
}

static int unspool(struct geotiff *geotiff) {
    int64_t largest = 1, end = geotiff->header.size;
    for (int64_t strip = 0; strip < geotiff->strip_count; strip++)
        largest = GREATER(largest, geotiff->packed[strip].size);
    uint8_t *bytes = malloc((size_t)largest);
    int cause = bytes ? 0 : ENOMEM;
    for (int64_t strip = 0; !cause && strip < geotiff->strip_count; strip++) {
        const struct packed_strip *packed = &geotiff->packed[strip];
        cause = read_at(packed->spool, bytes, packed->size, packed->offset);
        cause = cause ? cause : write_at(geotiff->file, bytes, packed->size, end);
        geotiff_header_place(&geotiff->header, strip, end, packed->size);
        end += packed->size;
    }
    free(bytes);
    return cause;
}

bool geotiff_finish(struct geotiff *geotiff, struct error *err) {
    if (geotiff->rows_missing)
        return FAIL(err, ERROR_INTERNAL, NULL,
                    "A result raster was closed with rows missing or written twice.");
    return (!geotiff->packed || check(unspool(geotiff), err)) &&
           check(write_at(geotiff->file, geotiff->header.bytes, geotiff->header.size, 0), err);
}

int64_t geotiff_pixels_offset(const struct geotiff *geotiff) {
    return geotiff->pixels_offset;
}

static int open_part(const struct geotiff *geotiff, int part, int flags) {
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%s.%d", geotiff->path, part);
    return open(name, flags | O_CLOEXEC, 0600);
}

struct geotiff *geotiff_join(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                             int64_t pixels_offset, int part, struct error *err) {
    struct geotiff *geotiff = lay_out(scope, path, layout, err);
    if (!geotiff)
        return NULL;
    geotiff->pixels_offset = pixels_offset;
    bool opened = (geotiff->file = open(path, O_WRONLY | O_CLOEXEC)) >= 0 &&
                  (geotiff->spool = open_part(geotiff, part, O_WRONLY | O_CREAT | O_EXCL)) >= 0;
    return check(opened ? 0 : errno, err) ? geotiff : NULL;
}

static int64_t table_bytes(const struct geotiff *geotiff) {
    return geotiff->packed ? geotiff->strip_count * (int64_t)sizeof *geotiff->packed : 0;
}

/* A network file system shows other hosts what was written, and reports its errors, at the close. */
static int close_checked(int *file) {
    int status = close(*file);
    *file = -1;
    return status == 0 ? 0 : errno;
}

bool geotiff_leave(struct geotiff *geotiff, bool sync, struct error *err) {
    for (int64_t strip = 0; geotiff->packed && strip < geotiff->strip_count; strip++) {
        struct packed_strip *packed = &geotiff->packed[strip];
        if (packed->pixels && !check(spool_bytes(geotiff, packed, packed->pixels,
                                                 rows_in_strip(geotiff, strip) * geotiff->row_bytes),
                                     err))
            return false;
    }
    int64_t rows = geotiff->bands * geotiff->height - geotiff->rows_missing, end = geotiff->spool_size;
    return check(write_at(geotiff->spool, (const uint8_t *)geotiff->packed, table_bytes(geotiff), end),
                 err) &&
           check(write_at(geotiff->spool, (const uint8_t *)&rows, sizeof rows, end + table_bytes(geotiff)),
                 err) &&
           check(!sync || fdatasync(geotiff->file) == 0 ? 0 : errno, err) &&
           check(close_checked(&geotiff->spool), err) && check(close_checked(&geotiff->file), err);
}

/* The rows that a writer has not filled are zeros, so the pieces of a strip combine by OR. */
static int absorb_piece(struct geotiff *geotiff, int64_t strip, const struct packed_strip *piece, int spool) {
    struct packed_strip *packed = &geotiff->packed[strip];
    int64_t rows = rows_in_strip(geotiff, strip), size = rows * geotiff->row_bytes;
    uint8_t *pixels = malloc((size_t)size);
    int cause = pixels ? read_at(spool, pixels, size, piece->offset) : ENOMEM;
    for (int64_t i = 0; !cause && packed->pixels && i < size; i++)
        pixels[i] |= packed->pixels[i];
    free(packed->pixels);
    packed->pixels = pixels;
    packed->rows_written += piece->rows_written;
    return cause || packed->rows_written < rows ? cause : spool_strip(geotiff, strip, pixels);
}

static void close_part(void *spool) {
    (void)close(*(int *)spool);
}

bool geotiff_absorb(struct geotiff *geotiff, int part, struct error *err) {
    SCOPED struct scope scope = {0};
    int *spool = SCOPE_NEW(geotiff->scope, int, 1, err);
    struct packed_strip *table = scope_alloc(&scope, table_bytes(geotiff), 1, err);
    if (!spool || !table || !check((*spool = open_part(geotiff, part, O_RDONLY)) < 0 ? errno : 0, err) ||
        !scope_defer(geotiff->scope, close_part, spool, err))
        return false;
    int64_t rows = 0, end = lseek(*spool, 0, SEEK_END) - (int64_t)sizeof rows;
    if (!check(read_at(*spool, &rows, sizeof rows, end), err) ||
        !check(read_at(*spool, table, table_bytes(geotiff), end - table_bytes(geotiff)), err))
        return false;
    geotiff->rows_missing -= rows;
    int cause = 0;
#pragma omp parallel for schedule(dynamic, 16) reduction(max : cause)
    for (int64_t strip = 0; strip < (geotiff->packed ? geotiff->strip_count : 0); strip++)
        if (table[strip].pixels) /* as a flag: the address was the other process's */
            cause = cause > 0 ? cause : absorb_piece(geotiff, strip, &table[strip], *spool);
        else if (table[strip].size)
            geotiff->packed[strip] =
                (struct packed_strip){NULL, 0, table[strip].offset, table[strip].size, *spool};
    return check(GREATER(cause, 0), err);
}
