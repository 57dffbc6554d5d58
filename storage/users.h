/* The users, held in memory as the database has them. Only the loop changes one, and none is ever freed, so
 * any thread may walk the list and read an id or a name. */
#pragma once
#include "storage/storage.h"

enum { USER_NAME_SIZE = 65, TOKEN_SIZE = 65, HASH_SIZE = 65 };

struct user {
    struct user *_Atomic next; /* oldest first, from storage->users */
    int64_t id;
    char name[USER_NAME_SIZE];
    int64_t created, revoked; /* timestamps; 0 when unknown, and when not revoked */
    bool purged;
    bool reissuing;             /* the administrator's admin.token is being written */
    char token_hash[HASH_SIZE]; /* empty once revoked */
    _Atomic int64_t disk_bytes; /* see quota.h */
};

/* Reads the users, and admin.token, which it makes if need be. */
bool users_load(struct scope *scope, struct storage *storage, struct error *err);

/* NULL when there is none. Only the first finds a purged user, and the last finds no revoked one. */
struct user *users_get(const struct storage *storage, int64_t id);
struct user *users_find(const struct storage *storage, const char *name);
struct user *users_authenticate(const struct storage *storage, const char *token);

/* BLAKE2b, in hexadecimal. A token is 256 random bits, so it needs no salt and no slow hash. */
void users_hash(const char *text, char hash[HASH_SIZE]);

/* The caller sets the first three members, or for USER_ADD `name` in place of `user`. */
struct user_task {
    const struct storage *storage;
    enum user_action { USER_ADD, USER_ISSUE_TOKEN, USER_REVOKE, USER_PURGE } action;
    struct user *user;
    const char *name;

    char token[TOKEN_SIZE]; /* the new one */
    struct error error;

    int64_t id, moment;
    char token_hash[HASH_SIZE];
    struct change change;
    struct chore chore;
    void (*done)(void *context);
    void *context;
};

/* `done` runs on the loop once the task is durable and shows in the list, or has failed. A new token
 * reinstates a revoked user. Revoking cancels the user's live jobs. Purging removes all that a revoked user
 * had. The administrator can only be given a new token. */
void users_start(struct user_task *task, void (*done)(void *context), void *context);
