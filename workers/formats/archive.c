/* Archives, through GDAL's virtual file systems. Readers seek, and a compressed stream cannot, so zip and
 * gzip are expanded once into the scratch folder. A plain tar of TIFFs, as the USGS ships, is read in place.
 */
#include "workers/formats/archive.h"

#include "base/common.h"
#include "workers/formats/gdal_support.h"

#include <cpl_conv.h>
#include <cpl_vsi.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An archive may expand to a thousand times its size, within these bounds. */
#define EXPANSION_RATIO 1000
#define EXPANSION_FLOOR (INT64_C(100) * 1000 * 1000)
#define EXPANSION_CEILING (INT64_C(100) * 1000 * 1000 * 1000)

enum { COPY_BYTES = 1 << 20, TAR_MAGIC_OFFSET = 257 };
enum archive_kind { ARCHIVE_NONE, ARCHIVE_ZIP, ARCHIVE_TAR, ARCHIVE_GZIP };

static enum archive_kind kind_of(const struct file *file) {
    char start[512] = {0};
    (void)file_read_start(file, start, sizeof start);
    if (memcmp(start, "PK\3\4", 4) == 0 || memcmp(start, "PK\5\6", 4) == 0)
        return ARCHIVE_ZIP;
    if (memcmp(start, "\x1f\x8b\x08", 3) == 0)
        return ARCHIVE_GZIP;
    return memcmp(start + TAR_MAGIC_OFFSET, "ustar", 5) == 0 ? ARCHIVE_TAR : ARCHIVE_NONE;
}

bool archive_detect(const struct file *file) {
    return kind_of(file) != ARCHIVE_NONE;
}

static int64_t expansion_limit(const struct file *file) {
    struct stat status = {0};
    (void)stat(file->path, &status);
    return CLAMP(status.st_size * EXPANSION_RATIO, EXPANSION_FLOOR, EXPANSION_CEILING);
}

static bool expands_too_far(const struct file *file, struct error *err) {
    return FAIL(
        err, ERROR_TOO_LARGE, file->field,
        "%s expands to more than %.0f MB, the limit for an archive of its size. Upload its files instead.",
        file->address, (double)expansion_limit(file) / 1e6);
}

static bool cannot_store(const struct file *file, struct error *err) {
    return FAIL(err, ERROR_STORAGE, file->field, "%s could not be unpacked: %s.", file->address,
                strerror(errno));
}

static void close_stream(void *stream) {
    (void)fclose(stream);
}

static void close_virtual(void *stream) {
    (void)VSIFCloseL(stream);
}

static void remove_tree(void *path) {
    (void)VSIRmdirRecursive(path);
}

static const char *temporary_folder(struct scope *scope, const struct file *file, struct error *err) {
    if (!file->scratch)
        return FAIL_NULL(err, ERROR_INTERNAL, file->field,
                         "The process set no `scratch` in which to unpack %s.", file->address);
    char *path = scope_printf(scope, err, "%s/unpacked-XXXXXX", file->scratch);
    if (!path || !(mkdtemp(path) || cannot_store(file, err)))
        return NULL;
    return scope_defer(scope, remove_tree, path, err) ? path : NULL;
}

/* Copies `from` to a new file, stopping once it has passed `limit` bytes. Returns the bytes copied, or -1. */
static int64_t copy_out(const struct file *from, const char *path, int64_t limit, struct error *err) {
    SCOPED struct scope local = {0};
    CPLErrorReset();
    VSILFILE *input = VSIFOpenL(from->path, "rb");
    if (!(input ? scope_defer(&local, close_virtual, input, err)
                : gdal_fail(err, ERROR_FILE, from, "could not be unpacked")))
        return -1;
    FILE *output = fopen(path, "wbe");
    if (!(output ? scope_defer(&local, close_stream, output, err) : cannot_store(from, err)))
        return -1;
    char buffer[1 << 16];
    int64_t copied = 0;
    for (size_t count; copied <= limit && (count = VSIFReadL(buffer, 1, sizeof buffer, input)) > 0;) {
        copied += (int64_t)count;
        if (fwrite(buffer, 1, count, output) != count)
            break;
    }
    if (ferror(output) || fflush(output) != 0)
        return cannot_store(from, err), -1;
    return gdal_failed() ? (gdal_fail(err, ERROR_FILE, from, "is damaged or cut short"), -1) : copied;
}

/* GDAL remembers an archive's contents by its name for the life of the process, and misses a replacement of
 * the same size within a second. So it gets a name that spells out the file's identity, bit by bit, in steps
 * that lead nowhere. That name also holds none of the user's text. */
static const char *unique_name(struct scope *scope, const struct file *file, const char *path,
                               struct error *err) {
    struct stat status;
    FILE *held = fopen(path, "rbe");
    if (held && !scope_defer(scope, close_stream, held, err))
        return NULL;
    if (!held || fstat(fileno(held), &status) != 0)
        return FAIL_NULL(err, ERROR_FILE, file->field, "%s cannot be read: %s.", file->address,
                         strerror(errno));
    uint64_t identity = (uint64_t)status.st_ino * UINT64_C(0x9e3779b97f4a7c15) +
                        (uint64_t)status.st_ctim.tv_sec * 1000000000U + (uint64_t)status.st_ctim.tv_nsec;
    char steps[2 * 64 + 1] = "", *end = steps;
    for (; identity; identity >>= 1)
        end = stpcpy(end, identity & 1 ? "./" : "/");
    return scope_printf(scope, err, "/proc/self/%sfd/%d", steps, fileno(held));
}

