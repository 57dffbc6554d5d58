/* File-system steps that the rest of storage shares. Those without `err` leave the cause in errno. */
#pragma once
#include "base/scope.h"

#include <stdint.h>
#include <sys/stat.h>

/* Sets a storage fault from errno: "The server could not ACTION: cause." Returns false. */
bool disk_fail(struct error *err, const char *action);

/* Likewise, for errors that reach only the administrator, and so name a path. */
bool disk_cannot_use(const char *path, struct error *err);

/* The absolute path, free of links, owned by the scope. Its error names the path. */
const char *disk_real_path(struct scope *scope, const char *path, struct error *err);

/* Hands a descriptor to the scope, which closes it. */
bool disk_keep(struct scope *scope, int descriptor, struct error *err);

bool disk_write(int descriptor, const void *data, size_t size);

/* Makes a folder's entries durable. */
bool disk_sync_folder(const char *path);

/* Makes the folder and any missing parents, durably, for this account alone. */
bool disk_make_folders(const char *path);

/* Writes a file of one line whole or not at all, durably, with mode 0600. */
bool disk_write_line(const char *folder, const char *name, const char *line);

/* Reads such a file, which starts out as `initial` unless that is NULL. Its error names the path. */
enum { DISK_LINE_SIZE = 512 };
bool disk_read_line(const char *folder, const char *name, const char *initial, char line[DISK_LINE_SIZE],
                    struct error *err);

/* Visits a file or a whole tree, following no link and passing over what is absent, until `visit` gives
 * false. A folder is visited twice: before what it holds, and on `leaving`. */
typedef bool disk_visitor(void *context, const char *path, const struct stat *status, bool leaving);
bool disk_walk(const char *path, disk_visitor *visit, void *context);

/* Each walks likewise. The first two add to `bytes` the sizes of the regular files that they find or remove.
 */
bool disk_measure(const char *path, int64_t *bytes);
bool disk_remove_counting(const char *path, int64_t *bytes);
bool disk_remove(const char *path);

/* Whether `path` is `folder` or lies under it. Both are absolute and free of links. */
bool disk_is_inside(const char *path, const char *folder);
