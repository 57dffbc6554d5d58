/* Connections to the SQLite database, and its schema. */
#pragma once
#include "base/scope.h"

#include <sqlite3.h>

/* The writing connection creates or migrates the schema, and so opens first. The scope closes it. */
sqlite3 *database_open(struct scope *scope, const char *path, bool writing, struct error *err);

sqlite3_stmt *database_prepare(struct scope *scope, sqlite3 *database, const char *sql, struct error *err);
bool database_execute(sqlite3 *database, const char *sql, struct error *err);

/* Sets a storage fault from the connection's last error. Returns false. */
bool database_fail(sqlite3 *database, struct error *err);

/* A parameter that the statement lacks is passed over. Text is not copied, and may be NULL. */
void database_bind_integer(sqlite3_stmt *statement, const char *name, sqlite3_int64 value);
void database_bind_text(sqlite3_stmt *statement, const char *name, const char *value);

/* Marks a statement variable, which is reset at the end of its block: an unfinished read stalls checkpoints.
 */
#define STATEMENT_IN_USE __attribute__((cleanup(database_reset)))
void database_reset(sqlite3_stmt **statement);
