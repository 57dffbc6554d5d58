#include "api/cors.h"

#include "api/reply.h"

#include <string.h>

enum { PREFLIGHT_KEPT_SECONDS = 600 };

bool api_check_origin(const char *origin, struct error *err) {
    const char *host = strstr(origin, "://");
    return (host && host > origin && host[3] && !strpbrk(host + 3, "/*?#@")) ||
           FAIL(
               err, ERROR_INPUT, NULL,
               "takes origins such as https://maps.example.org or http://localhost:3000, with no path and no "
               "'*', not \"%s\".",
               origin);
}

static const char *named_origin(const struct request *request) {
    const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN);
    for (const char *const *named = request->api->options.cors_origins; origin && named && *named; named++)
        if (strcasecmp(origin, *named) == 0)
            return origin;
    return NULL;
}

bool cors_add_headers(struct request *request, struct error *err) {
    if (!request->api->options.cors_origins)
        return true;
    const char *origin = named_origin(request);
    /* With no cookies in play, browsers take '*' for every header. */
    return reply_header(request, err, MHD_HTTP_HEADER_VARY, "Origin") &&
           (!origin || (reply_header(request, err, "Access-Control-Allow-Origin", "%s", origin) &&
                        reply_header(request, err, "Access-Control-Expose-Headers", "Location, Link, *")));
}

bool cors_is_preflight(const struct request *request, const char *method) {
    return strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0 && request_header(request, MHD_HTTP_HEADER_ORIGIN) &&
           request_header(request, "Access-Control-Request-Method");
}

bool cors_answer_preflight(struct request *request, struct error *err) {
    if (!named_origin(request))
        return FAIL(
            err, ERROR_FORBIDDEN, "Origin",
            "Pages from %.200s may not call this server. Its administrator can add that origin to the "
            "setting cors_origins.",
            request_header(request, MHD_HTTP_HEADER_ORIGIN));
    return reply_header(request, err, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, DELETE") &&
           reply_header(request, err, "Access-Control-Allow-Headers",
                        "Authorization, Content-Type, Prefer, *") &&
           reply_header(request, err, "Access-Control-Max-Age", "%d", PREFLIGHT_KEPT_SECONDS) &&
           reply_text(request, MHD_HTTP_NO_CONTENT, NULL, "", err);
}
