#include "storage/schema.h"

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
    "  needs INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (job, needs))"
    "  STRICT, WITHOUT ROWID;"
    "CREATE INDEX dependencies_by_need ON dependencies (needs);",

    /* The first administrator's token lies in admin.token. A purged user leaves a row, under a name that no
     * request can give, so that a start can finish removing their files. */
    "ALTER TABLE users ADD token_hash TEXT;"
    "ALTER TABLE users ADD created INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE users ADD revoked INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE users ADD purged INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE users ADD device_seconds REAL NOT NULL DEFAULT 0;"

    /* storage/job.h explains most of these. `bytes` is the size of the results, or NULL until it is measured.
     */
    "ALTER TABLE jobs ADD priority INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD timeout REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD ranks INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD label TEXT;"
    "ALTER TABLE jobs ADD root TEXT;"
    "ALTER TABLE jobs ADD blockers INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD kills INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD need_host INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD need_device INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD device_seconds REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD bytes INTEGER;"
    "ALTER TABLE jobs ADD subscribed INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD idempotency_key TEXT;"
    "ALTER TABLE jobs ADD fingerprint TEXT;"
    "CREATE INDEX jobs_by_label ON jobs (owner, label, created) WHERE label IS NOT NULL;"
    "CREATE INDEX jobs_by_root ON jobs (root) WHERE root IS NOT NULL;"
    "CREATE INDEX jobs_subscribed ON jobs (subscribed) WHERE subscribed;"
    "CREATE INDEX jobs_by_end ON jobs (finished) WHERE finished > 0;"
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;"
    "UPDATE jobs SET device_seconds = (finished - started) / 1e6 WHERE started > 0 AND finished > started;"
    "UPDATE users SET device_seconds = (SELECT total(device_seconds) FROM jobs WHERE owner = users.id);"

    /* A job has rows in these two only while it is live. `field` is the input that takes the other's output.
     */
    "ALTER TABLE dependencies ADD field TEXT;"
    "CREATE TABLE holds (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, owner INTEGER NOT NULL,"
    "  key TEXT NOT NULL, PRIMARY KEY (job, key)) STRICT, WITHOUT ROWID;"
    "CREATE INDEX holds_by_key ON holds (owner, key);"

    /* The jobs that schema 1 left unfinished get the rows that they would get now; see storage/holds.h.
     * rtrim(T, replace(T, C, '')) is T up to and with its last C. */
    "CREATE VIEW inputs AS SELECT number, owner, atom AS address,"
    "  rtrim(atom, replace(atom, '/', '')) AS folder,"
    "  lower(substr(atom, length(rtrim(atom, replace(atom, '/', ''))) + 1)) AS name"
    "  FROM jobs JOIN documents ON job = number, json_tree(request, '$.inputs')"
    "  WHERE status IN ('accepted', 'running') AND key = 'address';"
    "INSERT OR IGNORE INTO dependencies SELECT inputs.number, jobs.number, NULL"
    "  FROM inputs JOIN jobs ON id = substr(address, 7, 36) WHERE address GLOB '/jobs/*';"
    "INSERT OR IGNORE INTO holds SELECT number, owner, value FROM inputs, json_each(json_array(address || "
    "'/',"
    "  folder || iif(instr(name, '.'), rtrim(name, replace(name, '.', '')), name || '.'),"
    "  iif(name GLOB '*.txt' OR name GLOB '*.xml' OR name GLOB '*.json', folder || '.', NULL)))"
    "  WHERE address GLOB '/files*';"
    "DROP VIEW inputs;",
};

bool schema_migrate(struct database *database, struct error *err) {
    int64_t version = 0;
    if (!DATABASE_INTEGER(database, &version, err, "PRAGMA user_version"))
        return false;
    if (version < 0 || version > COUNT_OF(migrations))
        return FAIL(err, ERROR_CONFLICT, NULL,
                    "The job database has schema %d, from a newer swathd; this one knows up to %d. "
                    "Run the newer swathd, or give another --state.",
                    (int)version, COUNT_OF(migrations));
    if (!database_execute(
            database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON", err))
        return false;
    for (; version < COUNT_OF(migrations); version++) {
        char commit[64];
        (void)snprintf(commit, sizeof commit, "PRAGMA user_version = %d; COMMIT", (int)version + 1);
        if (!database_execute(database, "BEGIN IMMEDIATE", err) ||
            !database_execute(database, migrations[version], err) || !database_execute(database, commit, err))
            return false;
    }
    return true;
}
