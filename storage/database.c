#include "storage/database.h"

#include "base/common.h"

#include <stdio.h>

/* Step N takes the schema from version N to N + 1. Times are microseconds since 1970, and 0 until they
 * happen. A job's large texts lie apart from the columns that polls and lists read. */
static const char *const migrations[] = {
    "CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    "  administrator INTEGER NOT NULL DEFAULT 0) STRICT;"
    "INSERT INTO users VALUES (1, 'admin', 1);"

    "CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
    "  owner INTEGER NOT NULL REFERENCES users, process TEXT NOT NULL, device TEXT NOT NULL,"
    "  status TEXT NOT NULL, created INTEGER NOT NULL, started INTEGER NOT NULL DEFAULT 0,"
    "  finished INTEGER NOT NULL DEFAULT 0, crashes INTEGER NOT NULL DEFAULT 0,"
    "  alone INTEGER NOT NULL DEFAULT 0, error_kind TEXT, error_field TEXT, error_detail TEXT) STRICT;"
    "CREATE INDEX jobs_waiting ON jobs (device) WHERE status = 'accepted';"
    "CREATE INDEX jobs_by_owner ON jobs (owner, created);"
    "CREATE INDEX jobs_by_status ON jobs (owner, status, created);"
    "CREATE INDEX jobs_by_process ON jobs (owner, process, status, created);"

    "CREATE TABLE documents (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    "  request TEXT NOT NULL, outputs TEXT, log TEXT NOT NULL DEFAULT '', report TEXT) STRICT;"

    "CREATE TABLE dependencies (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,"
    "  needs INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (job, needs)) STRICT, WITHOUT "
    "ROWID;"
    "CREATE INDEX dependencies_by_need ON dependencies (needs);",
};

bool database_fail(sqlite3 *database, struct error *err) {
    return FAIL(err, ERROR_STORAGE, NULL, "The job database failed: %s.", sqlite3_errmsg(database));
}

bool database_execute(sqlite3 *database, const char *sql, struct error *err) {
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK || database_fail(database, err);
}

static void finalize(void *statement) {
    (void)sqlite3_finalize(statement);
}

sqlite3_stmt *database_prepare(struct scope *scope, sqlite3 *database, const char *sql, struct error *err) {
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v3(database, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
        (void)database_fail(database, err);
        return NULL;
    }
    return scope_defer(scope, finalize, statement, err) ? statement : NULL;
}

void database_bind_integer(sqlite3_stmt *statement, const char *name, sqlite3_int64 value) {
    int index = sqlite3_bind_parameter_index(statement, name);
    if (index)
        (void)sqlite3_bind_int64(statement, index, value);
}

void database_bind_text(sqlite3_stmt *statement, const char *name, const char *value) {
    int index = sqlite3_bind_parameter_index(statement, name);
    if (index)
        (void)sqlite3_bind_text(statement, index, value, -1, SQLITE_STATIC);
}

void database_reset(sqlite3_stmt **statement) {
    (void)sqlite3_reset(*statement);
    (void)sqlite3_clear_bindings(*statement);
}

static bool read_version(sqlite3 *database, int *version, struct error *err) {
    SCOPED struct scope scope = {0};
    sqlite3_stmt *statement = database_prepare(&scope, database, "PRAGMA user_version", err);
    if (!statement)
        return false;
    if (sqlite3_step(statement) != SQLITE_ROW)
        return database_fail(database, err);
    *version = sqlite3_column_int(statement, 0);
    return true;
}

static bool migrate(sqlite3 *database, struct error *err) {
    int version = 0;
    if (!read_version(database, &version, err))
        return false;
    if (version < 0 || version > COUNT_OF(migrations))
        return FAIL(err, ERROR_CONFLICT, NULL,
                    "The job database has schema %d, from a newer swathd; this one knows up to %d. "
                    "Run the newer swathd, or give another --state.",
                    version, COUNT_OF(migrations));
    if (!database_execute(
            database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON", err))
        return false;
    for (; version < COUNT_OF(migrations); version++) {
        char commit[64];
        (void)snprintf(commit, sizeof commit, "PRAGMA user_version = %d; COMMIT", version + 1);
        if (!database_execute(database, "BEGIN IMMEDIATE", err) ||
            !database_execute(database, migrations[version], err) || !database_execute(database, commit, err))
            return false;
    }
    return true;
}

static void close_database(void *database) {
    (void)sqlite3_close(database);
}

sqlite3 *database_open(struct scope *scope, const char *path, bool writing, struct error *err) {
    sqlite3 *database = NULL;
    int mode = writing ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    int result = sqlite3_open_v2(path, &database, mode | SQLITE_OPEN_NOMUTEX, NULL);
    if (!scope_defer(scope, close_database, database, err))
        return NULL;
    if (result != SQLITE_OK) {
        (void)database_fail(database, err);
        return NULL;
    }
    (void)sqlite3_busy_timeout(database, 5000);
    return !writing || migrate(database, err) ? database : NULL;
}
