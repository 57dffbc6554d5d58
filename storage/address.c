#include "storage/address.h"

#include "base/json.h"
#include "storage/disk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool address_check(const char *address, struct error *err) {
    if (strlen(address) > ADDRESS_LONGEST)
        return FAIL(err, ERROR_REQUEST, NULL, "An address may have at most %d bytes.", ADDRESS_LONGEST);
    JSON_SCOPED json_t *text = json_string(address);
    if (!text)
        return FAIL(err, ERROR_REQUEST, NULL, "The address %s is not UTF-8 text.", address);
    for (const char *at = address; *at; at++)
        if (iscntrl((unsigned char)*at))
            return FAIL(err, ERROR_REQUEST, NULL, "An address may not hold control characters.");
    for (const char *name = address; *name; name += *name == '/') {
        size_t length = strcspn(name, "/");
        if (length > NAME_MAX)
            return FAIL(err, ERROR_REQUEST, NULL, "A file or folder name may have at most %d bytes.",
                        NAME_MAX);
        if (length > 0 && length <= 2 && strspn(name, ".") == length)
            return FAIL(err, ERROR_REQUEST, NULL, "The address %s holds \".\" or \"..\"; write it in full.",
                        address);
        name += length;
    }
    return true;
}

/* What follows "/name" at the start of `address`, which is empty or starts with '/'; or NULL. */
static const char *after(const char *address, const char *name) {
    size_t length = strlen(name);
    if (address[0] != '/' || strncmp(address + 1, name, length) != 0)
        return NULL;
    const char *rest = address + 1 + length;
    return *rest == '\0' || *rest == '/' ? rest : NULL;
}

bool address_is_own_file(const char *address) {
    return after(address, "files");
}

bool address_names_output(const char *address, struct output_name *name) {
    const char *rest = after(address, "jobs");
    const char *end = rest && *rest ? strchrnul(rest + 1, '/') : NULL;
    const char *output = end ? after(end, "results") : NULL;
    if (!output || !*output)
        return false;
    (void)snprintf(name->job, sizeof name->job, "%.*s", (int)(end - rest - 1), rest + 1);
    name->output = output + 1;
    return true;
}

struct location {
    const char *root, *rest, *media;
    bool shared; /* the root is a --data folder */
};

static bool locate_data(const struct storage *storage, int64_t owner, const char *address, const char *rest,
                        struct location *location, struct error *err) {
    for (int i = 0; i < storage->data_count; i++) {
        const char *inside = after(rest, storage->data[i].name);
        if (inside && storage_data_is_open(storage, owner, &storage->data[i])) {
            *location = (struct location){.root = storage->data[i].path, .rest = inside, .shared = true};
            return true;
        }
    }
    return FAIL(err, ERROR_NOT_FOUND, NULL,
                "%s is in none of the data folders that are open to you. GET /data lists them.", address);
}

static bool locate_output(struct scope *scope, const struct storage *storage, int64_t owner,
                          const char *address, struct location *location, struct error *err) {
    struct output_name named;
    if (!address_names_output(address, &named))
        return FAIL(err, ERROR_REQUEST, NULL, "A job's output is named as /jobs/ID/results/OUTPUT.");
    const char *id = named.job, *name = named.output;
    struct job_record job;
    if (!queue_find(storage->queue, owner, id, &job, err))
        return false;
    if (job.status != JOB_SUCCESSFUL)
        return FAIL(err, ERROR_NOT_FOUND, NULL, "Job %s has no results: its status is %s.", id,
                    job_status_name(job.status));
    const json_t *outputs = queue_json(storage->queue, scope, job.number, DOCUMENT_OUTPUTS, err);
    if (!outputs)
        return false;
    const char *file = NULL;
    if (json_unpack(json_object_get(outputs, name), "{ss ss}", "file", &file, "media", &location->media) != 0)
        return FAIL(err, ERROR_NOT_FOUND, NULL,
                    "Job %s gave no file called \"%s\". GET /jobs/%s/results lists its outputs.", id, name,
                    id);
    location->root = storage_path(scope, storage, owner, AREA_RESULTS, id, err);
    location->rest = scope_printf(scope, err, "/%s", file);
    return location->root && location->rest;
}

