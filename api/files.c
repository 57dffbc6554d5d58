/* /files and /data: downloads, listings, uploads and deletions. */
#include "api/download.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/timestamp.h"
#include "storage/disk.h"
#include "storage/holds.h"
#include "storage/upload.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { LISTING_MOST = 10000 };

/* What passes between the loop and the work done off it. */
struct options {
    bool overwrite, recursive;
    int64_t limit;
    const char *after;
    enum upload_outcome outcome;
    struct claim claim;
    struct error held; /* why the file must stay as it is */
    struct place folder;
    json_t *entries;
    const char *last; /* the last name listed, when more follow */
};

static void release_options(void *options) {
    json_decref(((struct options *)options)->entries);
}

static struct options *read_options(struct request *request, struct error *err) {
    struct options *options = SCOPE_NEW(&request->scope, struct options, 1, err);
    if (!options || !scope_defer(&request->scope, release_options, options, err))
        return NULL;
    *options = (struct options){.limit = LISTING_MOST, .after = request_query(request, "after")};
    request->state = options;
    return request_query_flag(request, "overwrite", &options->overwrite, err) &&
                   request_query_flag(request, "recursive", &options->recursive, err) &&
                   request_query_limit(request, LISTING_MOST, &options->limit, err)
               ? options
               : NULL;
}

static json_t *describe_entry(struct request *request, const char *address, const struct stat *status) {
    bool folder = S_ISDIR(status->st_mode);
    return json_pack(
        "{ss ss so* ss ss}", "name", strrchr(address, '/') + 1, "type", folder ? "folder" : "file", "size",
        folder ? NULL : json_integer(status->st_size), "modified",
        timestamp_format((int64_t)status->st_mtim.tv_sec * TIMESTAMP_SECOND + status->st_mtim.tv_nsec / 1000)
            .text,
        "href", request_url(request, "%s", address));
}

/* NULL for what no address can reach, such as a link that leads outside. */
static json_t *examine_entry(struct request *request, const char *folder, const char *name) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    struct place place;
    const char *address =
        scope_printf(&scope, &ignored, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    if (!address || !address_open(&scope, request->api->storage, request->user, address, &place, &ignored))
        return NULL;
    return describe_entry(request, address, &place.status);
}

static bool read_folder(struct request *request, struct error *err) {
    struct options *options = request->state;
    struct dirent **names = NULL;
    int count = scandirat(options->folder.descriptor, ".", &names, NULL, alphasort);
    if (count < 0)
        return disk_fail(err, "list the folder");
    options->entries = json_array();
    for (int i = 0; i < count; i++) {
        bool wanted = !options->last && (!options->after || strcmp(names[i]->d_name, options->after) > 0);
        json_t *entry = wanted ? examine_entry(request, request->path, names[i]->d_name) : NULL;
        if (entry && (int64_t)json_array_size(options->entries) == options->limit) {
            options->last = json_member_text(json_array_get(options->entries, options->limit - 1), "name");
            json_decref(entry);
        } else if (entry) {
            (void)json_array_append_new(options->entries, entry);
        }
        free(names[i]);
    }
    free((void *)names);
    return true;
}

static bool reply_listing(struct request *request, struct error *err) {
    const struct options *options = request->state;
    return reply_json(request,
                      json_pack("{sO so}", "entries", options->entries, "links",
                                links_of_page(request, "after", options->last)),
                      err);
}

bool files_get(struct request *request, struct error *err) {
    struct place place;
    if (!address_open(&request->scope, request->api->storage, request->user, request->path, &place, err))
        return false;
    if (S_ISREG(place.status.st_mode))
        return download_reply(request, &place, err);
    struct options *options = read_options(request, err);
    if (!options)
        return false;
    options->folder = place;
    request_offload(request, read_folder, reply_listing);
    return true;
}

bool files_list_data(struct request *request, struct error *err) {
    struct options *options = read_options(request, err);
    if (!options)
        return false;
    const struct storage *storage = request->api->storage;
    options->entries = json_array();
    for (int i = 0; i < storage->data_count; i++)
        (void)json_array_append_new(options->entries, examine_entry(request, "/data", storage->data[i].name));
    return reply_listing(request, err);
}

