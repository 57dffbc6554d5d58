/* A job's results: as a JSON document, one bare output, several in a multipart body, or links alone. */
#include "api/download.h"
#include "api/multipart.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/json_write.h"

#include <string.h>

static bool is_report(const char *name) {
    return strcmp(name, "report") == 0;
}

static bool check_successful(struct request *request, struct error *err) {
    const struct job_record *job = &request->job;
    if (job->status == JOB_FAILED)
        *err = job->error;
    if (job->status == JOB_DISMISSED)
        error_set(err, ERROR_CANCELLED, NULL, "Job %s was dismissed, so it has no results.", job->id);
    if (job_is_live(job)) {
        request->exception = "result-not-ready";
        error_set(err, ERROR_NOT_FOUND, NULL, "Job %s has not finished; /jobs/%s shows its progress.",
                  job->id, job->id);
    }
    return job->status == JOB_SUCCESSFUL;
}

static json_t *read_document(struct request *request, enum document document, struct error *err) {
    return queue_json(request->api->storage->queue, &request->scope, request->job.number, document, err);
}

static const char *output_url(struct request *request, const char *name) {
    return request_url(request, "/jobs/%s/results/%s", request->job.id, name);
}

/* Gives the part its file or its text. */
static bool load_part(struct request *request, struct part *part, struct error *err) {
    const struct storage *storage = request->api->storage;
    if (is_report(part->name)) {
        part->text = queue_text(storage->queue, &request->scope, request->job.number, DOCUMENT_REPORT, err);
        return part->text;
    }
    struct place *place = SCOPE_NEW(&request->scope, struct place, 1, err);
    const char *address =
        scope_printf(&request->scope, err, "/jobs/%s/results/%s", request->job.id, part->name);
    part->file = place;
    return place && address &&
           address_open(&request->scope, storage, request->job.owner, address, place, err);
}

static bool reply_bare(struct request *request, const char *name, struct error *err) {
    struct part part = {.name = name};
    if (!load_part(request, &part, err))
        return false;
    if (!part.file)
        return reply_text(request, MHD_HTTP_OK, MEDIA_JSON, part.text, err);
    const char *ending = strrchr(strrchr(part.file->path, '/'), '.');
    bool plain = ending && !ending[1 + strspn(ending + 1, "abcdefghijklmnopqrstuvwxyz0123456789")];
    return download_reply(request, part.file, err) &&
           reply_header(request, err, MHD_HTTP_HEADER_CONTENT_DISPOSITION, "inline; filename=\"%s%s\"", name,
                        plain ? ending : "");
}

/* The outputs that were both asked for and made, the report last. Those asked for by reference get their URL.
 */
static struct part *list_parts(struct request *request, const json_t *wanted, int *count, struct error *err) {
    json_t *made = read_document(request, DOCUMENT_OUTPUTS, err);
    if (!made)
        return NULL;
    (void)json_object_set_new(made, "report", json_pack("{ss}", "media", MEDIA_JSON));
    struct part *parts = SCOPE_NEW(&request->scope, struct part, json_object_size(made), err);
    const char *name;
    const json_t *output;
    *count = 0;
    json_object_foreach(made, name, output) {
        bool linked = strcmp(json_member_text(wanted, name), "reference") == 0;
        if (parts && (!wanted || json_object_get(wanted, name)))
            parts[(*count)++] = (struct part){.name = name,
                                              .media = json_member_text(output, "media"),
                                              .url = linked ? output_url(request, name) : NULL};
    }
    return parts;
}

/* The report goes out as it was stored, since it may hold many thousands of numbers. */
static char *make_document(struct request *request, struct part *parts, int count, struct error *err) {
    for (struct part *part = parts; part < parts + count; part++)
        if (is_report(part->name) && !part->url && !load_part(request, part, err))
            return NULL;
    struct json_writer out = {0};
    json_write_open(&out, NULL, "{");
    for (const struct part *part = parts; part < parts + count; part++) {
        json_write_open(&out, part->name, "{");
        if (part->text) {
            json_write_encoded(&out, "value", part->text);
        } else {
            json_write_text(&out, "href", output_url(request, part->name));
            json_write_text(&out, "type", part->media);
        }
        json_write_close(&out, "}");
    }
    json_write_close(&out, "}");
    return json_write_finish(&request->scope, &out, err);
}

char *results_document(struct request *request, struct error *err) {
    const json_t *order = read_document(request, DOCUMENT_REQUEST, err);
    int count = 0;
    struct part *parts = order ? list_parts(request, json_object_get(order, "outputs"), &count, err) : NULL;
    return parts ? make_document(request, parts, count, err) : NULL;
}

static bool reply_document(struct request *request, struct part *parts, int count, struct error *err) {
    return reply_written(request, MHD_HTTP_OK, MEDIA_JSON, make_document(request, parts, count, err), err);
}

static bool reply_links(struct request *request, const struct part *parts, int count, struct error *err) {
    for (const struct part *part = parts; part < parts + count; part++)
        if (!reply_header(request, err, MHD_HTTP_HEADER_LINK, "<%s>; rel=\"%s\"; type=\"%s\"; title=\"%s\"",
                          part->url, OGC_RELATION("results"), part->media, part->name))
            return false;
    return reply_text(request, MHD_HTTP_NO_CONTENT, NULL, "", err);
}

static bool reply_raw(struct request *request, struct part *parts, int count, struct error *err) {
    int linked = 0;
    for (struct part *part = parts; part < parts + count; part++) {
        linked += part->url != NULL;
        if (!part->url && !load_part(request, part, err))
            return false;
    }
    return linked == count ? reply_links(request, parts, count, err)
                           : multipart_reply(request, parts, count, err);
}

bool results_reply(struct request *request, struct error *err) {
    const json_t *order =
        check_successful(request, err) ? read_document(request, DOCUMENT_REQUEST, err) : NULL;
    json_t *wanted = json_object_get(order, "outputs");
    int count = 0;
    struct part *parts = order ? list_parts(request, wanted, &count, err) : NULL;
    if (!parts)
        return false;
    const char *response = json_member_text(order, "response");
    bool raw = strcmp(response, "raw") == 0, one_wanted = json_object_size(wanted) == 1;
    if (strcmp(response, "document") == 0 || (!raw && !one_wanted))
        return reply_document(request, parts, count, err);
    if (count == 0)
        return FAIL(
            err, ERROR_NOT_FOUND, "outputs",
            "The job succeeded, but these inputs give no \"%s\". Its report is at /jobs/%s/results/report.",
            json_object_iter_key(json_object_iter(wanted)), request->job.id);
    if (count == 1 && (one_wanted || !wanted) && !parts->url)
        return reply_bare(request, parts->name, err);
    return raw ? reply_raw(request, parts, count, err) : reply_document(request, parts, count, err);
}

bool results_get(struct request *request, struct error *err) {
    return jobs_find(request, request->names[0], err) && results_reply(request, err);
}

bool results_get_output(struct request *request, struct error *err) {
    return jobs_find(request, request->names[0], err) && check_successful(request, err) &&
           reply_bare(request, request->names[1], err);
}
