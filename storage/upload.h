/* Changes to a user's own files. Every address here lies under /files. */
#pragma once
#include "storage/storage.h"

enum upload_outcome { UPLOAD_CREATED, UPLOAD_REPLACED, UPLOAD_UNCHANGED };

/* `size` is the announced length, or 0. An upload that is not finished when the scope closes leaves nothing.
 */
struct upload *upload_begin(struct scope *scope, const struct storage *storage, int64_t owner,
                            const char *address, uint64_t size, struct error *err);

/* The conflict that upload_finish would find, for a file that it cannot overwrite. Returns false. */
bool upload_conflict(const char *address, struct error *err);

/* After a failure the upload's bytes are gone, and it takes no more. */
bool upload_write(struct upload *upload, const void *data, size_t size, struct error *err);

/* Does early, and on any thread, what closing the scope would do. It takes a `struct upload`. */
void upload_discard(void *context);

/* These two wait for the disk, and are safe on any thread. */
bool upload_finish(struct upload *upload, bool overwrite, enum upload_outcome *outcome, struct error *err);
bool upload_delete(const struct storage *storage, int64_t owner, const char *address, bool recursive,
                   struct error *err);
