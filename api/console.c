/* /console/: the web console's own files. */
#include "api/console_files.h"
#include "api/reply.h"
#include "api/routes.h"

#include <string.h>

/* The page runs only its own files, talks only to this server, and cannot turn a string into markup. */
#define POLICY                                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "     \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " \
    "trusted-types 'none'"

static bool reply_file(struct request *request, const char *name, struct error *err) {
    const struct console_file *file = console_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    if (!file->name)
        return FAIL(err, ERROR_NOT_FOUND, NULL, "The console has no file \"%.100s\". Open /console/.", name);
    const char *known = request_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH);
    return reply_header(request, err, "Content-Security-Policy", POLICY) &&
           reply_header(request, err, "X-Content-Type-Options", "nosniff") &&
           reply_header(request, err, "Referrer-Policy", "no-referrer") &&
           reply_header(request, err, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache") &&
           reply_header(request, err, MHD_HTTP_HEADER_ETAG, "%s", file->tag) &&
           reply_response(
               request, known && strstr(known, file->tag) ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, file->media,
               MHD_create_response_from_buffer(file->size, (void *)file->content, MHD_RESPMEM_PERSISTENT),
               err);
}

/* The page's links are relative, so that it works under a proxy's prefix, and they need the final slash. */
bool console_get_page(struct request *request, struct error *err) {
    if (strcmp(request->path, "/console/") == 0)
        return reply_file(request, "index.html", err);
    return reply_header(request, err, MHD_HTTP_HEADER_LOCATION, "console/") &&
           reply_text(request, MHD_HTTP_PERMANENT_REDIRECT, NULL, "", err);
}

bool console_get_file(struct request *request, struct error *err) {
    return reply_file(request, request->names[0], err);
}
