#include "storage/committer.h"

#include "base/timestamp.h"

#include <stdlib.h>
#include <string.h>

struct committer {
    struct database *database;
    struct reserve *reserve;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct change *first, **last;
    bool closing;
    void (*changed)(void *context, int64_t number);
    void *context;
};

static bool transact(struct committer *committer, struct change *batch, struct error *err) {
    bool synced = false;
    for (const struct change *change = batch; change; change = change->next)
        synced |= change->kind != CHANGE_START && !change->losable;
    const char *begin = synced ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                               : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE";
    if (!database_execute(committer->database, begin, err))
        return false;
    for (struct change *change = batch; change; change = change->next)
        if (!change_apply(committer->database, change, err))
            return false;
    return database_execute(committer->database, "COMMIT", err);
}

static bool commit(struct committer *committer, struct change *batch, struct error *err) {
    if (transact(committer, batch, err))
        return true;
    (void)database_execute(committer->database, "ROLLBACK", &(struct error){0});
    return false;
}

/* NULL once the committer is closing and nothing is left. */
static struct change *take_batch(struct committer *committer) {
    (void)pthread_mutex_lock(&committer->lock);
    while (!committer->first && !committer->closing)
        (void)pthread_cond_wait(&committer->wake, &committer->lock);
    struct change *batch = committer->first;
    committer->first = NULL;
    committer->last = &committer->first;
    (void)pthread_mutex_unlock(&committer->lock);
    return batch;
}

static void *commit_batches(void *context) {
    struct committer *committer = context;
    for (struct change *change; (change = take_batch(committer));) {
        struct error err;
        bool committed = commit(committer, change, &err) ||
                         (reserve_release(committer->reserve) && commit(committer, change, &err));
        while (change) {
            struct change *next = change->next;
            if (!committed) {
                change_reset(change);
                change->error = err;
            }
            loop_post(&change->call);
            change = next;
        }
    }
    return NULL;
}

static void finish(void *context) {
    struct change *change = context;
    const struct committer *committer = change->committer;
    for (size_t i = 0; i < change->touched_count; i++)
        committer->changed(committer->context, change->touched[i].number);
    free(change->touched);
    change->touched = NULL;
    change->touched_count = 0;
    change->done(change->context);
}

void committer_listen(struct committer *committer, void (*changed)(void *context, int64_t number),
                      void *context) {
    committer->changed = changed;
    committer->context = context;
}

void committer_add(struct committer *committer, struct change *change, void (*done)(void *), void *context) {
    change->committer = committer;
    change->done = done;
    change->context = context;
    change->call = (struct call){finish, change, NULL};
    change->next = NULL;
    (void)pthread_mutex_lock(&committer->lock);
    *committer->last = change;
    committer->last = &change->next;
    (void)pthread_mutex_unlock(&committer->lock);
    (void)pthread_cond_signal(&committer->wake);
}

static void stop(void *context) {
    struct committer *committer = context;
    (void)pthread_mutex_lock(&committer->lock);
    committer->closing = true;
    (void)pthread_mutex_unlock(&committer->lock);
    (void)pthread_cond_signal(&committer->wake);
    (void)pthread_join(committer->thread, NULL);
}

static bool requeue_running(struct scope *scope, struct database *database, struct error *err) {
    const char *sql = scope_printf(
        scope, err,
        "BEGIN IMMEDIATE;"
        "UPDATE documents SET log = log || '%s The server stopped during the job, which will run again.\n'"
        " WHERE job IN (SELECT number FROM jobs WHERE status = 'running');"
        "UPDATE jobs SET status = 'accepted', started = 0 WHERE status = 'running';"
        "COMMIT",
        timestamp_format(timestamp_now()).text);
    return sql && database_execute(database, sql, err);
}

struct committer *committer_open(struct scope *scope, const char *path, struct reserve *reserve,
                                 struct error *err) {
    struct committer *committer = SCOPE_NEW(scope, struct committer, 1, err);
    struct database *database = committer ? database_open(scope, path, true, err) : NULL;
    if (!database || !requeue_running(scope, database, err))
        return NULL;
    *committer = (struct committer){.database = database,
                                    .reserve = reserve,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .wake = PTHREAD_COND_INITIALIZER,
                                    .last = &committer->first};
    int failure = pthread_create(&committer->thread, NULL, commit_batches, committer);
    if (failure)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A thread could not start: %s.", strerror(failure));
    return scope_defer(scope, stop, committer, err) ? committer : NULL;
}
