/* libarchive parses the archive. zlib expands gzip beneath it, because libarchive ignores gzip's checksum. */
#include "workers/formats/archive_reader.h"

#include "base/common.h"
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"

#include <archive.h>
#include <archive_entry.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* An archive may expand to a thousand times its size, within these bounds. */
#define EXPANSION_RATIO 1000
#define EXPANSION_FLOOR (INT64_C(100) * 1000 * 1000)
#define EXPANSION_CEILING (INT64_C(100) * 1000 * 1000 * 1000)

/* A zip's whole index is loaded before its members can be counted, and takes up to four times its size. */
enum { INDEX_MOST_BYTES = 32 << 20 };
enum { BLOCK_BYTES = 1 << 16, TAR_MAGIC_OFFSET = 257 };

struct archive_reader {
    const struct file *file;
    struct archive *archive;
    int descriptor;
    gzFile gzip;
    locale_t utf8, former_locale;
    int64_t position, size; /* gzip's position is in the expanded stream */
    int64_t limit, room;    /* for expansion */
    bool in_index;          /* a zip's first member is yet to come */
    int64_t index_bytes, member_size;
    struct error failure; /* of a callback */
    char block[BLOCK_BYTES];
};

static bool is_tar(const char *start) {
    return memcmp(start + TAR_MAGIC_OFFSET, "ustar", 5) == 0;
}

enum archive_kind archive_kind_of(const struct file *file) {
    char start[512] = {0};
    (void)file_read_start(file, start, sizeof start);
    if (memcmp(start, "PK\3\4", 4) == 0 || memcmp(start, "PK\5\6", 4) == 0)
        return ARCHIVE_ZIP;
    if (memcmp(start, "\x1f\x8b\x08", 3) == 0)
        return ARCHIVE_GZIP;
    return is_tar(start) ? ARCHIVE_TAR : ARCHIVE_NONE;
}

bool archive_cannot_store(const struct file *file, struct error *err) {
    return FAIL(err, ERROR_STORAGE, file->field, "%s could not be unpacked: %s.", file->address,
                strerror(errno));
}

static bool expands_too_far(const struct archive_reader *reader, struct error *err) {
    return FAIL(
        err, ERROR_TOO_LARGE, reader->file->field,
        "%s expands to more than %.0f MB, the limit for an archive of its size. Upload its files instead.",
        reader->file->address, (double)reader->limit / 1e6);
}

static bool damaged(const struct archive_reader *reader, struct error *err) {
    const char *reason = archive_error_string(reader->archive);
    *err = reader->failure;
    return err->kind == ERROR_NONE &&
           library_fail(err, ERROR_FILE, reader->file,
                        "is damaged, cut short or packed in a way that is not read", reason ? reason : "");
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **block) {
    (void)archive;
    struct archive_reader *reader = context;
    *block = reader->block;
    int status = Z_OK;
    ssize_t count = reader->gzip ? gzread(reader->gzip, reader->block, BLOCK_BYTES)
                                 : pread(reader->descriptor, reader->block, BLOCK_BYTES, reader->position);
    if (reader->gzip)
        (void)gzerror(reader->gzip, &status);
    if (count < 0 || status != Z_OK)
        return -1;
    reader->position += count;
    reader->index_bytes += reader->in_index ? count : 0;
    if (reader->gzip ? reader->position <= reader->limit : reader->index_bytes <= INDEX_MOST_BYTES)
        return count;
    if (reader->gzip)
        (void)expands_too_far(reader, &reader->failure);
    else
        error_set(
            &reader->failure, ERROR_TOO_LARGE, reader->file->field,
            "%s lists its entries in more than %d MiB, the limit for a zip archive. Split it, or use tar.",
            reader->file->address, INDEX_MOST_BYTES >> 20);
    return -1;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence) {
    (void)archive;
    struct archive_reader *reader = context;
    int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? reader->position : reader->size;
    return offset < -from || offset > reader->size - from ? ARCHIVE_FATAL
                                                          : (reader->position = from + offset);
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t bytes) {
    (void)archive;
    struct archive_reader *reader = context;
    bytes = CLAMP(reader->size - reader->position, 0, bytes);
    reader->position += bytes;
    return bytes;
}

static void release(void *context) {
    struct archive_reader *reader = context;
    (void)archive_read_free(reader->archive);
    if (reader->index_bytes > INDEX_MOST_BYTES / 16)
        (void)malloc_trim(0); /* or each slot's heap would stay as large as its largest index */
    if (reader->gzip)
        (void)gzclose(reader->gzip);
    else if (reader->descriptor >= 0)
        (void)close(reader->descriptor);
    if (reader->utf8) {
        (void)uselocale(reader->former_locale);
        freelocale(reader->utf8);
    }
}

static bool start_gzip(struct archive_reader *reader, struct error *err) {
    char start[512] = {0};
    reader->gzip = gzdopen(reader->descriptor, "rb");
    if (!reader->gzip || gzbuffer(reader->gzip, BLOCK_BYTES / 2) != 0 ||
        gzread(reader->gzip, start, sizeof start) < 0 || gzrewind(reader->gzip) != 0)
        return damaged(reader, err);
    return is_tar(start) ||
           FAIL(err, ERROR_FILE, reader->file->field,
                "%s is compressed with gzip, but holds no tar archive. Upload it uncompressed.",
                reader->file->address);
}

