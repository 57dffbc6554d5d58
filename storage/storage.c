#include "storage/storage.h"

#include "base/common.h"
#include "storage/backup.h"
#include "storage/disk.h"
#include "storage/reserve.h"
#include "storage/results.h"
#include "storage/users.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORE_FORMAT "1"

char *storage_path(struct scope *scope, const struct storage *storage, int64_t owner, enum area area,
                   const char *name, struct error *err) {
    static const char *const areas[] = {"files", "results", "scratch", "incoming"};
    return scope_printf(scope, err, "%s/users/%" PRId64 "/%s%s%s", storage->store, owner, areas[area],
                        name ? "/" : "", name ? name : "");
}

char *storage_make_temporary(struct scope *scope, const struct storage *storage, int64_t owner,
                             enum area area, struct error *err) {
    char *path = storage_path(scope, storage, owner, area, "XXXXXX", err);
    return path && (mkdtemp(path) || disk_fail(err, "make a temporary folder")) ? path : NULL;
}

char *storage_user_path(struct scope *scope, const struct storage *storage, int64_t owner,
                        struct error *err) {
    return scope_printf(scope, err, "%s/users/%" PRId64, storage->store, owner);
}

char *storage_file_path(struct scope *scope, const struct storage *storage, int64_t owner,
                        const char *address, struct error *err) {
    return scope_printf(scope, err, "%s/users/%" PRId64 "%s", storage->store, owner, address);
}

bool storage_make_areas(const struct storage *storage, int64_t owner, struct error *err) {
    SCOPED struct scope scope = {0};
    for (enum area area = AREA_FILES; area <= AREA_INCOMING; area++) {
        const char *path = storage_path(&scope, storage, owner, area, NULL, err);
        if (!path || (!disk_make_folders(path) && !disk_fail(err, "make a user's folders in the store")))
            return false;
    }
    const char *users = scope_printf(&scope, err, "%s/users", storage->store);
    return users && (disk_sync_folder(users) || disk_fail(err, "make a user's folders in the store"));
}

static bool overlap(const char *one, const char *other) {
    return disk_is_inside(one, other) || disk_is_inside(other, one);
}

bool storage_data_is_private(const struct storage *storage, const struct data_folder *folder) {
    return disk_is_inside(storage->state, folder->path) || overlap(storage->store, folder->path);
}

static bool is_listed(const struct data_folder *folder, const char *name) {
    const char *const *listed = folder->users;
    while (listed && *listed && strcmp(*listed, name) != 0)
        listed++;
    return !listed || *listed;
}

bool storage_data_is_open(const struct storage *storage, int64_t user, const struct data_folder *folder) {
    if (user == USER_ADMIN)
        return true;
    const char *name = users_get(storage, user)->name;
    for (const struct data_folder *inner = storage->data; inner < storage->data + storage->data_count;
         inner++)
        if (disk_is_inside(inner->path, folder->path) && strcmp(inner->path, folder->path) != 0 &&
            !is_listed(inner, name))
            return false;
    return is_listed(folder, name) && !storage_data_is_private(storage, folder);
}

/* Relative entries and absent folders open nothing. */
static bool is_under_any(const char *path, const char *folders) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    for (char *rest = folders ? scope_printf(&scope, &ignored, "%s", folders) : NULL; rest;) {
        const char *folder = strsep(&rest, ":");
        const char *real = folder[0] == '/' ? disk_real_path(&scope, folder, &ignored) : NULL;
        if (real && overlap(path, real))
            return true;
    }
    return false;
}

static bool check_hidden(const char *path, const char *what, const char *name, struct error *err) {
    const char *lists[] = {"/usr:/lib:/lib64", getenv("LD_LIBRARY_PATH"), getenv("PROJ_DATA"),
                           getenv("PROJ_LIB"), getenv("GDAL_DATA")};
    for (int i = 0; i < COUNT_OF(lists); i++)
        if (is_under_any(path, lists[i]))
            return FAIL(err, ERROR_CONFLICT, NULL,
                        "The %s%s lies where every worker reads its libraries, so it could not be kept from "
                        "other users. "
                        "Move it out of /usr, /lib, and the folders in LD_LIBRARY_PATH, PROJ_DATA, PROJ_LIB "
                        "and GDAL_DATA.",
                        what, name);
    return true;
}

bool storage_check_hidden(const struct storage *storage, struct error *err) {
    for (const struct data_folder *folder = storage->data; folder < storage->data + storage->data_count;
         folder++)
        if (folder->users && !check_hidden(folder->path, "data folder ", folder->name, err))
            return false;
    return check_hidden(storage->state, "state folder", "", err) &&
           check_hidden(storage->store, "store", "", err);
}

/* Returns the folder's real path. */
static const char *claim_folder(struct scope *scope, const char *path, const char *lock_name,
                                struct error *err) {
    const char *real =
        disk_make_folders(path) || disk_cannot_use(path, err) ? disk_real_path(scope, path, err) : NULL;
    const char *lock_path = real ? scope_printf(scope, err, "%s/%s", real, lock_name) : NULL;
    if (!lock_path)
        return NULL;
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 ? !disk_cannot_use(lock_path, err) : !disk_keep(scope, lock, err))
        return NULL;
    /* Unlike flock's, this lock is not inherited: a worker between fork and exec can outlive a killed daemon.
     */
    if (lockf(lock, F_TLOCK, 0) == 0)
        return real;
    if (errno == EAGAIN || errno == EACCES)
        return FAIL_NULL(err, ERROR_CONFLICT, NULL,
                         "Another swathd is already running on %s. Stop it, or give this one its own folder.",
                         real);
    (void)disk_cannot_use(lock_path, err);
    return NULL;
}

