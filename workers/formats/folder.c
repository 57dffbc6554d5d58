/* Lists folders and reads small files, through GDAL's file functions, which see inside archives too. */
#include "workers/formats/folder.h"

#include "workers/formats/archive_mount.h"
#include "workers/formats/gdal_support.h"

#include <cpl_string.h>
#include <cpl_vsi.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

enum { MANY_ENTRIES = 20000 };

const char *file_name(const struct file *file) {
    const char *slash = strrchr(file->path, '/');
    return slash ? slash + 1 : file->path;
}

const char *name_extension(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && !strchr(dot, '/') ? dot : name + strlen(name);
}

bool name_has_extension(const char *name, const char *const *extensions) {
    const char *extension = name_extension(name);
    while (*extensions && strcasecmp(extension, *extensions) != 0)
        extensions++;
    return *extensions != NULL;
}

size_t file_read_start(const struct file *file, void *bytes, size_t capacity) {
    VSILFILE *stream = VSIFOpenL(file->path, "rb");
    if (!stream)
        return 0;
    size_t count = VSIFReadL(bytes, 1, capacity, stream);
    (void)VSIFCloseL(stream);
    return count;
}

char *file_read_all(struct scope *scope, const struct file *file, size_t limit, size_t *size,
                    struct error *err) {
    VSIStatBufL status;
    if (VSIStatL(file->path, &status) != 0)
        return FAIL_NULL(err, ERROR_FILE, file->field, "%s cannot be read: %s.", file->address,
                         strerror(errno));
    if (!VSI_ISREG(status.st_mode))
        return FAIL_NULL(err, ERROR_INPUT, file->field, "%s is a folder, where a file is needed.",
                         file->address);
    size_t length = (size_t)status.st_size;
    if (length > limit)
        return FAIL_NULL(
            err, ERROR_TOO_LARGE, file->field,
            "%s has %zu bytes, and the limit for a file of this kind is %zu. Is it the right file?",
            file->address, length, limit);
    char *bytes = SCOPE_NEW(scope, char, length + 1, err);
    if (!bytes)
        return NULL;
    if (file_read_start(file, bytes, length) != length)
        return FAIL_NULL(err, ERROR_FILE, file->field, "%s cannot be read to its end.", file->address);
    if (size)
        *size = length;
    return bytes;
}

static bool is_directory(const char *path) {
    VSIStatBufL status;
    return VSIStatL(path, &status) == 0 && VSI_ISDIR(status.st_mode);
}

bool file_is_folder(const struct file *file) {
    return is_directory(file->path) || archive_detect(file);
}

/* The length of a path or address without its last part. */
static int parent_length(const char *text, int length) {
    const char *slash = memrchr(text, '/', (size_t)length);
    return slash ? (int)(slash - text) : 0;
}

static int trimmed_length(const char *text) {
    int length = (int)strlen(text);
    while (length > 1 && text[length - 1] == '/')
        length--;
    return length;
}

/* Whether the file is no symbolic link, or one that stays inside the folder that is served as /files or
 * /data/NAME. That folder is the path less the parts that it shares with the rest of the address. */
static bool link_stays_inside(const struct file *file) {
    struct stat status;
    if (lstat(file->path, &status) != 0 || !S_ISLNK(status.st_mode))
        return true;
    const char *top = strchr(file->address + (strncmp(file->address, "/data/", 6) == 0 ? 6 : 1), '/');
    int path = trimmed_length(file->path), address = trimmed_length(file->address);
    while (top && address > top - file->address) {
        int up = parent_length(file->path, path), address_up = parent_length(file->address, address);
        if (path - up != address - address_up ||
            memcmp(file->path + up, file->address + address_up, (size_t)(path - up)) != 0)
            break;
        path = up;
        address = address_up;
    }
    char served[PATH_MAX], root[PATH_MAX], target[PATH_MAX];
    (void)snprintf(served, sizeof served, "%.*s", path, file->path);
    return file->path[path] && realpath(served, root) && realpath(file->path, target) &&
           strncmp(target, root, strlen(root)) == 0 && strchr("/", target[strlen(root)]);
}

static bool join(struct scope *scope, const struct file *folder, const char *name, struct file *file,
                 struct error *err) {
    *file = *folder;
    file->path = scope_printf(scope, err, "%.*s/%s", trimmed_length(folder->path), folder->path, name);
    file->address =
        scope_printf(scope, err, "%.*s/%s", trimmed_length(folder->address), folder->address, name);
    return file->path && file->address;
}

