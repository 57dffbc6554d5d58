#include "api/request.h"

#include "base/common.h"
#include "base/json_bounds.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int request_socket(const struct request *request) {
    return MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool request_has_left(const struct request *request) {
    return poll(&(struct pollfd){request_socket(request), POLLRDHUP, 0}, 1, 0) > 0;
}

const char *request_header(const struct request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name) {
    const char *value = NULL;
    if (MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name, strlen(name), &value,
                                      NULL) != MHD_YES)
        return NULL;
    return value ? value : "";
}

/* Whatever the content type says: curl calls a body a form unless told otherwise. */
json_t *request_json(const struct request *request, const char *example, struct error *err) {
    if (request->body_size == 0)
        return FAIL_NULL(err, ERROR_REQUEST, "body", "The request has no body. Send JSON such as %s.",
                         example);
    const char mark[] = "\xEF\xBB\xBF"; /* which Windows editors put before a saved request */
    size_t skipped = request->body_size >= strlen(mark) && memcmp(request->body, mark, strlen(mark)) == 0
                         ? strlen(mark)
                         : 0;
    if (!json_within_bounds(request->body, request->body_size))
        return FAIL_NULL(
            err, ERROR_TOO_LARGE, "body",
            "A request may hold at most %d values, nested at most %d deep. Give many files as a folder.",
            JSON_MOST_VALUES, JSON_MOST_DEPTH);
    json_error_t fault;
    json_t *body = json_loadb(request->body + skipped, request->body_size - skipped,
                              JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!body)
        return FAIL_NULL(err, ERROR_REQUEST, "body", "The body is not valid JSON: %s, at line %d, column %d.",
                         fault.text, fault.line, fault.column);
    if (json_is_object(body))
        return body;
    json_decref(body);
    return FAIL_NULL(err, ERROR_REQUEST, "body", "The body must be a JSON object, such as %s.", example);
}

bool request_query_flag(const struct request *request, const char *name, bool *value, struct error *err) {
    const char *text = request_query(request, name);
    if (!text)
        return true;
    *value = strcasecmp(text, "true") == 0;
    return *value || strcasecmp(text, "false") == 0 ||
           FAIL(err, ERROR_REQUEST, name, "Write ?%s=true or ?%s=false.", name, name);
}

bool request_query_integer(const struct request *request, const char *name, int64_t least, int64_t *value,
                           struct error *err) {
    const char *text = request_query(request, name);
    if (!text)
        return true;
    char *end = NULL;
    *value = strtoll(text, &end, 10);
    return (end != text && !*end && *value >= least) ||
           FAIL(err, ERROR_REQUEST, name, "%s must be a whole number of at least %" PRId64 ".", name, least);
}

bool request_query_limit(const struct request *request, int64_t most, int64_t *value, struct error *err) {
    if (!request_query_integer(request, "limit", 1, value, err))
        return false;
    *value = LESSER(*value, most);
    return true;
}

size_t url_decode(char *text) {
    size_t length = MHD_http_unescape(text);
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = '\x01';
    return length;
}

/* Slashes stay, which suits paths and query values alike. */
static const char *url_encode(struct scope *scope, const char *text, struct error *err) {
    char *encoded = scope_alloc(scope, strlen(text) + 1, 3, err), *to = encoded;
    for (; encoded && *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("/-._~", *text))
            *to++ = *text;
        else
            to += snprintf(to, sizeof "%00", "%%%02X", (unsigned char)*text);
    }
    return encoded;
}

const char *request_url(struct request *request, const char *format, ...) {
    SCOPED struct scope scope = {0};
    struct error err;
    char path[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    const char *encoded = url_encode(&scope, path, &err);
    return encoded ? scope_printf(&request->scope, &err, "%s%s", request->base, encoded) : NULL;
}

struct query {
    FILE *text;
    const char *left_out;
    char separator;
};

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value) {
    (void)kind;
    SCOPED struct scope scope = {0};
    struct error err;
    struct query *query = context;
    if (query->left_out && strcmp(name, query->left_out) == 0)
        return MHD_YES;
    name = url_encode(&scope, name, &err);
    value = url_encode(&scope, value ? value : "", &err);
    if (name && value)
        (void)fprintf(query->text, "%c%s=%s", query->separator, name, value);
    query->separator = '&';
    return MHD_YES;
}

const char *request_url_with(struct request *request, const char *name, const char *value) {
    struct error err;
    char *url = NULL;
    size_t size = 0;
    const char *path = request_url(request, "%s", request->path);
    struct query query = {path ? open_memstream(&url, &size) : NULL, name, '?'};
    if (!query.text)
        return NULL;
    (void)fputs(path, query.text);
    (void)MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, add_parameter, &query);
    query.left_out = NULL;
    if (name)
        (void)add_parameter(&query, MHD_GET_ARGUMENT_KIND, name, value);
    (void)fclose(query.text);
    return scope_defer(&request->scope, free, url, &err) ? url : NULL;
}

void request_pause(struct request *request) {
    request->suspended = true;
    request->api->suspended++;
    MHD_suspend_connection(request->connection);
}

void request_suspend(struct request *request, handler *next) {
    request->next = next;
    request->was_suspended = true;
    request_pause(request);
}

void request_resume(void *request) {
    struct request *resumed = request;
    resumed->suspended = false;
    resumed->api->suspended--;
    MHD_resume_connection(resumed->connection);
}

void request_work(void *context) {
    struct request *request = context;
    struct error err;
    if (!request->work(request, &err))
        request->error = err;
}

void request_offload(struct request *request, handler *work, handler *next) {
    request->work = work;
    request_suspend(request, next);
    loop_offload(&request->chore, request_work, request_resume, request);
}
