#include "storage/storage.h"

#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STORE_FORMAT "1"
enum { TOKEN_RANDOM_BYTES = 32, TOKEN_SHORTEST = 16, LINE_SIZE = 512 };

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

bool storage_remove_results(const struct storage *storage, const struct job_record *job, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *path = storage_path(&scope, storage, job->owner, AREA_RESULTS, job->id, err);
    return path && (disk_remove(path) || disk_fail(err, "remove a job's results"));
}

static bool check_delivered(const char *scratch, const json_t *outputs, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *name;
    const json_t *output;
    json_object_foreach((json_t *)outputs, name, output) {
        const char *path =
            scope_printf(&scope, err, "%s/%s", scratch, json_string_value(json_object_get(output, "file")));
        if (!path)
            return false;
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            return FAIL(err, ERROR_INTERNAL, NULL, "The worker did not deliver the output \"%s\".", name);
    }
    return true;
}

bool storage_publish(const struct storage *storage, const struct job_record *job, const char *scratch,
                     const json_t *outputs, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *results = storage_path(&scope, storage, job->owner, AREA_RESULTS, NULL, err);
    const char *target = storage_path(&scope, storage, job->owner, AREA_RESULTS, job->id, err);
    if (!results || !target || !check_delivered(scratch, outputs, err))
        return false;
    /* Both syncs follow the rename, so that a journalling file system commits once. */
    if (rename(scratch, target) == 0 && disk_sync_folder(target) && disk_sync_folder(results))
        return true;
    (void)disk_fail(err, "store the job's results");
    (void)disk_remove(target);
    return false;
}

static void hash_token(const char *token, unsigned char hash[crypto_generichash_BYTES]) {
    (void)crypto_generichash(hash, crypto_generichash_BYTES, (const unsigned char *)token, strlen(token),
                             NULL, 0);
}

int64_t storage_authenticate(const struct storage *storage, const char *token) {
    unsigned char hash[crypto_generichash_BYTES];
    hash_token(token, hash);
    return sodium_memcmp(hash, storage->token_hash, sizeof hash) == 0 ? USER_ADMIN : 0;
}

/* These errors stop the start and reach only the administrator, so they name paths. */
static bool cannot_use(const char *path, struct error *err) {
    return FAIL(err, ERROR_STORAGE, NULL, "Cannot use %s: %s.", path, strerror(errno));
}

/* Returns the folder's real path. */
static const char *claim_folder(struct scope *scope, const char *path, const char *lock_name,
                                struct error *err) {
    char *real = disk_make_folders(path) ? realpath(path, NULL) : NULL;
    if (!real) {
        (void)cannot_use(path, err);
        return NULL;
    }
    const char *lock_path =
        scope_defer(scope, free, real, err) ? scope_printf(scope, err, "%s/%s", real, lock_name) : NULL;
    if (!lock_path)
        return NULL;
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 ? !cannot_use(lock_path, err) : !disk_keep(scope, lock, err))
        return NULL;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return real;
    if (errno == EWOULDBLOCK)
        return FAIL_NULL(err, ERROR_CONFLICT, NULL,
                         "Another swathd is already running on %s. Stop it, or give this one its own folder.",
                         real);
    (void)cannot_use(lock_path, err);
    return NULL;
}

/* Reads the first line of a small file, which starts out as `initial`. */
static bool read_or_create(const char *folder, const char *name, const char *initial, char line[LINE_SIZE],
                           struct error *err) {
    SCOPED struct scope scope = {0};
    const char *path = scope_printf(&scope, err, "%s/%s", folder, name);
    if (!path)
        return false;
    if (access(path, F_OK) != 0 && !disk_write_file(folder, name, initial))
        return cannot_use(path, err);
    FILE *file = fopen(path, "re");
    if (!file)
        return cannot_use(path, err);
    if (!fgets(line, LINE_SIZE, file))
        line[0] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    (void)fclose(file);
    return true;
}

static bool load_token(struct storage *storage, struct error *err) {
    unsigned char random[TOKEN_RANDOM_BYTES];
    char fresh[2 * sizeof random + 2] = {0}, token[LINE_SIZE];
    randombytes_buf(random, sizeof random);
    (void)sodium_bin2hex(fresh, sizeof fresh, random, sizeof random);
    fresh[2 * sizeof random] = '\n';
    if (!read_or_create(storage->state, "admin.token", fresh, token, err))
        return false;
    if (strlen(token) < TOKEN_SHORTEST)
        return FAIL(
            err, ERROR_INPUT, NULL,
            "The token in %s/admin.token is shorter than %d characters. Delete the file to get a new one.",
            storage->state, TOKEN_SHORTEST);
    hash_token(token, storage->token_hash);
    return true;
}

static bool check_store_format(const struct storage *storage, struct error *err) {
    char format[LINE_SIZE];
    if (!read_or_create(storage->store, "store.format", STORE_FORMAT "\n", format, err))
        return false;
    return strcmp(format, STORE_FORMAT) == 0 ||
           FAIL(err, ERROR_CONFLICT, NULL,
                "The store in %s has format %.20s, from a newer swathd; this one knows %s.", storage->store,
                format, STORE_FORMAT);
}

static void remove_orphan(void *storage, const struct job_record *job) {
    struct error ignored;
    (void)storage_remove_results(storage, job, &ignored);
}

/* Only the results of jobs known to be unsuccessful go, so that an older or an empty database destroys
 * nothing. */
static bool tidy_user(struct storage *storage, int64_t owner, struct error *err) {
    SCOPED struct scope scope = {0};
    for (enum area area = AREA_FILES; area <= AREA_INCOMING; area++) {
        const char *path = storage_path(&scope, storage, owner, area, NULL, err);
        if (!path)
            return false;
        if (area == AREA_SCRATCH || area == AREA_INCOMING)
            (void)disk_remove(path);
        if (!disk_make_folders(path))
            return cannot_use(path, err);
    }
    struct job_filter filter = queue_filter(owner);
    filter.statuses = "[\"accepted\", \"dismissed\"]";
    return queue_list(storage->queue, &filter, remove_orphan, storage, err);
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
    if (!storage->store || !check_store_format(storage, err) || !load_token(storage, err))
        return NULL;
    const char *database = scope_printf(scope, err, "%s/queue.db", storage->state);
    storage->committer = database ? committer_open(scope, database, err) : NULL;
    storage->queue = storage->committer ? queue_open(scope, database, err) : NULL;
    return storage->queue && tidy_user(storage, USER_ADMIN, err) ? storage : NULL;
}
