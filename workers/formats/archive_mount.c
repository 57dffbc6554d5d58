/* An archive is surveyed against the limits, and then unpacked into the scratch folder, since readers seek
 * and a compressed stream cannot. A plain tar of a few images, as the USGS ships, is read in place through
 * GDAL. */
#include "workers/formats/archive_mount.h"

#include "base/common.h"
#include "workers/formats/archive_reader.h"

#include <cpl_string.h>
#include <cpl_vsi.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    /* GDAL searches all of a tar's members for each that it opens. */
    FEW_MEMBERS = 1000,
    /* Each thread that unpacks reads every header, and holds a zip's index. */
    HEADERS_IN_ALL = 200000,
    START_BYTES = 4096,
};

/* A file as libarchive sees it. */
struct sighting {
    const char *name;
    int64_t size;
    uLong start; /* a checksum of its first START_BYTES */
};

struct unpacking {
    const struct file *file;
    const char *root;
    int count;
    int done;               /* the members that the survey unpacked */
    struct sighting *files; /* while the archive may be read in place; otherwise NULL */
    int file_count;
    _Atomic int folders, next;
};

bool archive_detect(const struct file *file) {
    return archive_kind_of(file) != ARCHIVE_NONE;
}

static void close_stream(void *stream) {
    (void)fclose(stream);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_tree(void *path) {
    (void)nftw(path, remove_entry, FOLDER_MAX_DEPTH, FTW_DEPTH | FTW_PHYS);
}

static const char *temporary_folder(struct scope *scope, const struct file *file, struct error *err) {
    if (!file->scratch)
        return FAIL_NULL(err, ERROR_INTERNAL, file->field,
                         "The process set no `scratch` in which to unpack %s.", file->address);
    char *path = scope_printf(scope, err, "%s/unpacked-XXXXXX", file->scratch);
    if (!path || !(mkdtemp(path) || archive_cannot_store(file, err)))
        return NULL;
    return scope_defer(scope, remove_tree, path, err) ? path : NULL;
}

/* GDAL remembers an archive's contents by its name for the life of the process, and misses a replacement of
 * the same size within a second. So it gets a name that spells out the file's identity, bit by bit, in steps
 * that lead nowhere. That name also holds none of the user's text. */
static const char *mount_in_place(struct scope *scope, const struct file *file, struct error *err) {
    struct stat status;
    FILE *held = fopen(file->path, "rbe");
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
    return scope_printf(scope, err, "/vsitar/{/proc/self/%sfd/%d}", steps, fileno(held));
}

static bool refuse_member(const struct file *file, const char *name, const char *fault, struct error *err) {
    return FAIL(err, ERROR_FILE, file->field, "In %s, %.200s %s.", file->address, name, fault);
}

/* Only files and folders are ever made, so a name without ".." stays inside the root. */
static bool check_member(const struct file *file, const struct member *member, struct error *err) {
    int depth = 0;
    for (const char *part = member->name; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return refuse_member(file, member->name,
                                 "leads out of the archive. Pack it from inside its folder", err);
        if (length > NAME_MAX)
            return refuse_member(file, member->name, "has too long a name", err);
        depth += length > 1 || *part != '.';
    }
    if (member->type == MEMBER_SPECIAL)
        return refuse_member(
            file, member->name,
            "is a link or a special file. Pack the files themselves, as tar -h --hard-dereference does", err);
    return depth - (member->type == MEMBER_FILE) <= FOLDER_MAX_DEPTH || folder_too_large(file, err);
}

/* Makes each folder that is followed by a slash in `path`. Those that the archive only implies count too. */
static bool make_folders(struct unpacking *self, char *path) {
    bool made = true;
    for (char *slash = path + strlen(self->root); made && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        made = mkdir(path, 0700) == 0 ? ++self->folders <= FOLDER_MAX_ENTRIES : errno == EEXIST;
        *slash = '/';
    }
    return made;
}

static bool cannot_make(const struct unpacking *self, const char *name, struct error *err) {
    if (self->folders > FOLDER_MAX_ENTRIES)
        return folder_too_large(self->file, err);
    if (errno == EEXIST || errno == ENOTDIR || errno == EISDIR)
        return refuse_member(self->file, name, "has the name of another entry. Pack the archive afresh", err);
    return errno == ENAMETOOLONG ? refuse_member(self->file, name, "has too long a name", err)
                                 : archive_cannot_store(self->file, err);
}

static bool unpack_member(struct unpacking *self, struct archive_reader *reader, const struct member *member,
                          struct error *err) {
    SCOPED struct scope local = {0};
    bool is_folder = member->type == MEMBER_FOLDER;
    char *path = scope_printf(&local, err, "%s/%s%s", self->root, member->name, is_folder ? "/" : "");
    /* The file may have been replaced since its survey. */
    if (!path || !check_member(self->file, member, err))
        return false;
    if (is_folder)
        return make_folders(self, path) || cannot_make(self, member->name, err);
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int descriptor = open(path, flags, 0600);
    if (descriptor < 0 && errno == ENOENT && make_folders(self, path))
        descriptor = open(path, flags, 0600);
    if (descriptor < 0)
        return cannot_make(self, member->name, err);
    bool copied = archive_reader_copy(reader, descriptor, err);
    return close(descriptor) == 0 ? copied : copied && archive_cannot_store(self->file, err);
}

/* Readers of other kinds than these need a file of their own. */
static bool note_for_place(struct scope *scope, struct unpacking *self, struct archive_reader *reader,
                           const struct member *member, struct error *err) {
    static const char *const extensions[] = {".tif", ".tiff", ".jpg",  ".jpeg", ".png",
                                             ".txt", ".xml",  ".json", NULL};
    bool is_file = member->type == MEMBER_FILE;
    uint8_t start[START_BYTES];
    int64_t length = LESSER(member->size, START_BYTES);
    if (self->files && (self->count >= FEW_MEMBERS || member->is_sparse ||
                        (is_file && (!name_has_extension(member->name, extensions) ||
                                     archive_reader_start(reader, start, sizeof start) != length))))
        self->files = NULL;
    if (!self->files || !is_file)
        return true;
    struct sighting *file = &self->files[self->file_count++];
    *file = (struct sighting){.size = member->size, crc32_z(0, start, length)};
    const char *name = member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
    return (file->name = scope_printf(scope, err, "%s", name));
}

/* GDAL knows fewer forms of header, and passes over the others in silence. So it must see the same files,
 * with the same bytes. */
static bool gdal_agrees(const struct unpacking *self, const char *mount) {
    char **names = VSIReadDirRecursive(mount), path[PATH_MAX];
    int listed = 0, matched = 0;
    for (char **name = names; name && *name; name++) {
        if (!**name || (*name)[strlen(*name) - 1] == '/')
            continue;
        const struct sighting *file = self->files, *end = file + self->file_count;
        while (file < end && strcmp(file->name, *name) != 0)
            file++;
        VSIStatBufL status;
        uint8_t start[START_BYTES];
        (void)snprintf(path, sizeof path, "%s/%s", mount, *name);
        listed++;
        matched += file < end && VSIStatL(path, &status) == 0 && status.st_size == file->size &&
                   crc32_z(0, start, file_read_start(&(struct file){.path = path}, start, sizeof start)) ==
                       file->start;
    }
    CSLDestroy(names);
    return listed == self->file_count && matched == listed;
}

/* Passing over a gzip stream costs as much as unpacking it, so its first members are unpacked on the way. */
static bool survey(struct scope *scope, struct unpacking *self, enum archive_kind kind, struct error *err) {
    SCOPED struct scope local = {0};
    struct archive_reader *reader = archive_reader_open(&local, self->file, err);
    for (struct member member; reader && archive_reader_next(reader, &member, err); self->count++) {
        if (member.type == MEMBER_END)
            return true;
        if (!check_member(self->file, &member, err) ||
            (self->count == FOLDER_MAX_ENTRIES && !folder_too_large(self->file, err)))
            return false;
        bool unpacks = kind == ARCHIVE_GZIP && self->count < FEW_MEMBERS;
        self->done += unpacks;
        if (!note_for_place(scope, self, reader, &member, err) ||
            (unpacks && !unpack_member(self, reader, &member, err)))
            return false;
    }
    return false;
}

/* Takes members in turn with other threads. Returns the index of the one that failed, or INT_MAX. */
static int unpack_share(struct unpacking *self, struct error *err) {
    SCOPED struct scope local = {0};
    struct archive_reader *reader = archive_reader_open(&local, self->file, err);
    if (!reader)
        return 0;
    struct member member = {.type = MEMBER_END};
    for (int wanted, passed = 0; (wanted = self->next++) < self->count;) {
        for (; passed <= wanted; passed++)
            if (!archive_reader_next(reader, &member, err) ||
                (member.type == MEMBER_END && !FAIL(err, ERROR_FILE, self->file->field,
                                                    "%s changed while it was read.", self->file->address)))
                return passed;
        if (!unpack_member(self, reader, &member, err))
            return wanted;
    }
    return INT_MAX;
}

static bool unpack_rest(struct unpacking *self, int threads, struct error *err) {
    int first_failed = INT_MAX;
    self->next = self->done;
#pragma omp parallel
    if (omp_get_thread_num() < threads) {
        struct error failure;
        int failed = unpack_share(self, &failure);
#pragma omp critical(archive_failure)
        if (failed < first_failed) {
            self->next = self->count;
            first_failed = failed;
            *err = failure;
        }
    }
    return first_failed == INT_MAX;
}

const char *archive_mount(struct scope *scope, const struct file *file, struct error *err) {
    enum archive_kind kind = archive_kind_of(file);
    struct unpacking self = {.file = file, .root = temporary_folder(scope, file, err)};
    SCOPED struct scope local = {0};
    if (!self.root ||
        (kind == ARCHIVE_TAR && !(self.files = SCOPE_NEW(&local, struct sighting, FEW_MEMBERS, err))) ||
        !survey(&local, &self, kind, err))
        return NULL;
    const char *mount = self.files ? mount_in_place(scope, file, err) : NULL;
    if (self.files && (!mount || gdal_agrees(&self, mount)))
        return mount;
    if (self.done == self.count)
        return self.root;
    int threads = kind == ARCHIVE_GZIP ? 1 : CLAMP(HEADERS_IN_ALL / self.count, 1, self.count);
    return unpack_rest(&self, threads, err) ? self.root : NULL;
}