static bool parent_of(struct scope *scope, const struct file *file, struct file *parent, struct error *err) {
    *parent = *file;
    parent->path =
        scope_printf(scope, err, "%.*s", parent_length(file->path, trimmed_length(file->path)), file->path);
    parent->address = scope_printf(
        scope, err, "%.*s", parent_length(file->address, trimmed_length(file->address)), file->address);
    return parent->path && parent->address;
}

bool file_beside(struct scope *scope, const struct file *file, const char *name, struct file *found) {
    struct error ignored;
    struct file parent;
    VSIStatBufL status;
    return parent_of(scope, file, &parent, &ignored) && join(scope, &parent, name, found, &ignored) &&
           VSIStatL(found->path, &status) == 0 && VSI_ISREG(status.st_mode) && link_stays_inside(found);
}

struct walk {
    struct scope *scope;
    const struct file *root;
    bool deep;
    int seen;
    struct entry {
        struct entry *previous;
        struct file file;
    } * last, *last_folder;
    int count, folder_count, clutter;
};

static bool is_clutter(const char *name) {
    return name[0] == '.' || name[0] == '\0' || strcasecmp(name, "Thumbs.db") == 0 ||
           strcmp(name, "__MACOSX") == 0;
}

static void free_names(void *names) {
    CSLDestroy(names);
}

bool folder_too_large(const struct file *file, struct error *err) {
    return FAIL(err, ERROR_TOO_LARGE, file->field,
                "%s holds more than %d entries or %d levels of folders. Give a smaller part of it.",
                file->address, FOLDER_MAX_ENTRIES, FOLDER_MAX_DEPTH);
}

/* What a file is, or leads to: S_IFLNK for a link that is broken or leads outside, and 0 if it has gone. */
static mode_t type_of(const struct file *file) {
    struct stat own;
    VSIStatBufL status;
    if (lstat(file->path, &own) == 0 && !S_ISLNK(own.st_mode))
        return own.st_mode;
    return !link_stays_inside(file) ? S_IFLNK : VSIStatL(file->path, &status) == 0 ? status.st_mode : 0;
}

/* Otherwise each slot's heap would stay as large as its largest listing. */
static void return_memory(void *unused) {
    (void)unused;
    (void)malloc_trim(0);
}

/* The names in a folder, counted against the limit. They may be NULL. */
static bool read_names(struct scope *scope, struct walk *walk, const struct file *folder, char ***names,
                       struct error *err) {
    int before = walk->seen;
    errno = 0;
    *names = VSIReadDirEx(folder->path, FOLDER_MAX_ENTRIES - walk->seen + 3);
    if (!*names && errno == EACCES)
        return FAIL(err, ERROR_FILE, folder->field, "The server may not list %s.", folder->address);
    for (char **name = *names; name && *name; name++) {
        bool real = **name && strcmp(*name, ".") != 0 && strcmp(*name, "..") != 0;
        walk->seen += real;
        walk->clutter += real && is_clutter(*name);
    }
    bool grew_large = before < MANY_ENTRIES && walk->seen >= MANY_ENTRIES;
    return scope_defer(scope, free_names, (void *)*names, err) &&
           (!grew_large || scope_defer(walk->scope, return_memory, NULL, err)) &&
           (walk->seen <= FOLDER_MAX_ENTRIES || folder_too_large(walk->root, err));
}

static bool walk_folder(struct walk *walk, const struct file *folder, int depth, struct error *err) {
    SCOPED struct scope local = {0};
    char **names = NULL;
    if (depth > FOLDER_MAX_DEPTH ? !folder_too_large(walk->root, err)
                                 : !read_names(&local, walk, folder, &names, err))
        return false;
    for (char **name = names; name && *name; name++) {
        if (is_clutter(*name))
            continue;
        struct entry *entry = SCOPE_NEW(walk->scope, struct entry, 1, err);
        if (!entry || !join(walk->scope, folder, *name, &entry->file, err))
            return false;
        mode_t type = type_of(&entry->file);
        if (S_ISLNK(type) && walk->deep)
            return FAIL(
                err, ERROR_FILE, folder->field,
                "%s is a symbolic link that is broken or leads out of the served folder. Put a copy there.",
                entry->file.address);
        if (S_ISREG(type)) {
            entry->previous = walk->last;
            walk->last = entry;
            walk->count++;
        } else if (S_ISDIR(type) && walk->deep) {
            entry->previous = walk->last_folder;
            walk->last_folder = entry;
            walk->folder_count++;
            if (!walk_folder(walk, &entry->file, depth + 1, err))
                return false;
        }
    }
    return true;
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct file *)a)->path, ((const struct file *)b)->path);
}

