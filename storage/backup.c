#include "storage/backup.h"

#include "base/json.h"
#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define UNFINISHED "backup.unfinished"

/* A backup waits at the gate, so that the daemon's overlapping changes cannot keep it from the names for
 * ever. */
enum lock_byte { BYTE_GATE, BYTE_NAMES, BYTE_SNAPSHOT };

static bool lock_byte(int file, enum lock_byte byte, short type, int command) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(file, command, &range) == 0;
}

static int open_lock(struct scope *scope, const char *store, struct error *err) {
    const char *path = scope_printf(scope, err, "%s/backup.lock", store);
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (path && file < 0)
        (void)disk_fail(err, "open its backup lock");
    return file >= 0 && disk_keep(scope, file, err) ? file : -1;
}

bool backup_exclude(struct scope *scope, const struct storage *storage, struct error *err) {
    int lock = open_lock(scope, storage->store, err);
    return lock >= 0 && ((lock_byte(lock, BYTE_GATE, F_RDLCK, F_OFD_SETLKW) &&
                          lock_byte(lock, BYTE_NAMES, F_RDLCK, F_OFD_SETLKW) &&
                          lock_byte(lock, BYTE_GATE, F_UNLCK, F_OFD_SETLK)) ||
                         disk_fail(err, "wait for a backup"));
}

bool backup_prepare(const struct storage *storage, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *mark = scope_printf(&scope, err, "%s/" UNFINISHED, storage->state);
    const char *snapshot = scope_printf(&scope, err, "%s/snapshot", storage->store);
    int lock = mark && snapshot ? open_lock(&scope, storage->store, err) : -1;
    if (lock < 0)
        return false;
    if (lock_byte(lock, BYTE_SNAPSHOT, F_WRLCK, F_OFD_SETLK))
        (void)disk_remove(snapshot);
    return access(mark, F_OK) != 0 ||
           FAIL(err, ERROR_CONFLICT, NULL, "%s is a backup that was not finished. Use another one.",
                storage->state);
}

/* One tree, reproduced under another name by links or by copies. */
struct mirror {
    const char *from, *to;
    json_t *copied; /* inode to the path of its copy; NULL when linking */
    int64_t files, bytes;
    char failed[PATH_MAX];
};