static bool check_store_format(const struct storage *storage, struct error *err) {
    char format[DISK_LINE_SIZE];
    if (!disk_read_line(storage->store, "store.format", STORE_FORMAT, format, err))
        return false;
    return strcmp(format, STORE_FORMAT) == 0 ||
           FAIL(err, ERROR_CONFLICT, NULL,
                "The store in %s has format %.20s, from a newer swathd; this one knows %s.", storage->store,
                format, STORE_FORMAT);
}

static void remove_orphan(void *storage, const struct job_record *job) {
    struct error ignored;
    if (job->status == JOB_ACCEPTED)
        (void)results_retract(storage, job, &ignored);
    else
        (void)results_remove(storage, job->owner, job->id, &ignored);
}

/* The files are walked, as an administrator may have changed them; the database knows the results' sizes,
 * but for those that schema 1 stored. */
static bool count_usage(const struct storage *storage, struct user *user, struct error *err) {
    SCOPED struct scope scope = {0};
    struct database *database = storage->queue->database;
    const char *files = storage_path(&scope, storage, user->id, AREA_FILES, NULL, err);
    int64_t bytes = 0;
    if (!files || !DATABASE_INTEGER(database, &bytes, err,
                                    "SELECT sum(bytes) FROM jobs WHERE owner = ?1 AND status = 'successful'",
                                    INTEGER(user->id)))
        return false;
    if (!disk_measure(files, &bytes))
        return disk_cannot_use(files, err);
    STATEMENT_IN_USE sqlite3_stmt *unmeasured = DATABASE_QUERY(
        database, err, "SELECT id FROM jobs WHERE owner = ?1 AND status = 'successful' AND bytes IS NULL",
        INTEGER(user->id));
    enum step step;
    while ((step = database_step(unmeasured, err)) == STEP_ROW) {
        SCOPED struct scope local = {0};
        const char *results =
            storage_path(&local, storage, user->id, AREA_RESULTS, database_text(unmeasured, 0), err);
        if (!results || (!disk_measure(results, &bytes) && !disk_cannot_use(results, err)))
            return false;
    }
    user->disk_bytes = bytes;
    return step == STEP_DONE;
}

/* Only the results of jobs known to be unsuccessful go, so that an older or an empty database destroys
 * nothing. */
static bool tidy_user(struct storage *storage, struct user *user, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *all = storage_user_path(&scope, storage, user->id, err);
    const char *scratch = storage_path(&scope, storage, user->id, AREA_SCRATCH, NULL, err);
    const char *incoming = storage_path(&scope, storage, user->id, AREA_INCOMING, NULL, err);
    if (!all || !scratch || !incoming)
        return false;
    if (user->purged)
        return disk_remove(all) || disk_cannot_use(all, err);
    (void)disk_remove(scratch);
    (void)disk_remove(incoming);
    struct job_filter filter = queue_filter(user->id);
    filter.statuses = "[\"accepted\", \"dismissed\"]";
    return storage_make_areas(storage, user->id, err) &&
           queue_list(storage->queue, &filter, remove_orphan, storage, err) &&
           count_usage(storage, user, err);
}

static bool open_database(struct scope *scope, struct storage *storage, struct error *err) {
    const char *path = scope_printf(scope, err, "%s/queue.db", storage->state);
    struct stat state, store;
    storage->shares_disk = stat(storage->state, &state) == 0 && stat(storage->store, &store) == 0 &&
                           state.st_dev == store.st_dev;
    storage->reserve = path ? reserve_open(scope, storage->state, err) : NULL;
    storage->committer = storage->reserve ? committer_open(scope, path, storage->reserve, err) : NULL;
    storage->queue = storage->committer ? queue_open(scope, path, err) : NULL;
    return storage->queue;
}

struct storage *storage_open(struct scope *scope, const char *state, const char *store,
                             const struct data_folder *data, int data_count, struct error *err) {
    struct storage *storage = SCOPE_NEW(scope, struct storage, 1, err);
    if (!storage)
        return NULL;
    *storage = (struct storage){
        .state = claim_folder(scope, state, "lock", err), .data = data, .data_count = data_count};
    if (!storage->state)
        return NULL;
    store = store ? store : scope_printf(scope, err, "%s/store", storage->state);
    storage->store = store ? claim_folder(scope, store, "store.lock", err) : NULL;
    storage->claims = storage->store ? SCOPE_NEW(scope, struct claim *, 1, err) : NULL;
    if (!storage->claims || !backup_prepare(storage, err) || !check_store_format(storage, err) ||
        !open_database(scope, storage, err) || !users_load(scope, storage, err))
        return NULL;
    for (struct user *user = storage->users; user; user = user->next)
        if (!tidy_user(storage, user, err) ||
            (user->id != USER_ADMIN && !user->purged && !storage_check_hidden(storage, err)))
            return NULL;
    (void)reserve_check(storage->reserve, &(struct error){0});
    return storage;
}