/* A client that asks before it sends is spared a long upload whose size already shows the conflict. */
static bool check_early_conflict(const struct request *request, uint64_t size, struct error *err) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    struct place place;
    bool differs =
        size && request_header(request, MHD_HTTP_HEADER_EXPECT) &&
        address_open(&scope, request->api->storage, request->user, request->path, &place, &ignored) &&
        S_ISREG(place.status.st_mode) && (uint64_t)place.status.st_size != size;
    return !differs || upload_conflict(request->path, err);
}

static bool may_replace(const struct options *options) {
    return options->overwrite && options->held.kind == ERROR_NONE;
}

static bool explain_conflict(const struct options *options, struct error *err) {
    if (err->kind == ERROR_CONFLICT && options->held.kind != ERROR_NONE)
        *err = options->held;
    return false;
}

static void on_changed(void *context) {
    struct request *request = context;
    holds_release(&((struct options *)request->state)->claim);
    request_resume(request);
}

/* As request_offload, keeping new jobs off the file meanwhile. */
static void change_file(struct request *request, bool replaces, handler *work, handler *next) {
    struct options *options = request->state;
    holds_claim_file(request->api->storage, request->user, request->path, replaces, &options->claim);
    request->work = work;
    request_suspend(request, next);
    loop_offload(&request->chore, request_work, on_changed, request);
}

bool files_begin_put(struct request *request, uint64_t size, struct error *err) {
    if (request_header(request, MHD_HTTP_HEADER_CONTENT_RANGE))
        return FAIL(err, ERROR_REQUEST, "Content-Range", "An upload cannot be resumed. Send the whole file.");
    const char *media = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE), form[] = "multipart/form-data";
    if (media && strncasecmp(media, form, strlen(form)) == 0)
        return FAIL(err, ERROR_REQUEST, "Content-Type",
                    "Send the file as the raw body, as curl -T does, not as a form.");
    struct options *options = read_options(request, err);
    if (!options ||
        !holds_check(request->api->storage, request->user, request->path, true, &options->held, err))
        return false;
    if (!may_replace(options) && !check_early_conflict(request, size, err))
        return explain_conflict(options, err);
    request->upload =
        upload_begin(&request->scope, request->api->storage, request->user, request->path, size, err);
    return request->upload;
}

static bool finish_upload(struct request *request, struct error *err) {
    struct options *options = request->state;
    return upload_finish(request->upload, may_replace(options), &options->outcome, err) ||
           explain_conflict(options, err);
}

static bool reply_uploaded(struct request *request, struct error *err) {
    static const char *const outcomes[] = {"created", "replaced", "unchanged"};
    enum upload_outcome outcome = ((const struct options *)request->state)->outcome;
    const char *url = request_url(request, "%s", request->path);
    json_t *document = json_pack("{ss sI ss}", "href", url, "size", (json_int_t)request->body_size, "outcome",
                                 outcomes[outcome]);
    return reply_json_as(request, outcome == UPLOAD_CREATED ? MHD_HTTP_CREATED : MHD_HTTP_OK, MEDIA_JSON,
                         document, err) &&
           reply_header(request, err, MHD_HTTP_HEADER_LOCATION, "%s", url);
}

bool files_put(struct request *request, struct error *err) {
    struct options *options = request->state;
    if (!holds_check(request->api->storage, request->user, request->path, true, &options->held, err))
        return false;
    change_file(request, may_replace(options), finish_upload, reply_uploaded);
    return true;
}

static bool delete_file(struct request *request, struct error *err) {
    const struct options *options = request->state;
    return upload_delete(request->api->storage, request->user, request->path, options->recursive, err);
}

static bool reply_deleted(struct request *request, struct error *err) {
    return reply_text(request, MHD_HTTP_NO_CONTENT, NULL, "", err);
}

bool files_delete(struct request *request, struct error *err) {
    struct options *options = read_options(request, err);
    if (!options ||
        !holds_check(request->api->storage, request->user, request->path, false, &options->held, err))
        return false;
    if (options->held.kind != ERROR_NONE) {
        *err = options->held;
        return false;
    }
    change_file(request, true, delete_file, reply_deleted);
    return true;
}
