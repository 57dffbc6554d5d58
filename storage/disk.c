#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool disk_fail(struct error *err, const char *action) {
    return FAIL(err, ERROR_STORAGE, NULL, "The server could not %s: %s.", action, strerror(errno));
}

static void close_kept(void *kept) {
    (void)close(*(int *)kept);
}

bool disk_keep(struct scope *scope, int descriptor, struct error *err) {
    int *kept = SCOPE_NEW(scope, int, 1, err);
    if (!kept) {
        (void)close(descriptor);
        return false;
    }
    *kept = descriptor;
    return scope_defer(scope, close_kept, kept, err);
}

bool disk_write(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool disk_sync_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool synced = fsync(folder) == 0;
    (void)close(folder);
    return synced;
}

static bool make_folder(const char *path) {
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    return mkdir(path, 0700) == 0 ? disk_sync_folder(dirname(copy)) : errno == EEXIST;
}

bool disk_make_folders(const char *path) {
    char part[PATH_MAX];
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        (void)snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        if (!make_folder(part))
            return false;
    }
    return true;
}

bool disk_write_file(const char *folder, const char *name, const char *text) {
    char path[PATH_MAX], draft[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    (void)snprintf(draft, sizeof draft, "%s/%s.new", folder, name);
    (void)unlink(draft);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = disk_write(file, text, strlen(text)) && fsync(file) == 0;
    (void)close(file);
    return written && rename(draft, path) == 0 && disk_sync_folder(folder);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool disk_remove(const char *path) {
    return remove(path) == 0 || errno == ENOENT || nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0;
}

bool disk_is_inside(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
