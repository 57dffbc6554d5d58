#include "storage/dismissal.h"

#include "base/json.h"
#include "storage/results.h"

#define NEEDED_BY \
    "(SELECT other.id FROM dependencies JOIN jobs AS other ON other.number = job WHERE needs = jobs.number)"
#define SELECT_VICTIMS \
    "SELECT number, id, owner, status IN ('accepted', 'running'), " NEEDED_BY " FROM jobs WHERE "

struct victim {
    json_int_t number, owner;
    const char *id;
    int live;
};

static struct victim victim_at(const struct dismissal *dismissal, size_t index) {
    struct victim victim = {0};
    (void)json_unpack(json_array_get(dismissal->victims, index), "[IsIb]", &victim.number, &victim.id,
                      &victim.owner, &victim.live);
    return victim;
}

/* A job that was live when it was asked to stop keeps its record and its steps, even if it has ended since.
 */
static bool only_cancels(const struct dismissal *dismissal) {
    return dismissal->job && job_is_live(dismissal->job);
}

static sqlite3_stmt *select_victims(struct database *database, const struct dismissal *dismissal,
                                    struct error *err) {
    if (dismissal->job)
        return DATABASE_QUERY(database, err, SELECT_VICTIMS "number = ?1 OR root = ?2",
                              INTEGER(dismissal->job->number),
                              TEXT(only_cancels(dismissal) ? NULL : dismissal->job->id));
    if (dismissal->label)
        return DATABASE_QUERY(
            database, err,
            SELECT_VICTIMS "owner IN (SELECT id FROM users WHERE ?1 IN (id, ?2)) AND label = ?3"
                           " AND +status IN (SELECT value FROM json_each(?4))",
            INTEGER(dismissal->owner), INTEGER(OWNER_ANY), TEXT(dismissal->label), TEXT(dismissal->statuses));
    return DATABASE_QUERY(database, err,
                          SELECT_VICTIMS "finished > 0 AND finished < ?1 AND " NEEDED_BY " IS NULL LIMIT ?2",
                          INTEGER(dismissal->ended_before), INTEGER(DISMISSAL_BATCH));
}

static bool list_victims(struct database *database, struct dismissal *dismissal, struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *rows = select_victims(database, dismissal, err);
    (void)json_array_clear(dismissal->victims);
    dismissal->cancelled = dismissal->deleted = dismissal->needed = 0;
    enum step step;
    while ((step = database_step(rows, err)) == STEP_ROW) {
        json_int_t number = sqlite3_column_int64(rows, 0), owner = sqlite3_column_int64(rows, 2);
        bool live = sqlite3_column_int(rows, 3), needed = !live && *database_text(rows, 4);
        if (needed && dismissal->job && dismissal->job->number == number)
            error_set(&dismissal->change.error, ERROR_CONFLICT, NULL,
                      "Job %s needs this job's results. Wait for that job, or cancel it first.",
                      database_text(rows, 4));
        ++*(needed ? &dismissal->needed : live ? &dismissal->cancelled : &dismissal->deleted);
        if (!needed &&
            json_array_append_new(dismissal->victims,
                                  json_pack("[IsIb]", number, database_text(rows, 1), owner, live)) != 0)
            return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the request.");
    }
    return step == STEP_DONE;
}

static bool dismiss(struct database *database, struct change *change, struct error *err) {
    struct dismissal *dismissal = change->context;
    if (!list_victims(database, dismissal, err))
        return false;
    for (size_t i = 0; change->error.kind == ERROR_NONE && i < json_array_size(dismissal->victims); i++)
        if (!change_dismiss_job(database, change, victim_at(dismissal, i).number, err))
            return false;
    return true;
}

static bool remove_records(struct database *database, struct change *change, struct error *err) {
    const struct dismissal *dismissal = change->context;
    for (size_t i = 0; i < json_array_size(dismissal->victims); i++) {
        struct victim victim = victim_at(dismissal, i);
        if (!victim.live &&
            !DATABASE_RUN(database, err, "DELETE FROM jobs WHERE number = ?1", INTEGER(victim.number)))
            return false;
    }
    return true;
}

static void finish(void *context) {
    struct dismissal *dismissal = context;
    if (dismissal->error.kind == ERROR_NONE)
        dismissal->error = dismissal->change.error;
    json_decref(dismissal->victims);
    dismissal->done(dismissal->context);
}

/* What a live job has published is removed by its attempt, on finding it dismissed. */
static void remove_files(void *context) {
    struct dismissal *dismissal = context;
    for (size_t i = 0; i < json_array_size(dismissal->victims); i++) {
        struct victim victim = victim_at(dismissal, i);
        struct error err;
        if (!victim.live && !results_remove(dismissal->storage, victim.owner, victim.id, &err))
            dismissal->error = err;
    }
}

static void on_files_removed(void *context) {
    struct dismissal *dismissal = context;
    dismissal->change = (struct change){.kind = CHANGE_OTHER, .apply = remove_records, .losable = true};
    if (dismissal->error.kind != ERROR_NONE || only_cancels(dismissal))
        finish(dismissal);
    else
        committer_add(dismissal->storage->committer, &dismissal->change, finish, dismissal);
}

static void on_dismissed(void *context) {
    struct dismissal *dismissal = context;
    if (dismissal->change.applied && dismissal->deleted)
        loop_offload(&dismissal->chore, remove_files, on_files_removed, dismissal);
    else
        finish(dismissal);
}

void dismissal_start(struct dismissal *dismissal, void (*done)(void *context), void *context) {
    dismissal->done = done;
    dismissal->context = context;
    dismissal->victims = json_array();
    dismissal->change = (struct change){.kind = CHANGE_OTHER, .apply = dismiss};
    committer_add(dismissal->storage->committer, &dismissal->change, on_dismissed, dismissal);
}