static bool copy_bytes(int from, int to, const struct stat *status) {
    for (ssize_t sent = 1; sent;)
        if ((sent = sendfile(to, from, NULL, 1 << 30)) < 0)
            return false;
    return futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

static bool copy_file(const char *source, const char *target, const struct stat *status) {
    int from = open(source, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    int to = from < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool copied = to >= 0 && copy_bytes(from, to, status);
    if (from >= 0)
        (void)close(from);
    return to >= 0 && close(to) == 0 && copied;
}

/* A saved output and its result stay one file. */
static bool copy_once(struct mirror *mirror, const char *source, const char *target,
                      const struct stat *status) {
    char inode[24];
    (void)snprintf(inode, sizeof inode, "%ju", (uintmax_t)status->st_ino);
    const char *earlier = json_string_value(json_object_get(mirror->copied, inode));
    mirror->files++;
    if (earlier)
        return link(earlier, target) == 0;
    if (status->st_nlink > 1)
        json_put(mirror->copied, inode, json_string_nocheck(target));
    mirror->bytes += status->st_size;
    return copy_file(source, target, status);
}

static bool mirror_entry(void *context, const char *path, const struct stat *status, bool leaving) {
    struct mirror *mirror = context;
    char *target = mirror->failed, text[PATH_MAX] = {0};
    if (leaving)
        return true;
    if (snprintf(target, PATH_MAX, "%s%s", mirror->to, path + strlen(mirror->from)) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (S_ISDIR(status->st_mode))
        return mkdir(target, 0700) == 0 || errno == EEXIST;
    if (!mirror->copied)
        return link(path, target) == 0 || errno == ENOENT;
    if (S_ISLNK(status->st_mode))
        return readlink(path, text, sizeof text - 1) >= 0 && symlink(text, target) == 0;
    return !S_ISREG(status->st_mode) || copy_once(mirror, path, target, status);
}

static bool mirror_tree(struct mirror *mirror, struct error *err) {
    (void)snprintf(mirror->failed, sizeof mirror->failed, "%s", mirror->from);
    return disk_walk(mirror->from, mirror_entry, mirror) ||
           FAIL(err, ERROR_STORAGE, NULL, "The backup failed at %s: %s.", mirror->failed, strerror(errno));
}

struct backup {
    const char *state, *store, *target, *snapshot;
    int64_t jobs;
};

static bool link_part(const struct backup *backup, const char *part, bool deep, struct error *err) {
    SCOPED struct scope scope = {0};
    struct mirror mirror = {.from = scope_printf(&scope, err, "%s/%s", backup->store, part),
                            .to = scope_printf(&scope, err, "%s/store/%s", backup->snapshot, part)};
    if (!mirror.from || !mirror.to)
        return false;
    return deep ? mirror_tree(&mirror, err) : mkdir(mirror.to, 0700) == 0 || disk_cannot_use(mirror.to, err);
}

/* The copy of the database says which parts belong. A live job may have published already, and the daemon
 * that starts on the backup needs those results to tell which saved files to take back. */
static bool link_store(struct backup *backup, const char *database_path, struct error *err) {
    SCOPED struct scope scope = {0};
    struct database *database = database_open(&scope, database_path, false, err);
    if (!database || !DATABASE_INTEGER(database, &backup->jobs, err, "SELECT count(*) FROM jobs"))
        return false;
    STATEMENT_IN_USE sqlite3_stmt *parts =
        DATABASE_QUERY(database, err,
                       "VALUES ('', 0), ('store.format', 1), ('users', 0)"
                       " UNION ALL SELECT 'users/' || id, 0 FROM users"
                       " UNION ALL SELECT 'users/' || id || '/results', 0 FROM users"
                       " UNION ALL SELECT 'users/' || id || '/files', 1 FROM users"
                       " UNION ALL SELECT 'users/' || owner || '/results/' || id, 1 FROM jobs"
                       "  WHERE status IN ('accepted', 'running', 'successful')");
    enum step step;
    while ((step = database_step(parts, err)) == STEP_ROW)
        if (!link_part(backup, database_text(parts, 0), sqlite3_column_int(parts, 1), err))
            return false;
    return step == STEP_DONE;
}

static bool take_snapshot(struct backup *backup, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *live = scope_printf(&scope, err, "%s/queue.db", backup->state);
    const char *copy = scope_printf(&scope, err, "%s/queue.db", backup->target);
    int lock = live && copy ? open_lock(&scope, backup->store, err) : -1;
    if (lock < 0)
        return false;
    if (!disk_remove(backup->snapshot) || mkdir(backup->snapshot, 0700) != 0 ||
        !lock_byte(lock, BYTE_GATE, F_WRLCK, F_OFD_SETLKW) ||
        !lock_byte(lock, BYTE_NAMES, F_WRLCK, F_OFD_SETLKW))
        return disk_cannot_use(backup->snapshot, err);
    struct database *database = database_open(&scope, live, false, err);
    return database && DATABASE_RUN(database, err, "VACUUM INTO ?1", TEXT(copy)) &&
           link_store(backup, copy, err);
}

static bool copy_token(const struct backup *backup, struct error *err) {
    char token[DISK_LINE_SIZE];
    return disk_read_line(backup->state, "admin.token", NULL, token, err) &&
           (disk_write_line(backup->target, "admin.token", token) || disk_cannot_use(backup->target, err));
}

static bool is_top(void *top, const char *path, const struct stat *status, bool leaving) {
    (void)status, (void)leaving;
    return strcmp(top, path) == 0 || strstr(path, "/lost+found");
}

static bool begin(struct scope *scope, const struct storage *server, struct backup *backup,
                  struct error *err) {
    char format[DISK_LINE_SIZE];
    if (!disk_read_line(backup->store, "store.format", NULL, format, err))
        return FAIL(err, err->kind, NULL, "%s Give the server's own --config, or its --state and --store.",
                    err->detail);
    backup->store = disk_real_path(scope, backup->store, err);
    if (!backup->store || (!disk_make_folders(backup->target) && !disk_cannot_use(backup->target, err)))
        return false;
    backup->target = disk_real_path(scope, backup->target, err);
    backup->snapshot = scope_printf(scope, err, "%s/snapshot", backup->store);
    int lock = backup->target && backup->snapshot ? open_lock(scope, backup->store, err) : -1;
    if (lock < 0)
        return false;
    if (disk_is_inside(backup->target, backup->store) ||
        !disk_walk(backup->target, is_top, (void *)backup->target))
        return FAIL(err, ERROR_CONFLICT, NULL,
                    "A backup needs a new or empty folder outside the store, which %s is not.",
                    backup->target);
    for (int i = 0; i < server->data_count; i++)
        if (disk_is_inside(backup->target, server->data[i].path))
            return FAIL(
                err, ERROR_CONFLICT, NULL,
                "%s lies in the data folder %s, where users could read the backup. Choose another place.",
                backup->target, server->data[i].name);
    if (!lock_byte(lock, BYTE_SNAPSHOT, F_WRLCK, F_OFD_SETLK))
        return FAIL(err, ERROR_CONFLICT, NULL, "Another backup of this server is being taken.");
    return disk_write_line(backup->target, UNFINISHED, "") || disk_cannot_use(backup->target, err);
}

static bool finish(struct scope *scope, const struct backup *backup, struct error *err) {
    int folder = open(backup->target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && !disk_keep(scope, folder, err))
        return false;
    return (folder >= 0 && syncfs(folder) == 0 && unlinkat(folder, UNFINISHED, 0) == 0 &&
            fsync(folder) == 0) ||
           disk_cannot_use(backup->target, err);
}

bool backup_take(struct scope *scope, const struct storage *server, const char *target, const char **summary,
                 struct error *err) {
    struct backup backup = {.state = server->state,
                            .store = server->store ? server->store
                                                   : scope_printf(scope, err, "%s/store", server->state),
                            .target = target};
    (void)umask(077); /* for the database's copy */
    if (!backup.store || !begin(scope, server, &backup, err))
        return false;
    struct mirror copy = {
        .from = backup.snapshot, .to = backup.target, .copied = json_keep(scope, json_object(), err)};
    bool copied =
        copy.copied && copy_token(&backup, err) && take_snapshot(&backup, err) && mirror_tree(&copy, err);
    (void)disk_remove(backup.snapshot);
    if (!copied || !finish(scope, &backup, err))
        return false;
    *summary = scope_printf(scope, err, "%s holds %" PRId64 " jobs and %" PRId64 " files of %.1f MB.",
                            backup.target, backup.jobs, copy.files, (double)copy.bytes / 1e6);
    return *summary;
}
