/* Copies a server, running or not, into a folder that is itself a state folder.
 *
 * For as long as it takes to copy the database and to link every file into STORE/snapshot, the backup keeps
 * the daemon from changing any name in the store. It then copies the snapshot at leisure. The two meet
 * through locks on bytes of STORE/backup.lock. */
#pragma once
#include "storage/storage.h"

/* Of `server`, only the state, the store, which may be NULL, and the data folders are read. `target` is new
 * or empty. The summary is a sentence. */
bool backup_take(struct scope *scope, const struct storage *server, const char *target, const char **summary,
                 struct error *err);

/* For the daemon's start: refuses an unfinished backup, and clears the snapshot that a killed one left. */
bool backup_prepare(const struct storage *storage, struct error *err);

/* For the daemon, off the loop: waits out a snapshot, and allows none until the scope closes. One scope a
 * thread at a time. */
bool backup_exclude(struct scope *scope, const struct storage *storage, struct error *err);