static bool locate(struct scope *scope, const struct storage *storage, int64_t owner, const char *address,
                   struct location *location, struct error *err) {
    const char *files = after(address, "files"), *data = after(address, "data"),
               *jobs = after(address, "jobs");
    if (data)
        return locate_data(storage, owner, address, data, location, err);
    if (jobs)
        return locate_output(scope, storage, owner, address, location, err);
    if (!files)
        return FAIL(
            err, ERROR_REQUEST, NULL,
            "\"%.300s\" is not an address on this server. Upload the file with PUT /files/NAME and give "
            "/files/NAME, or give /data/NAME/PATH or /jobs/ID/results/OUTPUT.",
            address);
    *location =
        (struct location){.root = storage_path(scope, storage, owner, AREA_FILES, NULL, err), .rest = files};
    return location->root;
}

static bool cannot_open(const char *address, struct error *err) {
    if (errno == ENOENT || errno == ENOTDIR)
        return FAIL(err, ERROR_NOT_FOUND, NULL, "%s does not exist. GET its folder to see what is there.",
                    address);
    enum error_kind kind = errno == EACCES || errno == ELOOP ? ERROR_FILE : ERROR_STORAGE;
    return FAIL(err, kind, NULL, "The server cannot read %s: %s.", address, strerror(errno));
}

static bool is_allowed(const struct storage *storage, const struct location *location, const char *real) {
    bool private = disk_is_inside(real, storage->state) || disk_is_inside(real, storage->store);
    return disk_is_inside(real, location->root) && !(location->shared && private);
}

bool address_open(struct scope *scope, const struct storage *storage, int64_t owner, const char *address,
                  struct place *place, struct error *err) {
    SCOPED struct scope local = {0};
    struct location location = {0};
    if (!address_check(address, err) || !locate(scope, storage, owner, address, &location, err))
        return false;
    *place = (struct place){.path = scope_printf(scope, err, "%s%s", location.root, location.rest),
                            .media = location.media};
    if (!place->path)
        return false;
    /* The kernel says where the handle really led, so a link that changes meanwhile gains nothing. */
    int handle = open(place->path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return cannot_open(address, err);
    char link[40], real[PATH_MAX] = {0};
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    if (!disk_keep(&local, handle, err))
        return false;
    if (readlink(link, real, sizeof real - 1) < 0 || fstat(handle, &place->status) != 0)
        return disk_fail(err, "examine a file");
    if (!is_allowed(storage, &location, real))
        return FAIL(err, ERROR_NOT_FOUND, NULL, "%s leads outside the folders that this server shares.",
                    address);
    if (!S_ISREG(place->status.st_mode) && !S_ISDIR(place->status.st_mode))
        return FAIL(err, ERROR_FILE, NULL, "%s is neither a regular file nor a folder.", address);
    place->descriptor = open(link, O_RDONLY | O_CLOEXEC);
    return place->descriptor < 0 ? cannot_open(address, err) : disk_keep(scope, place->descriptor, err);
}

const char *address_resolve_input(struct scope *scope, const struct storage *storage, int64_t owner,
                                  const char *address, const char *field, struct error *err) {
    SCOPED struct scope local = {0};
    struct place place;
    if (address_open(&local, storage, owner, address, &place, err))
        return scope_printf(scope, err, "%s", place.path);
    bool mistaken = err->kind == ERROR_NOT_FOUND || err->kind == ERROR_REQUEST;
    return FAIL_NULL(err, mistaken ? ERROR_INPUT : err->kind, field, "%s", err->detail);
}

static bool each_file_of(const char *field, json_t *value, address_visitor *visit, void *context,
                         struct error *err) {
    if (json_object_get(value, "address"))
        return visit(context, field, value, err);
    const json_t *items = json_is_object(value) ? json_object_get(value, "stack") : value;
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!each_file_of(field, json_array_get(items, i), visit, context, err))
            return false;
    return true;
}

bool address_each_file(json_t *inputs, address_visitor *visit, void *context, struct error *err) {
    const char *field;
    json_t *value;
    json_object_foreach(inputs, field, value) {
        if (!each_file_of(field, value, visit, context, err))
            return false;
    }
    return true;
}

struct reader {
    const struct storage *storage;
    int64_t owner;
};

static bool add_path(void *context, const char *field, json_t *file, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reader *reader = context;
    const char *path = address_resolve_input(&scope, reader->storage, reader->owner,
                                             json_member_text(file, "address"), field, err);
    return path && (json_object_set_new(file, "path", json_string(path)) == 0 ||
                    FAIL(err, ERROR_INTERNAL, field, "The server's folders must have names in UTF-8."));
}

bool address_add_paths(const struct storage *storage, int64_t owner, json_t *inputs, struct error *err) {
    return address_each_file(inputs, add_path, &(struct reader){storage, owner}, err);
}
