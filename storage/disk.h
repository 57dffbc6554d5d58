/* File-system steps that the rest of storage shares. Those without `err` leave the cause in errno. */
#pragma once
#include "base/scope.h"

/* Sets a storage fault from errno: "The server could not ACTION: cause." Returns false. */
bool disk_fail(struct error *err, const char *action);

/* Hands a descriptor to the scope, which closes it. */
bool disk_keep(struct scope *scope, int descriptor, struct error *err);

bool disk_write(int descriptor, const void *data, size_t size);

/* Makes a folder's entries durable. */
bool disk_sync_folder(const char *path);

/* Makes the folder and any missing parents, durably, for this account alone. */
bool disk_make_folders(const char *path);

/* Writes a small file whole or not at all, durably, with mode 0600. */
bool disk_write_file(const char *folder, const char *name, const char *text);

/* Removes a file or a whole tree, following no link. What is already absent counts as removed. */
bool disk_remove(const char *path);

/* Whether `path` is `folder` or lies under it. Both are absolute and free of links. */
bool disk_is_inside(const char *path, const char *folder);
