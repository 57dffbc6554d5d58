#include "storage/database.h"

#include "storage/schema.h"

struct prepared {
    struct prepared *next;
    const char *sql;
    sqlite3_stmt *statement;
};

struct database {
    sqlite3 *handle;
    struct scope scope; /* of the prepared statements */
    struct prepared *prepared;
};

static bool fail(sqlite3 *handle, struct error *err) {
    return FAIL(err, ERROR_STORAGE, NULL, "The job database failed: %s.", sqlite3_errmsg(handle));
}

bool database_execute(struct database *database, const char *sql, struct error *err) {
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK || fail(database->handle, err);
}

int database_changes(const struct database *database) {
    return sqlite3_changes(database->handle);
}

int64_t database_last_row(const struct database *database) {
    return sqlite3_last_insert_rowid(database->handle);
}

static void finalize(void *statement) {
    (void)sqlite3_finalize(statement);
}

static sqlite3_stmt *prepare(struct database *database, const char *sql, struct error *err) {
    for (const struct prepared *known = database->prepared; known; known = known->next)
        if (known->sql == sql)
            return known->statement;
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) !=
        SQLITE_OK) {
        (void)fail(database->handle, err);
        return NULL;
    }
    struct prepared *prepared = scope_defer(&database->scope, finalize, statement, err)
                                    ? SCOPE_NEW(&database->scope, struct prepared, 1, err)
                                    : NULL;
    if (!prepared)
        return NULL;
    *prepared = (struct prepared){database->prepared, sql, statement};
    database->prepared = prepared;
    return statement;
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const struct database_value *values,
                             struct error *err) {
    sqlite3_stmt *statement = prepare(database, sql, err);
    for (int i = statement ? sqlite3_bind_parameter_count(statement) : 0; i > 0; i--)
        if (values[i].type == SQLITE_INTEGER)
            (void)sqlite3_bind_int64(statement, i, values[i].integer);
        else if (values[i].type == SQLITE_FLOAT)
            (void)sqlite3_bind_double(statement, i, values[i].real);
        else
            (void)sqlite3_bind_text(statement, i, values[i].text, -1, SQLITE_STATIC);
    return statement;
}

enum step database_step(sqlite3_stmt *statement, struct error *err) {
    if (!statement)
        return STEP_FAILED;
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW || result == SQLITE_DONE)
        return result == SQLITE_ROW ? STEP_ROW : STEP_DONE;
    (void)fail(sqlite3_db_handle(statement), err);
    return STEP_FAILED;
}

const char *database_text(sqlite3_stmt *statement, int column) {
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

void database_reset(sqlite3_stmt **statement) {
    if (!*statement)
        return;
    (void)sqlite3_reset(*statement);
    (void)sqlite3_clear_bindings(*statement);
}

bool database_finish(sqlite3_stmt *statement, int64_t *result, struct error *err) {
    enum step step = database_step(statement, err);
    if (result)
        *result = step == STEP_ROW ? sqlite3_column_int64(statement, 0) : 0;
    database_reset(&statement);
    return step != STEP_FAILED;
}

static void close_database(void *context) {
    struct database *database = context;
    scope_close(&database->scope);
    (void)sqlite3_close(database->handle);
}

struct database *database_open(struct scope *scope, const char *path, bool writing, struct error *err) {
    struct database *database = SCOPE_NEW(scope, struct database, 1, err);
    if (!database || !scope_defer(scope, close_database, database, err))
        return NULL;
    int mode = writing ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    if (sqlite3_open_v2(path, &database->handle, mode | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
        (void)fail(database->handle, err);
        return NULL;
    }
    (void)sqlite3_busy_timeout(database->handle, 5000);
    return !writing || schema_migrate(database, err) ? database : NULL;
}
