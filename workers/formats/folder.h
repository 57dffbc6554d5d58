/* Folders, and the zip and tar archives that serve as folders. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

/* For archives too. */
enum { FOLDER_MAX_ENTRIES = 200000, FOLDER_MAX_DEPTH = 32 };

struct folder {
    struct file *files; /* at any depth, sorted by name */
    const char **names; /* relative to the folder */
    int count;
    const char **subfolders; /* relative too, at any depth, in no order */
    int subfolder_count;
    int clutter; /* entries that were left out; a folder counts as one */
};

/* Whether it is a folder or an archive. */
bool file_is_folder(const struct file *file);

/* Leaves out hidden files, Thumbs.db and __MACOSX. An archive needs the file's `scratch`. Its files last
 * until the scope closes; their paths may be GDAL's virtual ones, so read them through this header or
 * raster.h. */
bool folder_list(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);

/* The refusal of a folder or archive that is past either limit. Returns false. */
bool folder_too_large(const struct file *file, struct error *err);

/* Lists the files beside this one, itself included, without going deeper. */
bool folder_list_beside(struct scope *scope, const struct file *file, struct folder *folder,
                        struct error *err);

/* As folder_list, but one entry for each raster: no sidecars, notes or ENVI data files beside their headers.
 */
bool folder_list_rasters(struct scope *scope, const struct file *file, struct folder *folder,
                         struct error *err);

/* Whether a regular file of that name lies beside this one. Safe to use without listing a large folder. */
bool file_beside(struct scope *scope, const struct file *file, const char *name, struct file *found);

/* The last part of the path, and the part of a name from its last dot on, which may be empty. */
const char *file_name(const struct file *file);
const char *name_extension(const char *name);
/* Whether the name ends in one of the NULL-ended extensions, in any letter case. */
bool name_has_extension(const char *name, const char *const *extensions);

/* Up to `capacity` of the file's first bytes. Returns how many; none from a file that cannot be read. */
size_t file_read_start(const struct file *file, void *bytes, size_t capacity);

/* The whole file, with a NUL after it. A file over `limit` bytes is refused. */
char *file_read_all(struct scope *scope, const struct file *file, size_t limit, size_t *size,
                    struct error *err);

/* Writes a zip archive at `path` of the files at `paths`, under those `names`. */
bool folder_write_zip(const char *path, const char *const *paths, const char *const *names, int count,
                      struct error *err);
