#include "storage/upload.h"

#include "base/common.h"
#include "storage/address.h"
#include "storage/backup.h"
#include "storage/disk.h"
#include "storage/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { COMPARE_BYTES = 1 << 20 };

/* Held from looking at a name to changing it. Only this daemon writes to the store, and shared file systems
 * lack a rename that refuses to replace. */
static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;

struct upload {
    const char *root, *address;
    char *draft; /* NULL once it is renamed or removed */
    int descriptor;

    const struct storage *storage;
    int64_t owner;
    int64_t written, counted; /* the latter against the quota, until the file has its name */
    int64_t credit;           /* the size of the file that it would replace */
};

/* A name in an open folder. */
struct entry {
    int folder;
    const char *name;
};

static bool check_name(const char *address, struct error *err) {
    const char *rest = address + strlen("/files");
    return address_check(address, err) &&
           (rest[strspn(rest, "/")] ||
            FAIL(err, ERROR_REQUEST, NULL, "Name a file, as in /files/scene.tif."));
}

static int open_folder(int parent, const char *name, bool make) {
    if (make && (mkdirat(parent, name, 0700) == 0 ? fsync(parent) != 0 : errno != EEXIST))
        return -1;
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Walks to the folder that holds `address`, following no link. */
static bool find_entry(struct scope *scope, const char *root, const char *address, bool make,
                       struct entry *entry, struct error *err) {
    char *names = scope_printf(scope, err, "%s", address + strlen("/files")), *position = NULL;
    if (!names)
        return false;
    int folder = open_folder(AT_FDCWD, root, false);
    const char *name = strtok_r(names, "/", &position);
    for (const char *next; folder >= 0 && (next = strtok_r(NULL, "/", &position)); name = next) {
        int parent = folder;
        folder = open_folder(parent, name, make);
        (void)close(parent);
    }
    *entry = (struct entry){folder, name};
    if (folder >= 0)
        return disk_keep(scope, folder, err);
    if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return disk_fail(err, "open a folder");
    if (make)
        return FAIL(err, ERROR_CONFLICT, NULL, "%s cannot be stored: a part of that path is not a folder.",
                    address);
    return FAIL(err, ERROR_NOT_FOUND, NULL, "%s does not exist.", address);
}

void upload_discard(void *context) {
    struct upload *upload = context;
    if (upload->draft)
        (void)unlink(upload->draft);
    upload->draft = NULL;
    quota_give_back(upload->storage, upload->owner, upload->counted);
    upload->counted = 0;
    if (upload->descriptor >= 0)
        (void)close(upload->descriptor);
    upload->descriptor = -1;
}

static bool check_room(const char *root, uint64_t size, struct error *err) {
    struct statvfs disk;
    /* Some file systems report no size at all. */
    if (statvfs(root, &disk) != 0 || disk.f_blocks == 0 || size <= (uint64_t)disk.f_bavail * disk.f_frsize)
        return true;
    return FAIL(
        err, ERROR_STORAGE, NULL,
        "The upload needs %.0f MB, but the server's disk has %.0f MB free. Delete files or jobs first.",
        (double)size / 1e6, (double)disk.f_bavail * (double)disk.f_frsize / 1e6);
}

static bool count_up_to(struct upload *upload, int64_t size, struct error *err) {
    if (!quota_take(upload->storage, upload->owner, size - upload->counted, upload->credit, "The upload",
                    err))
        return false;
    upload->counted = size;
    return true;
}

static int64_t present_size(const struct storage *storage, int64_t owner, const char *address) {
    SCOPED struct scope scope = {0};
    const char *path = storage_file_path(&scope, storage, owner, address, &(struct error){0});
    struct stat status;
    return path && lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

struct upload *upload_begin(struct scope *scope, const struct storage *storage, int64_t owner,
                            const char *address, uint64_t size, struct error *err) {
    if (!check_name(address, err))
        return NULL;
    if (address[strlen(address) - 1] == '/')
        return FAIL_NULL(err, ERROR_REQUEST, NULL,
                         "%s names a folder. Add the file's name; its folders are made for it.", address);
    struct upload *upload = SCOPE_NEW(scope, struct upload, 1, err);
    const char *root = storage_path(scope, storage, owner, AREA_FILES, NULL, err);
    char *draft = storage_path(scope, storage, owner, AREA_INCOMING, "XXXXXX", err);
    if (!upload || !root || !draft || !check_room(root, size, err))
        return NULL;
    *upload = (struct upload){root,
                              address,
                              draft,
                              mkostemp(draft, O_CLOEXEC),
                              storage,
                              owner,
                              .credit = present_size(storage, owner, address)};
    if (upload->descriptor < 0) {
        (void)disk_fail(err, "store the upload");
        return NULL;
    }
    return scope_defer(scope, upload_discard, upload, err) &&
                   count_up_to(upload, (int64_t)LESSER(size, INT64_MAX / 1024), err)
               ? upload
               : NULL;
}

bool upload_write(struct upload *upload, const void *data, size_t size, struct error *err) {
    upload->written += (int64_t)size;
    if ((upload->written <= upload->counted || count_up_to(upload, upload->written, err)) &&
        (disk_write(upload->descriptor, data, size) || disk_fail(err, "store the upload")))
        return true;
    upload_discard(upload);
    return false;
}

bool upload_conflict(const char *address, struct error *err) {
    return FAIL(err, ERROR_CONFLICT, NULL,
                "%s already exists with other content. Add ?overwrite=true to replace it.", address);
}

static bool check_same(const struct upload *upload, const struct entry *entry, struct error *err) {
    SCOPED struct scope scope = {0};
    int existing = openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (existing < 0)
        return disk_fail(err, "read the existing file");
    char *ours = disk_keep(&scope, existing, err) ? scope_alloc(&scope, 2, COMPARE_BYTES, err) : NULL;
    if (!ours)
        return false;
    char *theirs = ours + COMPARE_BYTES;
    for (off_t at = 0;; at += COMPARE_BYTES) {
        ssize_t our_size = pread(upload->descriptor, ours, COMPARE_BYTES, at);
        ssize_t their_size = pread(existing, theirs, COMPARE_BYTES, at);
        if (our_size < 0 || their_size < 0)
            return disk_fail(err, "read the existing file");
        if (our_size != their_size || memcmp(ours, theirs, (size_t)our_size) != 0)
            return upload_conflict(upload->address, err);
        if (our_size == 0)
            return true;
    }
}

/* UPLOAD_UNCHANGED here means only that the existing file was left alone. */
static bool take_name(struct scope *scope, struct upload *upload, bool overwrite, struct entry *entry,
                      enum upload_outcome *outcome, struct error *err) {
    if (!find_entry(scope, upload->root, upload->address, true, entry, err))
        return false;
    struct stat status;
    *outcome = UPLOAD_CREATED;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (!S_ISREG(status.st_mode))
            return FAIL(err, ERROR_CONFLICT, NULL,
                        "%s is a folder or a link. Delete it, or choose another name.", upload->address);
        *outcome = overwrite ? UPLOAD_REPLACED : UPLOAD_UNCHANGED;
    } else if (errno != ENOENT) {
        return disk_fail(err, "store the upload");
    }
    if (*outcome == UPLOAD_UNCHANGED)
        return true;
    if (renameat(AT_FDCWD, upload->draft, entry->folder, entry->name) != 0)
        return disk_fail(err, "store the upload");
    upload->draft = NULL;
    upload->counted += (*outcome == UPLOAD_REPLACED ? status.st_size : 0) - upload->written;
    return true;
}

bool upload_finish(struct upload *upload, bool overwrite, enum upload_outcome *outcome, struct error *err) {
    SCOPED struct scope scope = {0};
    /* Freeing a large draft takes a while, so it happens here and not on the loop. */
    if (!scope_defer(&scope, upload_discard, upload, err))
        return false;
    if (fsync(upload->descriptor) != 0)
        return disk_fail(err, "store the upload");
    struct entry entry;
    SCOPED struct scope exclusion = {0};
    if (!backup_exclude(&exclusion, upload->storage, err))
        return false;
    (void)pthread_mutex_lock(&naming);
    bool named = take_name(&scope, upload, overwrite, &entry, outcome, err);
    (void)pthread_mutex_unlock(&naming);
    scope_close(&exclusion);
    if (!named || (*outcome == UPLOAD_UNCHANGED && !check_same(upload, &entry, err)))
        return false;
    return fsync(entry.folder) == 0 || disk_fail(err, "store the upload");
}

/* A tree leaves by one rename, so that nobody sees half of it. */
static bool drop_name(const struct entry *entry, const char *address, bool recursive, const char *bin,
                      struct error *err) {
    struct stat status;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? FAIL(err, ERROR_NOT_FOUND, NULL, "%s does not exist.", address)
                               : disk_fail(err, "delete the file");
    if (recursive || !S_ISDIR(status.st_mode))
        return renameat(entry->folder, entry->name, AT_FDCWD, bin) == 0 || disk_fail(err, "delete the file");
    if (unlinkat(entry->folder, entry->name, AT_REMOVEDIR) == 0)
        return true;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return disk_fail(err, "delete the folder");
    return FAIL(err, ERROR_CONFLICT, NULL,
                "%s is not empty. Add ?recursive=true to delete all that it holds.", address);
}

bool upload_delete(const struct storage *storage, int64_t owner, const char *address, bool recursive,
                   struct error *err) {
    SCOPED struct scope scope = {0};
    /* A thread deletes one thing at a time, so its id is a free name; a new folder might not fit on a full
     * disk. */
    char name[32];
    (void)snprintf(name, sizeof name, "deleted-%d", (int)gettid());
    const char *bin = storage_path(&scope, storage, owner, AREA_INCOMING, name, err);
    const char *root = storage_path(&scope, storage, owner, AREA_FILES, NULL, err);
    struct entry entry;
    if (!bin || !root || !check_name(address, err) ||
        !find_entry(&scope, root, address, false, &entry, err) || !backup_exclude(&scope, storage, err))
        return false;
    (void)pthread_mutex_lock(&naming);
    bool dropped = drop_name(&entry, address, recursive, bin, err);
    (void)pthread_mutex_unlock(&naming);
    return dropped && ((quota_remove(storage, owner, bin) && fsync(entry.folder) == 0) ||
                       disk_fail(err, "delete the file"));
}
