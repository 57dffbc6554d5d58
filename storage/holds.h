/* Keeps the files that live jobs need from changing under them. A job holds keys, of three forms:
 *
 *     /files/a/b/      all that is or may come to be at or under that name: a folder, or an output to save
 *     /files/a/stem.   the files there called STEM or STEM.*, in any case: a raster and its sidecars
 *     +/files/a/       the job will add files to that folder
 *
 * An empty stem stands for all the TIFFs there, which a Landsat MTL may name. Everything here runs on the
 * loop, which orders submissions and changes to files: each is refused by those of the other that came first.
 */
#pragma once
#include "storage/storage.h"

/* The keys of a submission that is not committed yet, or a change to a file in progress. */
struct claim {
    struct claim *next, **link; /* `link` is NULL once it is released */
    int64_t owner;
    const json_t *keys; /* of a submission: key to job id */
    const char *idempotency_key;
    const char *address;    /* of a change */
    bool replaces, existed; /* the file may be gone by the time that a submission looks */
};

/* Each adds the keys for an address under /files to a job's object of keys, as `id`'s. The first fails for a
 * folder that another request's job will save into. The second fails inside a folder that such a job reads,
 * and when the name is taken, or promised to another job: one of the user's, or among the `earlier` keys of
 * its request. */
bool holds_add_input(const struct storage *storage, int64_t owner, const char *address, const char *id,
                     json_t *keys, struct error *err);
bool holds_add_output(const struct storage *storage, int64_t owner, const char *address, const char *id,
                      const json_t *earlier, json_t *keys, struct error *err);

/* Holds the keys until the claim is released. Fails while one of those files is being replaced or deleted. */
bool holds_claim_keys(const struct storage *storage, int64_t owner, const json_t *keys, struct claim *claim,
                      struct error *err);

/* Sets `held` to the conflict that replacing or deleting the file would be, or to ERROR_NONE. Fails when
 * `adding`, if there is no such file and none may be added. */
bool holds_check(const struct storage *storage, int64_t owner, const char *address, bool adding,
                 struct error *held, struct error *err);

/* Keeps jobs off the address while it changes. */
void holds_claim_file(const struct storage *storage, int64_t owner, const char *address, bool replaces,
                      struct claim *claim);

/* Takes a `struct claim`, which may be zeroed or released already. */
void holds_release(void *context);
