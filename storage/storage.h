/* Everything that the daemon keeps on disk.
 *
 *     STATE/lock, admin.token, queue.db, queue.reserve
 *     STORE/store.lock, store.format, backup.lock, snapshot/
 *     STORE/users/N/files/        what the user uploaded or saved
 *                   results/JOB/  a successful job's outputs
 *                   scratch/      the only place where the user's workers write
 *                   incoming/     uploads in progress, and trees on their way out
 *
 * Nothing appears under files/ or results/ except whole, synced, by a rename or a link. */
#pragma once
#include "storage/committer.h"
#include "storage/queue.h"

enum { USER_ADMIN = 1 };

/* A read-only folder, served as /data/NAME. */
struct data_folder {
    const char *name, *path;
    const char *const *users; /* the names of those who may read it, ending with NULL; NULL when all may */
};

/* All paths are absolute and free of links. */
struct storage {
    const char *state, *store;
    const struct data_folder *data;
    int data_count;
    struct user_limits {
        int running, queued;
        int64_t disk_bytes;
        int expiry_seconds;
    } limits; /* 0 for none; set by whoever opens the storage */
    struct user *users;
    struct claim **claims; /* see holds.h */
    struct reserve *reserve;
    bool shares_disk; /* the store lies on the database's */
    struct committer *committer;
    struct queue *queue;
};

/* Locks both folders, making them if need be, and clears away what a killed daemon left. `store` may be NULL.
 */
struct storage *storage_open(struct scope *scope, const char *state, const char *store,
                             const struct data_folder *data, int data_count, struct error *err);

/* A worker's sandbox cannot hide a part of a folder. So a folder that overlaps the state or the store is open
 * only to the administrator, and one that holds another only to those who may read both. */
bool storage_data_is_open(const struct storage *storage, int64_t user, const struct data_folder *folder);
bool storage_data_is_private(const struct storage *storage, const struct data_folder *folder);

/* Every worker may read the folders of the system's libraries, as workers/sandbox.c lists them. Fails when
 * something private lies there, so that the server must have no user but the administrator. */
bool storage_check_hidden(const struct storage *storage, struct error *err);

enum area { AREA_FILES, AREA_RESULTS, AREA_SCRATCH, AREA_INCOMING };

/* The path of `name` in one of a user's folders, or of that folder when `name` is NULL. */
char *storage_path(struct scope *scope, const struct storage *storage, int64_t owner, enum area area,
                   const char *name, struct error *err);

/* A new, empty folder in that area. */
char *storage_make_temporary(struct scope *scope, const struct storage *storage, int64_t owner,
                             enum area area, struct error *err);

/* The folder that holds a user's areas; and the path of an address under /files. */
char *storage_user_path(struct scope *scope, const struct storage *storage, int64_t owner, struct error *err);
char *storage_file_path(struct scope *scope, const struct storage *storage, int64_t owner,
                        const char *address, struct error *err);

bool storage_make_areas(const struct storage *storage, int64_t owner, struct error *err);
