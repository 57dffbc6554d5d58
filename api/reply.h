/* Setting a request's reply. */
#pragma once
#include "api/request.h"

#define MEDIA_JSON "application/json"
#define MEDIA_PROBLEM "application/problem+json"
#define MEDIA_OPENAPI "application/vnd.oai.openapi+json;version=3.0"
#define MEDIA_HTML "text/html; charset=utf-8"
#define MEDIA_TEXT "text/plain; charset=utf-8"
#define MEDIA_BYTES "application/octet-stream"
#define OGC_RELATION(name) "http://www.opengis.net/def/rel/ogc/1.0/" name

/* The header goes with whatever reply follows, a problem included. */
bool reply_header(struct request *request, struct error *err, const char *name, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Takes over the response. NULL, for one that could not be made, is an error. `media` may be NULL. */
bool reply_response(struct request *request, unsigned status, const char *media,
                    struct MHD_Response *response, struct error *err);

/* The text is copied. */
bool reply_text(struct request *request, unsigned status, const char *media, const char *text,
                struct error *err);

/* The text belongs to the request's scope, and its terminator becomes a newline. NULL passes an error on. */
bool reply_written(struct request *request, unsigned status, const char *media, char *text,
                   struct error *err);

/* These take over the reference. NULL, for a document that could not be made, is an error. */
bool reply_json_as(struct request *request, unsigned status, const char *media, json_t *json,
                   struct error *err);
bool reply_json(struct request *request, json_t *json, struct error *err);

/* An RFC 7807 document. Its type is the OGC exception of that name or, given NULL, the error's kind. */
json_t *problem_new(const struct error *problem, const char *exception);

json_t *link_new(const char *url, const char *relation, const char *media);

/* The links of one page of a list. The next page, if `value` is not NULL, has that parameter set to it. */
json_t *links_of_page(struct request *request, const char *parameter, const char *value);
