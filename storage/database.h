/* Connections to the SQLite database. Each belongs to one thread at a time. */
#pragma once
#include "base/scope.h"

#include <sqlite3.h>
#include <stdint.h>

/* The writing connection creates or migrates the schema, and so opens first. The scope closes it. */
struct database *database_open(struct scope *scope, const char *path, bool writing, struct error *err);

/* Runs any number of statements that take no values. */
bool database_execute(struct database *database, const char *sql, struct error *err);

/* Of the last statement: the rows that it changed, and the row that it added. */
int database_changes(const struct database *database);
int64_t database_last_row(const struct database *database);

/* The values of ?1, ?2 and so on. Text is not copied, and may be NULL. */
struct database_value {
    int type;
    int64_t integer;
    double real;
    const char *text;
};
#define INTEGER(value) ((struct database_value){.type = SQLITE_INTEGER, .integer = (value)})
#define REAL(value) ((struct database_value){.type = SQLITE_FLOAT, .real = (value)})
#define TEXT(value) ((struct database_value){.type = SQLITE_TEXT, .text = (value)})
#define DATABASE_VALUES(...) ((const struct database_value[]){{0}, __VA_ARGS__})

/* The SQL is a constant, prepared at its first use and kept. A query gives NULL on failure, which the
 * functions that step take as that failure:
 *
 *     STATEMENT_IN_USE sqlite3_stmt *rows = DATABASE_QUERY(database, err, "... WHERE id = ?1", TEXT(id));
 *     enum step step;
 *     while ((step = database_step(rows, err)) == STEP_ROW) ...
 *     return step == STEP_DONE; */
#define DATABASE_QUERY(database, err, sql, ...) \
    database_query(database, sql, DATABASE_VALUES(__VA_ARGS__), err)
sqlite3_stmt *database_query(struct database *database, const char *sql, const struct database_value *values,
                             struct error *err);

enum step { STEP_FAILED, STEP_ROW, STEP_DONE };
enum step database_step(sqlite3_stmt *statement, struct error *err);

/* "" for NULL. It lasts until the next step. */
const char *database_text(sqlite3_stmt *statement, int column);

/* Marks a statement variable, which is reset at the end of its block: an unfinished read stalls checkpoints.
 */
#define STATEMENT_IN_USE __attribute__((cleanup(database_reset)))
void database_reset(sqlite3_stmt **statement);

/* A whole statement; and the first column of a query's first row, or 0 when it has none. */
#define DATABASE_RUN(database, err, ...) \
    database_finish(DATABASE_QUERY(database, err, __VA_ARGS__), NULL, err)
#define DATABASE_INTEGER(database, result, err, ...) \
    database_finish(DATABASE_QUERY(database, err, __VA_ARGS__), result, err)
bool database_finish(sqlite3_stmt *statement, int64_t *result, struct error *err);
