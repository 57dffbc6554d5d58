/* Everything that the daemon keeps on disk.
 *
 *     STATE/lock, admin.token, queue.db
 *     STORE/store.lock, store.format
 *     STORE/users/N/files/        what the user uploaded
 *                   results/JOB/  a successful job's outputs
 *                   scratch/      the only place where the user's workers write
 *                   incoming/     uploads in progress, and trees on their way out
 *
 * Nothing appears under files/ or results/ except whole, synced, by a rename. */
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
    unsigned char token_hash[32];
    struct committer *committer;
    struct queue *queue;
};

/* Locks both folders, making them if need be, and clears away what a killed daemon left. `store` may be NULL.
 */
struct storage *storage_open(struct scope *scope, const char *state, const char *store,
                             const struct data_folder *data, int data_count, struct error *err);

/* The user whose token this is, or 0. */
int64_t storage_authenticate(const struct storage *storage, const char *token);

enum area { AREA_FILES, AREA_RESULTS, AREA_SCRATCH, AREA_INCOMING };

/* The path of `name` in one of a user's folders, or of that folder when `name` is NULL. */
char *storage_path(struct scope *scope, const struct storage *storage, int64_t owner, enum area area,
                   const char *name, struct error *err);

/* A new, empty folder in that area. */
char *storage_make_temporary(struct scope *scope, const struct storage *storage, int64_t owner,
                             enum area area, struct error *err);

/* Turns a scratch folder, whose files are synced, into the job's results. It blocks, and is safe on any
 * thread. */
bool storage_publish(const struct storage *storage, const struct job_record *job, const char *scratch,
                     const json_t *outputs, struct error *err);

/* Likewise on any thread. A job with no results is no error. */
bool storage_remove_results(const struct storage *storage, const struct job_record *job, struct error *err);
