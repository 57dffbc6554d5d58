/* The disk quota. A user's usage is the bytes of their files, uploads in progress and results. It is counted
 * at the start and then follows each change, so a crash cannot leave it wrong. Safe on any thread. */
#pragma once
#include "storage/storage.h"

/* Counts `bytes` more, or refuses and counts nothing. `credit` is what storing them will free. `what` begins
 * a sentence, as in "The upload". */
bool quota_take(const struct storage *storage, int64_t owner, int64_t bytes, int64_t credit, const char *what,
                struct error *err);
void quota_give_back(const struct storage *storage, int64_t owner, int64_t bytes);

/* Whether that many more would fit now. */
bool quota_check(const struct storage *storage, int64_t owner, int64_t bytes, const char *what,
                 struct error *err);

/* As disk_remove, for what the user's usage counts. */
bool quota_remove(const struct storage *storage, int64_t owner, const char *path);
