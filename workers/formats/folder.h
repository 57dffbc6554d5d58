/* Folders, and the zip and tar archives that serve as folders. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

struct folder {
    struct file *files; /* at any depth, sorted by name */
    const char **names; /* relative to the folder */
    int count;
};

/* Whether it is a folder or an archive. */
bool file_is_folder(const struct file *file);

/* Leaves out hidden files, Thumbs.db and __MACOSX. */
bool folder_list(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);

/* Lists the files beside this one, itself included, without going deeper. */
bool folder_list_beside(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);

/* As folder_list, but one entry for each raster: no sidecars, notes or ENVI data files beside their headers. */
bool folder_list_rasters(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);

/* The whole file, with a NUL after it. A file over `limit` bytes is refused. */
char *file_read_all(struct scope *scope, const struct file *file, size_t limit, size_t *size, struct error *err);

/* Writes a zip archive at `path` of the files at `paths`, under those `names`. */
bool folder_write_zip(const char *path, const char *const *paths, const char *const *names, int count,
                      struct error *err);
