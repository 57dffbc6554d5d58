#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool disk_fail(struct error *err, const char *action) {
    return FAIL(err, ERROR_STORAGE, NULL, "The server could not %s: %s.", action, strerror(errno));
}

bool disk_cannot_use(const char *path, struct error *err) {
    return FAIL(err, ERROR_STORAGE, NULL, "Cannot use %s: %s.", path, strerror(errno));
}

const char *disk_real_path(struct scope *scope, const char *path, struct error *err) {
    char *real = realpath(path, NULL);
    return (real ? scope_defer(scope, free, real, err) : disk_cannot_use(path, err)) ? real : NULL;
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

bool disk_write_line(const char *folder, const char *name, const char *line) {
    char path[PATH_MAX], draft[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    (void)snprintf(draft, sizeof draft, "%s/%s.new", folder, name);
    (void)unlink(draft);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = disk_write(file, line, strlen(line)) && disk_write(file, "\n", 1) && fsync(file) == 0;
    (void)close(file);
    return written && rename(draft, path) == 0 && disk_sync_folder(folder);
}

bool disk_read_line(const char *folder, const char *name, const char *initial, char line[DISK_LINE_SIZE],
                    struct error *err) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    if (initial && access(path, F_OK) != 0 && !disk_write_line(folder, name, initial))
        return disk_cannot_use(path, err);
    FILE *file = fopen(path, "re");
    if (!file)
        return disk_cannot_use(path, err);
    if (!fgets(line, DISK_LINE_SIZE, file))
        line[0] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    (void)fclose(file);
    return true;
}

static bool walk_entries(FTS *tree, disk_visitor *visit, void *context) {
    for (const FTSENT *entry; (errno = 0, entry = fts_read(tree));) {
        errno = entry->fts_errno;
        if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR
                ? errno != ENOENT
                : !visit(context, entry->fts_path, entry->fts_statp, entry->fts_info == FTS_DP))
            return false;
    }
    return errno == 0;
}

bool disk_walk(const char *path, disk_visitor *visit, void *context) {
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return false;
    bool walked = walk_entries(tree, visit, context);
    int cause = errno;
    (void)fts_close(tree);
    errno = cause;
    return walked;
}

static bool measure_entry(void *bytes, const char *path, const struct stat *status, bool leaving) {
    (void)path, (void)leaving;
    *(int64_t *)bytes += S_ISREG(status->st_mode) ? status->st_size : 0;
    return true;
}

bool disk_measure(const char *path, int64_t *bytes) {
    return disk_walk(path, measure_entry, bytes);
}

/* Of two threads that remove the same file, only one counts it. */
static bool remove_entry(void *bytes, const char *path, const struct stat *status, bool leaving) {
    if (S_ISDIR(status->st_mode) && !leaving)
        return true;
    return remove(path) == 0 ? measure_entry(bytes, path, status, leaving) : errno == ENOENT;
}

bool disk_remove_counting(const char *path, int64_t *bytes) {
    return disk_walk(path, remove_entry, bytes);
}

bool disk_remove(const char *path) {
    return remove(path) == 0 || errno == ENOENT || disk_remove_counting(path, &(int64_t){0});
}

bool disk_is_inside(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
