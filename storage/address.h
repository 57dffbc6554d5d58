/* Addresses are the only names that users have for files: /files/PATH, /data/NAME/PATH and
 * /jobs/ID/results/OUTPUT. Here they are already percent-decoded. */
#pragma once
#include "storage/storage.h"

#include <sys/stat.h>

enum { ADDRESS_LONGEST = 1024 };

/* A regular file or a folder that the user may read. */
struct place {
    const char *path;
    const char *media; /* known for a job's output; otherwise NULL */
    struct stat status;
    int descriptor; /* open for reading until the scope closes */
};

/* Refuses "..", control characters, text that is not UTF-8, and excessive length. */
bool address_check(const char *address, struct error *err);

/* Whether it is /files or lies under that. */
bool address_is_own_file(const char *address);

/* Whether it has the form /jobs/ID/results/OUTPUT. `output` points into the address. */
struct output_name {
    char job[2 * JOB_ID_SIZE]; /* so that a longer name is never cut down to an id */
    const char *output;
};
bool address_names_output(const char *address, struct output_name *name);

/* No link leads out of the address's root. Addresses under /jobs read the database, so only on the loop. */
bool address_open(struct scope *scope, const struct storage *storage, int64_t owner, const char *address,
                  struct place *place, struct error *err);

/* The path for the value of an input, or an error that blames `field`. */
const char *address_resolve_input(struct scope *scope, const struct storage *storage, int64_t owner,
                                  const char *address, const char *field, struct error *err);

/* Visits each file among a request document's inputs: in lists and in stacks too. */
typedef bool address_visitor(void *context, const char *field, json_t *file, struct error *err);
bool address_each_file(json_t *inputs, address_visitor *visit, void *context, struct error *err);

/* Gives each of those files its "path". */
bool address_add_paths(const struct storage *storage, int64_t owner, json_t *inputs, struct error *err);
