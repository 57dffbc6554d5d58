#include "storage/users.h"

#include "base/common.h"
#include "base/timestamp.h"
#include "storage/backup.h"
#include "storage/disk.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { TOKEN_SHORTEST = 16 };

void users_hash(const char *text, char hash[HASH_SIZE]) {
    unsigned char bytes[HASH_SIZE / 2];
    (void)crypto_generichash(bytes, sizeof bytes, (const unsigned char *)text, strlen(text), NULL, 0);
    (void)sodium_bin2hex(hash, HASH_SIZE, bytes, sizeof bytes);
}

static void make_token(char token[TOKEN_SIZE]) {
    unsigned char random[TOKEN_SIZE / 2];
    randombytes_buf(random, sizeof random);
    (void)sodium_bin2hex(token, TOKEN_SIZE, random, sizeof random);
}

struct user *users_get(const struct storage *storage, int64_t id) {
    struct user *user = storage->users;
    while (user && user->id != id)
        user = user->next;
    return user;
}

struct user *users_find(const struct storage *storage, const char *name) {
    struct user *user = storage->users;
    while (user && (user->purged || strcmp(user->name, name) != 0))
        user = user->next;
    return user;
}

struct user *users_authenticate(const struct storage *storage, const char *token) {
    char hash[HASH_SIZE];
    users_hash(token, hash);
    struct user *user = storage->users;
    while (user && sodium_memcmp(hash, user->token_hash, sizeof hash) != 0)
        user = user->next;
    return user;
}

static struct user *last_user(const struct storage *storage) {
    struct user *user = storage->users;
    while (user->next)
        user = user->next;
    return user;
}

static void free_users(void *storage) {
    for (struct user *user = ((struct storage *)storage)->users, *next; user; user = next) {
        next = user->next;
        free(user);
    }
}

static struct user *user_new(const char *name, struct error *err) {
    struct user *user = calloc(1, sizeof *user);
    if (!user)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory for another user.");
    (void)snprintf(user->name, sizeof user->name, "%s", name);
    return user;
}

static bool load_admin_token(const struct storage *storage, struct error *err) {
    char fresh[TOKEN_SIZE], token[DISK_LINE_SIZE];
    make_token(fresh);
    if (!disk_read_line(storage->state, "admin.token", fresh, token, err))
        return false;
    users_hash(token, storage->users->token_hash);
    return strlen(token) >= TOKEN_SHORTEST ||
           FAIL(
               err, ERROR_INPUT, NULL,
               "The token in %s/admin.token is shorter than %d characters. Delete the file to get a new one.",
               storage->state, TOKEN_SHORTEST);
}

bool users_load(struct scope *scope, struct storage *storage, struct error *err) {
    if (!scope_defer(scope, free_users, storage, err))
        return false;
    STATEMENT_IN_USE sqlite3_stmt *rows =
        DATABASE_QUERY(storage->queue->database, err,
                       "SELECT name, id, created, revoked, purged, token_hash FROM users ORDER BY id DESC");
    enum step step;
    while ((step = database_step(rows, err)) == STEP_ROW) {
        struct user *user = user_new(database_text(rows, 0), err);
        if (!user)
            return false;
        user->id = sqlite3_column_int64(rows, 1);
        user->created = sqlite3_column_int64(rows, 2);
        user->revoked = sqlite3_column_int64(rows, 3);
        user->purged = sqlite3_column_int(rows, 4);
        (void)snprintf(user->token_hash, sizeof user->token_hash, "%s", database_text(rows, 5));
        user->next = storage->users;
        storage->users = user;
    }
    if (step == STEP_DONE && (!storage->users || storage->users->id != USER_ADMIN))
        return FAIL(err, ERROR_STORAGE, NULL, "The job database is damaged: it has no administrator.");
    return step == STEP_DONE && load_admin_token(storage, err);
}

static bool apply_add(struct database *database, struct user_task *task, struct error *err) {
    int64_t taken = 0;
    if (!DATABASE_INTEGER(database, &taken, err, "SELECT 1 FROM users WHERE name = ?1", TEXT(task->name)))
        return false;
    if (taken)
        error_set(&task->change.error, ERROR_CONFLICT, "name",
                  "There is already a user called %s. POST /users/%s/token gives them a new token.",
                  task->name, task->name);
    return taken ||
           DATABASE_RUN(database, err,
                        "INSERT INTO users (id, name, token_hash, created) VALUES (?1, ?2, ?3, ?4)",
                        INTEGER(task->id), TEXT(task->name), TEXT(task->token_hash), INTEGER(task->moment));
}

static bool cancel_jobs(struct database *database, struct user_task *task, struct error *err) {
    for (int64_t number = 0;;) {
        if (!DATABASE_INTEGER(database, &number, err,
                              "SELECT number FROM jobs INDEXED BY jobs_by_status"
                              " WHERE owner = ?1 AND status IN ('accepted', 'running') LIMIT 1",
                              INTEGER(task->id)))
            return false;
        if (!number)
            return true;
        if (!change_dismiss_job(database, &task->change, number, err))
            return false;
    }
}