/* A zip of over 65,535 entries ends with a record that counts them, which spares loading its index to refuse
 * it. One that hides the record behind a comment is counted entry by entry. */
static bool check_zip_count(const struct archive_reader *reader, struct error *err) {
    enum { RECORD_FROM_END = 98, COUNT_OFFSET = 32 };
    uint64_t record[COUNT_OFFSET / sizeof(uint64_t) + 1];
    return pread(reader->descriptor, record, sizeof record, reader->size - RECORD_FROM_END) !=
               sizeof record ||
           memcmp(record, "PK\6\6", 4) != 0 || le64toh(record[COUNT_OF(record) - 1]) <= FOLDER_MAX_ENTRIES ||
           folder_too_large(reader->file, err);
}

struct archive_reader *archive_reader_open(struct scope *scope, const struct file *file, struct error *err) {
    struct archive_reader *reader = SCOPE_NEW(scope, struct archive_reader, 1, err);
    if (!reader)
        return NULL;
    reader->file = file;
    /* libarchive gives names in the thread's character set. */
    if ((reader->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        reader->former_locale = uselocale(reader->utf8);
    struct archive *archive = reader->archive = archive_read_new();
    reader->descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (!scope_defer(scope, release, reader, err))
        return NULL;
    if (!archive || reader->descriptor < 0 || fstat(reader->descriptor, &status) != 0)
        return FAIL_NULL(err, ERROR_FILE, file->field, "%s cannot be read: %s.", file->address,
                         strerror(errno));
    enum archive_kind kind = archive_kind_of(file);
    reader->size = status.st_size;
    reader->room = reader->limit = CLAMP(reader->size * EXPANSION_RATIO, EXPANSION_FLOOR, EXPANSION_CEILING);
    reader->in_index = kind == ARCHIVE_ZIP;
    if ((kind == ARCHIVE_GZIP && !start_gzip(reader, err)) ||
        (kind == ARCHIVE_ZIP && !check_zip_count(reader, err)))
        return NULL;
    (void)(kind == ARCHIVE_ZIP ? archive_read_support_format_zip_seekable
                               : archive_read_support_format_tar)(archive);
    (void)archive_read_set_seek_callback(archive, reader->gzip ? NULL : seek);
    bool opened =
        archive_read_open2(archive, reader, NULL, read_block, reader->gzip ? NULL : skip, NULL) == ARCHIVE_OK;
    return opened || damaged(reader, err) ? reader : NULL;
}

/* A tar that is cut between two members lacks its closing block, and gzip's checksum follows the padding. */
static bool check_end(struct archive_reader *reader, struct error *err) {
    struct archive *archive = reader->archive;
    const void *unused;
    la_ssize_t count = 0;
    while (reader->gzip && (count = read_block(archive, reader, &unused)) > 0)
        continue;
    bool is_zip = (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
    return (count == 0 &&
            (is_zip || archive_filter_bytes(archive, 0) > archive_read_header_position(archive))) ||
           damaged(reader, err);
}

bool archive_reader_next(struct archive_reader *reader, struct member *member, struct error *err) {
    struct archive_entry *entry;
    *member = (struct member){.type = MEMBER_END};
    int status = archive_read_next_header(reader->archive, &entry);
    if (status == ARCHIVE_EOF)
        return check_end(reader, err);
    const char *name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(entry) : NULL;
    if (!name || (reader->member_size = archive_entry_size(entry)) < 0)
        return damaged(reader, err);
    reader->in_index = false;
    mode_t type = archive_entry_hardlink(entry) ? AE_IFLNK : archive_entry_filetype(entry);
    *member = (struct member){type == AE_IFREG   ? MEMBER_FILE
                              : type == AE_IFDIR ? MEMBER_FOLDER
                                                 : MEMBER_SPECIAL,
                              name, reader->member_size, archive_entry_sparse_count(entry) > 0};
    return (reader->room -= member->size) >= 0 || expands_too_far(reader, err);
}

int64_t archive_reader_start(struct archive_reader *reader, void *bytes, size_t capacity) {
    return archive_read_data(reader->archive, bytes, capacity);
}

bool archive_reader_copy(struct archive_reader *reader, int descriptor, struct error *err) {
    const void *block;
    size_t size;
    la_int64_t offset;
    int64_t end = 0;
    int status;
    while ((status = archive_read_data_block(reader->archive, &block, &size, &offset)) == ARCHIVE_OK) {
        if (offset < 0 || offset > reader->member_size - (int64_t)size)
            return damaged(reader, err);
        for (end = offset; end < offset + (int64_t)size;) {
            ssize_t written =
                pwrite(descriptor, (const char *)block + (end - offset), size - (size_t)(end - offset), end);
            if (written < 0)
                return archive_cannot_store(reader->file, err);
            end += written;
        }
    }
    if (status != ARCHIVE_EOF)
        return damaged(reader, err);
    /* A sparse member may end in a hole. */
    return end == reader->member_size || ftruncate(descriptor, reader->member_size) == 0 ||
           archive_cannot_store(reader->file, err);
}