static bool list(struct walk walk, struct folder *folder, struct error *err) {
    if (!walk_folder(&walk, walk.root, 0, err))
        return false;
    *folder = (struct folder){SCOPE_NEW(walk.scope, struct file, (size_t)walk.count, err),
                              SCOPE_NEW(walk.scope, const char *, (size_t)walk.count, err),
                              0,
                              SCOPE_NEW(walk.scope, const char *, (size_t)walk.folder_count, err),
                              0,
                              walk.clutter};
    if (!folder->files || !folder->names || !folder->subfolders)
        return false;
    for (const struct entry *entry = walk.last_folder; entry; entry = entry->previous)
        folder->subfolders[folder->subfolder_count++] =
            entry->file.path + trimmed_length(walk.root->path) + 1;
    for (const struct entry *entry = walk.last; entry; entry = entry->previous)
        folder->files[folder->count++] = entry->file;
    qsort(folder->files, (size_t)folder->count, sizeof *folder->files, compare_files);
    for (int i = 0; i < folder->count; i++)
        folder->names[i] = folder->files[i].path + trimmed_length(walk.root->path) + 1;
    return true;
}

bool folder_list(struct scope *scope, const struct file *file, struct folder *folder, struct error *err) {
    if (is_directory(file->path))
        return list((struct walk){.scope = scope, .root = file, .deep = true}, folder, err);
    if (!archive_detect(file))
        return FAIL(err, ERROR_INPUT, file->field, "%s is neither a folder nor a zip or tar archive.",
                    file->address);
    struct file mount = *file;
    if (!(mount.path = archive_mount(scope, file, err)) ||
        !list((struct walk){.scope = scope, .root = &mount, .deep = true}, folder, err))
        return false;
    return folder->count > 0 ||
           FAIL(err, ERROR_FILE, file->field, "%s is an empty or damaged archive.", file->address);
}

bool folder_list_beside(struct scope *scope, const struct file *file, struct folder *folder,
                        struct error *err) {
    struct file parent;
    return parent_of(scope, file, &parent, err) &&
           list((struct walk){.scope = scope, .root = &parent}, folder, err);
}

/* ENVI writes a header beside a TIFF too, as scene.hdr or scene.tif.hdr. Names that begin alike sort
 * together. */
static bool is_sidecar_header(const struct folder *folder, int index, const char *const *formats) {
    const char *name = folder->names[index];
    size_t stem = (size_t)(name_extension(name) - name);
    for (int step = -1; step <= 1; step += 2)
        for (int i = index + step; i >= 0 && i < folder->count && strncmp(folder->names[i], name, stem) == 0;
             i += step) {
            const char *other = folder->names[i];
            if ((!other[stem] || name_extension(other) == other + stem) && name_has_extension(other, formats))
                return true;
        }
    return false;
}

bool folder_list_rasters(struct scope *scope, const struct file *file, struct folder *folder,
                         struct error *err) {
    static const char *const images[] = {".tif", ".tiff", ".jp2", ".j2k", NULL};
    static const char *const arrays[] = {".npy",  ".mat", ".nc",  ".nc4", ".h5",
                                         ".hdf5", ".he5", ".lan", ".gis", NULL},
                             *const headers[] = {".hdr", NULL};
    struct folder all;
    if (!folder_list(scope, file, &all, err))
        return false;
    *folder = (struct folder){all.files, SCOPE_NEW(scope, const char *, (size_t)all.count, err), .count = 0};
    if (!folder->names)
        return false;
    for (int i = 0; i < all.count; i++)
        if (name_has_extension(all.names[i], images) || name_has_extension(all.names[i], arrays) ||
            (name_has_extension(all.names[i], headers) && !is_sidecar_header(&all, i, images))) {
            folder->files[folder->count] = all.files[i];
            folder->names[folder->count++] = all.names[i];
        }
    return true;
}
