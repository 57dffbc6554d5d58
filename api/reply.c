#include "api/reply.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool reply_header(struct request *request, struct error *err, const char *name, const char *format, ...) {
    char value[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    struct header *header = SCOPE_NEW(&request->scope, struct header, 1, err);
    const char *kept = scope_printf(&request->scope, err, "%s", value);
    if (!header || !kept)
        return false;
    *header = (struct header){name, kept, request->headers};
    request->headers = header;
    return true;
}

bool reply_response(struct request *request, unsigned status, const char *media,
                    struct MHD_Response *response, struct error *err) {
    if (!response)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for its reply.");
    if (request->reply)
        MHD_destroy_response(request->reply);
    request->reply = response;
    request->status = status;
    if (media)
        (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, media);
    return true;
}

bool reply_text(struct request *request, unsigned status, const char *media, const char *text,
                struct error *err) {
    return reply_response(request, status, media,
                          MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY),
                          err);
}

bool reply_written(struct request *request, unsigned status, const char *media, char *text,
                   struct error *err) {
    if (!text)
        return false;
    size_t size = strlen(text);
    text[size] = '\n';
    return reply_response(request, status, media,
                          MHD_create_response_from_buffer(size + 1, text, MHD_RESPMEM_PERSISTENT), err);
}

bool reply_json_as(struct request *request, unsigned status, const char *media, json_t *json,
                   struct error *err) {
    char *text = json_write(&request->scope, json, err);
    json_decref(json);
    return reply_written(request, status, media, text, err);
}

bool reply_json(struct request *request, json_t *json, struct error *err) {
    return reply_json_as(request, MHD_HTTP_OK, MEDIA_JSON, json, err);
}

json_t *problem_new(const struct error *problem, const char *exception) {
    int status = error_kind_status(problem->kind);
    const char *family =
        exception ? "http://www.opengis.net/def/exceptions/ogcapi-processes-1/1.0/" : "urn:swathd:";
    return json_pack(
        "{ss+ ss si so so*}", "type", family, exception ? exception : error_kind_name(problem->kind), "title",
        MHD_get_reason_phrase_for((unsigned)status), "status", status, "detail", json_text(problem->detail),
        "field", problem->field[0] ? json_text(problem->field) : NULL);
}

json_t *link_new(const char *url, const char *relation, const char *media) {
    return json_pack("{ss ss ss*}", "href", url, "rel", relation, "type", media);
}

json_t *links_of_page(struct request *request, const char *parameter, const char *value) {
    return json_pack("[o o*]", link_new(request_url_with(request, NULL, NULL), "self", MEDIA_JSON),
                     value ? link_new(request_url_with(request, parameter, value), "next", MEDIA_JSON)
                           : NULL);
}
