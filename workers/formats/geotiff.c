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
#include "workers/formats/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STRIP_BYTES = 128 << 10, PIXEL_ALIGNMENT = 4096 };

/* Plain strips shrink so that those of all bands fit a job's own strip, while they are neither tiny nor too
 * many to read. */
enum { ALL_BANDS_BYTES = 8 << 20, LEAST_STRIP_BYTES = 16 << 10, USUAL_MOST_STRIPS = 1 << 22 };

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
    struct result_file file, spool;
    int level; /* of compression: the quickest for a class map, which is mostly runs */
    int64_t bands, height, row_bytes, strip_rows, strips_per_band, strip_count;
    int64_t pixels_offset;
    _Atomic int64_t rows_missing, spool_size;
    struct packed_strip *packed; /* NULL for a plain file */
    pthread_mutex_t lock;        /* guards the pixels and rows_written of packed strips */
};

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
    (void)result_file_close(&geotiff->file);
    (void)result_file_close(&geotiff->spool);
}

static int prepare_plain(struct geotiff *geotiff) {
    geotiff->pixels_offset = ROUND_UP(geotiff->header.size, PIXEL_ALIGNMENT);
    int64_t end = geotiff->pixels_offset + geotiff->bands * geotiff->height * geotiff->row_bytes;
    for (int64_t strip = 0; strip < geotiff->strip_count; strip++)
        geotiff_header_place(&geotiff->header, strip, plain_offset(geotiff, strip),
                             rows_in_strip(geotiff, strip) * geotiff->row_bytes);
    return result_file_reserve(&geotiff->file, end);
}

static int prepare_packed(struct geotiff *geotiff, const char *path) {
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%s.XXXXXX", path);
    geotiff->spool.descriptor = mkostemp(name, O_CLOEXEC);
    if (geotiff->spool.descriptor < 0 || unlink(name) != 0)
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
                                .file.descriptor = -1,
                                .spool.descriptor = -1,
                                .level = layout->legend ? 0 : 3,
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
    return result_check(geotiff->packed ? 0 : ENOMEM, err) ? geotiff : NULL;
}

struct geotiff *geotiff_create(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                               struct error *err) {
    struct geotiff *geotiff = lay_out(scope, path, layout, err);
    struct geotiff_layout resolved = *layout;
    resolved.compress = geotiff && geotiff->packed;
    if (!geotiff || !geotiff_header_make(scope, &resolved, geotiff->strip_rows, &geotiff->header, err))
        return NULL;
    int cause = result_file_create(&geotiff->file, path);
    if (!cause)
        cause = resolved.compress ? prepare_packed(geotiff, path) : prepare_plain(geotiff);
    return result_check(cause, err) ? geotiff : NULL;
}

static int spool_bytes(struct geotiff *geotiff, struct packed_strip *packed, const uint8_t *bytes,
                       int64_t size) {
    packed->size = size;
    packed->offset = atomic_fetch_add(&geotiff->spool_size, size);
    packed->spool = geotiff->spool.descriptor;
    return write_at(geotiff->spool.descriptor, bytes, size, packed->offset);
}

/* At its levels 1 and 2, what ISA-L writes depends on the address of its state. */
static int spool_strip(struct geotiff *geotiff, int64_t strip, const uint8_t *pixels) {
    size_t size = (size_t)(rows_in_strip(geotiff, strip) * geotiff->row_bytes),
           room = size + size / 1024 + 64;
    struct isal_zstream *stream = malloc(sizeof *stream + ISAL_DEF_LVL3_DEFAULT + room);
    if (!stream)
        return ENOMEM;
    memset(stream, 0, sizeof *stream); /* the next call leaves some fields unset */
    isal_deflate_stateless_init(stream);
    stream->level = geotiff->level, stream->gzip_flag = IGZIP_ZLIB, stream->end_of_stream = true;
    stream->level_buf = (uint8_t *)(stream + 1), stream->level_buf_size = ISAL_DEF_LVL3_DEFAULT;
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
            cause = geotiff->packed
                        ? pack_rows(geotiff, strip, first, rows, data)
                        : result_file_add(&geotiff->file, &run, data, rows * geotiff->row_bytes,
                                          plain_offset(geotiff, strip) + first * geotiff->row_bytes);
    }
    if (!result_check(cause, err) || !result_check(result_file_flush(&geotiff->file, &run), err))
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
        cause = cause ? cause : write_at(geotiff->file.descriptor, bytes, packed->size, end);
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
    return (!geotiff->packed || result_check(unspool(geotiff), err)) &&
           result_check(write_at(geotiff->file.descriptor, geotiff->header.bytes, geotiff->header.size, 0),
                        err);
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
    bool opened = (geotiff->file.descriptor = open(path, O_WRONLY | O_CLOEXEC)) >= 0 &&
                  (geotiff->spool.descriptor = open_part(geotiff, part, O_WRONLY | O_CREAT | O_EXCL)) >= 0;
    return result_check(opened ? 0 : errno, err) ? geotiff : NULL;
}

static int64_t table_bytes(const struct geotiff *geotiff) {
    return geotiff->packed ? geotiff->strip_count * (int64_t)sizeof *geotiff->packed : 0;
}

bool geotiff_leave(struct geotiff *geotiff, bool sync, struct error *err) {
    for (int64_t strip = 0; geotiff->packed && strip < geotiff->strip_count; strip++) {
        struct packed_strip *packed = &geotiff->packed[strip];
        if (packed->pixels && !result_check(spool_bytes(geotiff, packed, packed->pixels,
                                                        rows_in_strip(geotiff, strip) * geotiff->row_bytes),
                                            err))
            return false;
    }
    int64_t rows = geotiff->bands * geotiff->height - geotiff->rows_missing, end = geotiff->spool_size;
    return result_check(write_at(geotiff->spool.descriptor, geotiff->packed, table_bytes(geotiff), end),
                        err) &&
           result_check(write_at(geotiff->spool.descriptor, &rows, sizeof rows, end + table_bytes(geotiff)),
                        err) &&
           result_check(!sync || fdatasync(geotiff->file.descriptor) == 0 ? 0 : errno, err) &&
           result_check(result_file_close(&geotiff->spool), err) &&
           result_check(result_file_close(&geotiff->file), err);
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
    if (!spool || !table ||
        !result_check((*spool = open_part(geotiff, part, O_RDONLY)) < 0 ? errno : 0, err) ||
        !scope_defer(geotiff->scope, close_part, spool, err))
        return false;
    int64_t rows = 0, end = lseek(*spool, 0, SEEK_END) - (int64_t)sizeof rows;
    if (!result_check(read_at(*spool, &rows, sizeof rows, end), err) ||
        !result_check(read_at(*spool, table, table_bytes(geotiff), end - table_bytes(geotiff)), err))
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
    return result_check(GREATER(cause, 0), err);
}
