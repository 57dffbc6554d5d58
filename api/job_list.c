/* /jobs: filters, pages that stay put while jobs arrive, and dismissal by label. A cursor is the last job's
 * time and number. */
#include "api/reply.h"
#include "api/routes.h"
#include "api/status.h"
#include "base/common.h"
#include "base/timestamp.h"
#include "storage/dismissal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_USUAL = 20, PAGE_MOST = 1000 };

struct gathering {
    const char *parameter;
    json_t *values;
};

static enum MHD_Result gather(void *context, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    const struct gathering *gathering = context;
    char *copy = value && strcmp(name, gathering->parameter) == 0 ? strdup(value) : NULL, *position = NULL;
    for (const char *item = copy ? strtok_r(copy, ",", &position) : NULL; item;
         item = strtok_r(NULL, ",", &position))
        (void)json_array_append_new(gathering->values, json_text(item));
    free(copy);
    return MHD_YES;
}

/* A new array of a parameter's values, whether repeated or joined by commas. */
static json_t *query_values(const struct request *request, const char *parameter) {
    struct gathering gathering = {parameter, json_array()};
    (void)MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, gather, &gathering);
    return gathering.values;
}

static bool keep_names(struct request *request, const json_t *names, const char **text, struct error *err) {
    if (json_array_size(names) == 0)
        return true;
    *text = json_write(&request->scope, names, err);
    return *text;
}

static bool read_names(struct request *request, struct job_filter *filter, struct error *err) {
    JSON_SCOPED json_t *statuses = query_values(request, "status");
    JSON_SCOPED json_t *processes = query_values(request, "processID");
    JSON_SCOPED json_t *types = query_values(request, "type");
    for (size_t i = 0; i < json_array_size(statuses); i++)
        if (job_status_from_name(json_string_value(json_array_get(statuses, i))) == JOB_STATUS_COUNT)
            return FAIL(err, ERROR_REQUEST, "status",
                        "A status is accepted, running, successful, failed or dismissed.");
    if (json_array_size(types) && !json_find(types, NULL, "process"))
        return FAIL(err, ERROR_REQUEST, "type", "Every job has the type \"process\".");
    filter->label = request_query(request, "label");
    return users_read_owner(request, &filter->owner, err) &&
           keep_names(request, statuses, &filter->statuses, err) &&
           keep_names(request, processes, &filter->processes, err);
}

static bool read_bound(const char *text, int64_t *moment) {
    return !*text || strcmp(text, "..") == 0 || timestamp_parse(text, moment);
}

static bool read_period(struct request *request, struct job_filter *filter, struct error *err) {
    const char *given = request_query(request, "datetime");
    if (!given)
        return true;
    char *from = scope_printf(&request->scope, err, "%s", given);
    if (!from)
        return false;
    /* An offset's '+' arrives as a space unless the client encodes it. */
    for (char *space; (space = strchr(from, ' '));)
        *space = '+';
    char *to = strchr(from, '/');
    if (to)
        *to++ = '\0';
    return (read_bound(from, &filter->created_from) && read_bound(to ? to : from, &filter->created_to)) ||
           FAIL(err, ERROR_REQUEST, "datetime",
                "datetime is a moment such as 2026-03-01T12:00:00Z, or FROM/TO with \"..\" for an open end.");
}

static bool read_durations(const struct request *request, struct job_filter *filter, struct error *err) {
    const int64_t longest = INT64_MAX / TIMESTAMP_SECOND;
    int64_t least = -1, most = -1;
    if (!request_query_integer(request, "minDuration", 0, &least, err) ||
        !request_query_integer(request, "maxDuration", 0, &most, err))
        return false;
    if (least >= 0)
        filter->duration_from = LESSER(least, longest) * TIMESTAMP_SECOND;
    if (most >= 0)
        filter->duration_to = LESSER(most, longest) * TIMESTAMP_SECOND;
    if ((least >= 0 || most >= 0) && !filter->statuses)
        filter->statuses = "[\"running\", \"successful\", \"failed\", \"dismissed\"]";
    return true;
}

static bool read_cursor(const struct request *request, struct job_filter *filter, struct error *err) {
    const char *cursor = request_query(request, "cursor");
    if (!cursor)
        return true;
    char *end = NULL;
    int64_t created = strtoll(cursor, &end, 10), number = *end == '-' ? strtoll(end + 1, &end, 10) : 0;
    if (*end || number <= 0)
        return FAIL(err, ERROR_REQUEST, "cursor",
                    "That is no cursor of this server. Follow a page's \"next\" link.");
    if (created <= filter->created_to) {
        filter->created_to = created;
        filter->number_below = number;
    }
    return true;
}

struct page {
    struct request *request;
    struct json_writer out;
    int64_t room;
    char cursor[48];
};

static void add_job(void *context, const struct job_record *job) {
    struct page *page = context;
    if (page->room-- <= 0)
        return;
    status_write(&page->out, page->request, job);
    (void)snprintf(page->cursor, sizeof page->cursor, "%" PRId64 "-%" PRId64, job->created, job->number);
}

bool job_list_get(struct request *request, struct error *err) {
    struct job_filter filter = queue_filter(request->user);
    struct page page = {.request = request, .room = PAGE_USUAL};
    if (!read_names(request, &filter, err) || !read_period(request, &filter, err) ||
        !read_durations(request, &filter, err) || !read_cursor(request, &filter, err) ||
        !request_query_limit(request, PAGE_MOST, &page.room, err))
        return false;
    filter.limit = page.room + 1; /* the extra job shows that there is a next page */
    json_write_open(&page.out, NULL, "{");
    json_write_open(&page.out, "jobs", "[");
    bool listed = queue_list(request->api->storage->queue, &filter, add_job, &page, err);
    json_write_close(&page.out, "]");
    json_write_value(&page.out, "links",
                     links_of_page(request, "cursor", page.room < 0 ? page.cursor : NULL));
    json_write_close(&page.out, "}");
    char *text = json_write_finish(&request->scope, &page.out, err);
    return listed && reply_written(request, MHD_HTTP_OK, MEDIA_JSON, text, err);
}

static bool reply_dismissed(struct request *request, struct error *err) {
    const struct dismissal *done = request->state;
    return reply_json(request,
                      json_pack("{sI sI sI}", "cancelled", (json_int_t)done->cancelled, "deleted",
                                (json_int_t)done->deleted, "needed", (json_int_t)done->needed),
                      err);
}

bool job_list_delete(struct request *request, struct error *err) {
    struct job_filter filter = {.statuses = "[\"accepted\", \"running\"]"};
    if (!read_names(request, &filter, err))
        return false;
    if (!filter.label || !*filter.label)
        return FAIL(err, ERROR_REQUEST, "label", "Name the jobs to cancel, as in DELETE /jobs?label=night.");
    return jobs_dismiss(
        request,
        &(struct dismissal){.label = filter.label, .owner = filter.owner, .statuses = filter.statuses},
        reply_dismissed, err);
}