static bool apply(struct database *database, struct change *change, struct error *err) {
    struct user_task *task = change->context;
    if (task->action == USER_ADD)
        return apply_add(database, task, err);
    static const char *const updates[] = {
        [USER_ISSUE_TOKEN] = "UPDATE users SET token_hash = ?2, revoked = 0 WHERE id = ?1 AND NOT purged",
        [USER_REVOKE] = "UPDATE users SET token_hash = NULL, revoked = ?3 WHERE id = ?1 AND NOT purged",
        [USER_PURGE] = "UPDATE users SET name = '#' || id, purged = 1 WHERE id = ?1 AND revoked",
    };
    if (!DATABASE_RUN(database, err, updates[task->action], INTEGER(task->id), TEXT(task->token_hash),
                      INTEGER(task->moment)))
        return false;
    if (database_changes(database) == 0) {
        error_set(&change->error, ERROR_CONFLICT, NULL,
                  task->action == USER_PURGE
                      ? "Only a revoked user can be purged. Send DELETE /users/%s first."
                      : "%s has been purged.",
                  task->user->name);
        return true;
    }
    if (task->action == USER_PURGE)
        return DATABASE_RUN(database, err, "DELETE FROM jobs WHERE owner = ?1", INTEGER(task->id));
    return task->action != USER_REVOKE || cancel_jobs(database, task, err);
}

static void remove_folder(void *context) {
    struct user_task *task = context;
    SCOPED struct scope scope = {0};
    struct error err;
    const char *folder = storage_user_path(&scope, task->storage, task->id, &err);
    bool removed = folder && backup_exclude(&scope, task->storage, &err) &&
                   (disk_remove(folder) || disk_fail(&err, "remove the user's files"));
    if (!removed && task->error.kind == ERROR_NONE)
        task->error = err;
}

static void finish(void *context) {
    struct user_task *task = context;
    task->done(task->context);
}

static void show_in_list(struct user_task *task) {
    struct user *user = task->user;
    memcpy(user->token_hash, task->token_hash, sizeof user->token_hash);
    user->purged = task->action == USER_PURGE;
    if (!user->purged)
        user->revoked = task->action == USER_REVOKE ? task->moment : 0;
    if (task->action == USER_ADD) {
        user->id = task->id;
        user->created = task->moment;
        last_user(task->storage)->next = user;
    }
}

static void conclude(struct user_task *task) {
    bool failed = task->error.kind != ERROR_NONE;
    if (!failed)
        show_in_list(task);
    if (failed && task->action == USER_ADD)
        free(task->user);
    if (task->id && task->action == (failed ? USER_ADD : USER_PURGE))
        loop_offload(&task->chore, remove_folder, finish, task);
    else
        finish(task);
}

static void on_committed(void *context) {
    struct user_task *task = context;
    task->error = task->change.error;
    conclude(task);
}

/* An id whose folder exists is passed over: the store may be older than the database. */
static bool make_folders(struct user_task *task, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t id = task->id;
    for (task->id = 0; !task->id; id++) {
        const char *folder = storage_user_path(&scope, task->storage, id, err);
        if (!folder)
            return false;
        if (mkdir(folder, 0700) == 0)
            task->id = id;
        else if (errno != EEXIST)
            return disk_fail(err, "make the user's folders");
    }
    return storage_make_areas(task->storage, task->id, err);
}

static void write_files(void *context) {
    struct user_task *task = context;
    struct error err;
    if (task->action == USER_ADD ? !make_folders(task, &err)
                                 : !disk_write_line(task->storage->state, "admin.token", task->token) &&
                                       !disk_fail(&err, "write admin.token"))
        task->error = err;
}

static void commit(void *context) {
    struct user_task *task = context;
    task->change = (struct change){.kind = CHANGE_OTHER, .apply = apply};
    task->user->reissuing = false;
    if (task->error.kind != ERROR_NONE || task->id == USER_ADMIN)
        conclude(task);
    else
        committer_add(task->storage->committer, &task->change, on_committed, task);
}

void users_start(struct user_task *task, void (*done)(void *context), void *context) {
    task->done = done;
    task->context = context;
    task->moment = timestamp_now();
    /* Two writes of admin.token could end in another order than they are taken into memory. */
    if (task->action == USER_ISSUE_TOKEN && task->user->reissuing) {
        error_set(&task->error, ERROR_CONFLICT, NULL,
                  "Another request is replacing this token. The new one will be in admin.token.");
        finish(task);
        return;
    }
    if (task->action == USER_ADD || task->action == USER_ISSUE_TOKEN) {
        make_token(task->token);
        users_hash(task->token, task->token_hash);
    }
    if (task->action == USER_ADD) {
        task->user = user_new(task->name, &task->error);
        if (!task->user) {
            finish(task);
            return;
        }
        for (const struct user *user = task->storage->users; user; user = user->next)
            task->id = GREATER(task->id, user->id + 1);
    } else {
        task->id = task->user->id;
        task->user->reissuing = task->id == USER_ADMIN;
    }
    if (task->action == USER_ADD || task->id == USER_ADMIN)
        loop_offload(&task->chore, write_files, commit, task);
    else
        commit(task);
}
