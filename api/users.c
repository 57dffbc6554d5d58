/* /me, and /users for the administrator. */
#include "storage/users.h"

#include "api/connections.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/log.h"
#include "base/timestamp.h"

#include <string.h>

bool users_check_administrator(const struct request *request, struct error *err) {
    return request->user == USER_ADMIN ||
           FAIL(err, ERROR_FORBIDDEN, NULL, "Only the administrator may do that.");
}

static struct user *find(const struct request *request, const char *name, struct error *err) {
    if (!users_check_administrator(request, err))
        return NULL;
    struct user *user = users_find(request->api->storage, name);
    return user ? user
                : FAIL_NULL(err, ERROR_NOT_FOUND, NULL, "There is no user \"%.100s\". GET /users lists them.",
                            name);
}

bool users_read_owner(const struct request *request, int64_t *owner, struct error *err) {
    const char *name = request_query(request, "owner");
    *owner = request->user;
    if (!name || strcmp(name, users_get(request->api->storage, request->user)->name) == 0)
        return true;
    if (strcmp(name, "*") == 0) {
        *owner = OWNER_ANY;
        return users_check_administrator(request, err);
    }
    const struct user *user = find(request, name, err);
    *owner = user ? user->id : 0;
    return user;
}

static json_t *limit(int64_t value) {
    return value ? json_integer(value) : NULL;
}

static json_t *describe_usage(const struct request *request, const struct user *user, struct error *err) {
    struct user_load load = scheduler_usage(request->api->scheduler, user->id);
    STATEMENT_IN_USE sqlite3_stmt *row = DATABASE_QUERY(
        request->api->storage->queue->database, err,
        "SELECT device_seconds, (SELECT count(*) FROM jobs WHERE owner = ?1) FROM users WHERE id = ?1",
        INTEGER(user->id));
    if (database_step(row, err) == STEP_FAILED)
        return NULL;
    return json_pack("{sI sI sI sI sf sf}", "disk", (json_int_t)user->disk_bytes, "running",
                     (json_int_t)load.running, "queued", (json_int_t)load.waiting, "jobs",
                     sqlite3_column_int64(row, 1), "device_seconds", sqlite3_column_double(row, 0),
                     "recent_device_seconds", load.recent_seconds);
}

static json_t *describe(struct request *request, const struct user *user, struct error *err) {
    const struct storage *storage = request->api->storage;
    json_t *usage = describe_usage(request, user, err);
    if (!usage)
        return NULL;
    struct timestamp_text created = timestamp_format(user->created);
    /* clang-format off */
    json_t *document = json_pack("{ss sb sb ss* so s{so* so* so*} so*}",
                     "name", user->name,
                     "administrator", user->id == USER_ADMIN,
                     "revoked", user->revoked != 0,
                     "created", user->created ? created.text : NULL,
                     "usage", usage,
                     "quotas", "disk", limit(storage->limits.disk_bytes), "running", limit(storage->limits.running),
                               "queued", limit(storage->limits.queued),
                     "expiry", limit(storage->limits.expiry_seconds));
    /* clang-format on */
    return document ? document
                    : FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory for its reply.");
}

static bool reply_user(struct request *request, const struct user *user, struct error *err) {
    json_t *document = user ? describe(request, user, err) : NULL;
    return document && reply_json(request, document, err);
}

bool users_get_me(struct request *request, struct error *err) {
    return reply_user(request, users_get(request->api->storage, request->user), err);
}

bool users_get_one(struct request *request, struct error *err) {
    return reply_user(request, find(request, request->names[0], err), err);
}

bool users_get_all(struct request *request, struct error *err) {
    JSON_SCOPED json_t *users = json_array();
    if (!users_check_administrator(request, err))
        return false;
    for (const struct user *user = request->api->storage->users; user; user = user->next)
        if (!user->purged && json_array_append_new(users, describe(request, user, err)) != 0)
            return false;
    return reply_json(request, json_pack("{sO}", "users", users), err);
}

static bool reply_done(struct request *request, struct error *err) {
    const struct user_task *task = request->state;
    if (task->action == USER_PURGE)
        return reply_text(request, MHD_HTTP_NO_CONTENT, NULL, "", err);
    json_t *document = describe(request, task->user, err);
    if (!document)
        return false;
    if (task->token[0])
        json_put(document, "token", json_string(task->token));
    bool added = task->action == USER_ADD;
    return reply_json_as(request, added ? MHD_HTTP_CREATED : MHD_HTTP_OK, MEDIA_JSON, document, err) &&
           reply_header(request, err, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store") &&
           (!added || reply_header(request, err, MHD_HTTP_HEADER_LOCATION, "%s/users/%s", request->base,
                                   task->user->name));
}

static void on_done(void *context) {
    static const char *const deeds[] = {[USER_ADD] = "added",
                                        [USER_ISSUE_TOKEN] = "given a new token",
                                        [USER_REVOKE] = "revoked",
                                        [USER_PURGE] = "purged"};
    struct request *request = context;
    const struct user_task *task = request->state;
    request->error = task->error;
    if (task->error.kind == ERROR_NONE) {
        log_line("user %s (%d) was %s", task->user->name, (int)task->user->id, deeds[task->action]);
        connections_cut(request->api->connections, task->user->id, request);
        if (task->user->revoked)
            scheduler_release_user(request->api->scheduler, task->user->id);
    }
    request_resume(request);
}

static bool start(struct request *request, struct user_task task, struct error *err) {
    struct user_task *kept = SCOPE_NEW(&request->scope, struct user_task, 1, err);
    if (!kept)
        return false;
    *kept = task;
    kept->storage = request->api->storage;
    request->state = kept;
    request_suspend(request, reply_done);
    users_start(kept, on_done, request);
    return true;
}

static bool check_name(const char *name, struct error *err) {
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-";
    return (*name && !strchr("._@-", *name) && !name[strspn(name, allowed)] &&
            strlen(name) < USER_NAME_SIZE) ||
           FAIL(err, ERROR_INPUT, "name",
                "Give a \"name\" of 1 to %d ASCII letters, digits, '.', '_', '@' and '-', which starts with "
                "a letter or a digit.",
                USER_NAME_SIZE - 1);
}

bool users_post(struct request *request, struct error *err) {
    json_t *body =
        users_check_administrator(request, err) ? request_json(request, "{\"name\": \"NAME\"}", err) : NULL;
    const char *name = json_member_text(body, "name");
    if (!body || !json_keep(&request->scope, body, err) || !check_name(name, err) ||
        !storage_check_hidden(request->api->storage, err))
        return false;
    if (json_object_size(body) > 1)
        return FAIL(err, ERROR_INPUT, "body",
                    "A new user takes only a \"name\". Quotas are in the server's settings.");
    return start(request, (struct user_task){.action = USER_ADD, .name = name}, err);
}

bool users_post_token(struct request *request, struct error *err) {
    struct user *user = find(request, request->names[0], err);
    return user && start(request, (struct user_task){.action = USER_ISSUE_TOKEN, .user = user}, err);
}

bool users_delete(struct request *request, struct error *err) {
    bool purge = false;
    struct user *user = find(request, request->names[0], err);
    if (!user || !request_query_flag(request, "purge", &purge, err))
        return false;
    if (user->id == USER_ADMIN)
        return FAIL(err, ERROR_CONFLICT, NULL,
                    "The administrator cannot be revoked. POST /users/admin/token replaces the token.");
    return start(request, (struct user_task){.action = purge ? USER_PURGE : USER_REVOKE, .user = user}, err);
}