/* Returns the path of the tar that the gzip file holds. */
static const char *expand_gzip(struct scope *scope, const struct file *file, struct error *err) {
    struct file stream = *file, tar = *file;
    const char *folder = temporary_folder(scope, file, err);
    if (!folder || !(tar.path = scope_printf(scope, err, "%s/archive.tar", folder)) ||
        !(stream.path = scope_printf(scope, err, "/vsigzip/%s", file->path)))
        return NULL;
    if (kind_of(&stream) != ARCHIVE_TAR)
        return FAIL_NULL(err, ERROR_FILE, file->field,
                         "%s is compressed with gzip, but holds no tar archive. Upload it uncompressed.",
                         file->address);
    int64_t limit = expansion_limit(file), size = copy_out(&stream, tar.path, limit, err);
    return size >= 0 && (size <= limit || expands_too_far(file, err)) ? tar.path : NULL;
}

const char *archive_mount(struct scope *scope, const struct file *file, struct error *err) {
    enum archive_kind kind = kind_of(file);
    const char *path = kind == ARCHIVE_GZIP ? expand_gzip(scope, file, err) : file->path;
    const char *name = path ? unique_name(scope, file, path, err) : NULL;
    return name ? scope_printf(scope, err, "/vsi%s/{%s}", kind == ARCHIVE_ZIP ? "zip" : "tar", name) : NULL;
}

static bool needs_unpacking(const struct file *file, const struct folder *folder) {
    static const char *const read_directly[] = {".hdr", ".npy", ".mat", NULL};
    bool needed = kind_of(file) == ARCHIVE_ZIP;
    for (int i = 0; i < folder->count; i++)
        needed |= name_has_extension(folder->names[i], read_directly);
    return needed;
}

static bool unpack_member(struct file *member, char *path, int64_t size, struct error *err) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
#pragma omp critical(archive_folders)
    (void)VSIMkdirRecursive(path, 0700);
    *slash = '/';
    int64_t copied = copy_out(member, path, size, err);
    member->path = path;
    return copied == size || (copied >= 0 && FAIL(err, ERROR_FILE, member->field,
                                                  "%s is damaged or cut short.", member->address));
}

bool archive_unpack(struct scope *scope, const struct file *file, struct folder *folder, struct error *err) {
    if (!needs_unpacking(file, folder))
        return true;
    int64_t *sizes = SCOPE_NEW(scope, int64_t, (size_t)folder->count, err), room = expansion_limit(file);
    if (!sizes)
        return false;
    for (int i = 0; i < folder->count; i++) {
        VSIStatBufL status;
        sizes[i] = VSIStatL(folder->files[i].path, &status) == 0 ? status.st_size : 0;
        if (sizes[i] < 0 || (room -= sizes[i]) < 0)
            return expands_too_far(file, err);
    }
    const char *root = temporary_folder(scope, file, err);
    if (!root)
        return false;
    _Atomic int first_failed = folder->count;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < folder->count; i++) {
        struct error failure;
        if (i > first_failed)
            continue;
        /* No listed name has a part that begins with a dot, so none leads out of the root. */
        char *path = scope_printf(scope, &failure, "%s/%s", root, folder->names[i]);
        if (path && unpack_member(&folder->files[i], path, sizes[i], &failure))
            continue;
#pragma omp critical(archive_failure)
        if (i < first_failed) {
            first_failed = i;
            *err = failure;
        }
    }
    return first_failed == folder->count;
}

static bool zip_add(void *zip, const char *path, const char *name, char *buffer) {
    char *options[] = {"COMPRESSED=NO", NULL};
    FILE *input = fopen(path, "rbe");
    if (!input)
        return false;
    bool ok = CPLCreateFileInZip(zip, name, options) == CE_None;
    for (size_t count;
         ok && !feof(input) && !ferror(input) && (count = fread(buffer, 1, COPY_BYTES, input)) > 0;)
        ok = CPLWriteFileInZip(zip, buffer, (int)count) == CE_None;
    ok = ok && !ferror(input) && CPLCloseFileInZip(zip) == CE_None;
    (void)fclose(input);
    return ok;
}

bool folder_write_zip(const char *path, const char *const *paths, const char *const *names, int count,
                      struct error *err) {
    SCOPED struct scope local = {0};
    char *buffer = SCOPE_NEW(&local, char, COPY_BYTES, err);
    if (!buffer)
        return false;
    CPLErrorReset();
    void *zip = CPLCreateZip(path, NULL);
    bool ok = zip != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = zip_add(zip, paths[i], names[i], buffer);
    ok = zip && CPLCloseZip(zip) == CE_None && ok;
    return ok || gdal_fail(err, ERROR_STORAGE, &(struct file){.address = "The archive", .path = path},
                           "could not be written");
}
