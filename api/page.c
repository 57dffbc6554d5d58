/* The OpenAPI document as a web page, with no script and nothing fetched from elsewhere. */
#include "api/reply.h"
#include "api/routes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_element(FILE *page, const char *tag, const char *text) {
    (void)fprintf(page, "<%s>", tag);
    for (; *text; text++)
        (void)(strchr("<>&", *text) ? fprintf(page, "&#%d;", *text) : fputc(*text, page));
    (void)fprintf(page, "</%s>", tag);
}

/* One row for a parameter or an input. */
static void put_row(FILE *page, const char *name, const char *description, const json_t *schema) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    JSON_SCOPED json_t *bare = json_deep_copy(schema);
    (void)json_object_del(bare, "description");
    const char *text = json_write(&scope, bare, &ignored);
    (void)fputs("<tr>", page);
    put_element(page, "th", name);
    put_element(page, "td", description);
    (void)fputs("<td>", page);
    put_element(page, "code", text ? text : "");
    (void)fputs("</td></tr>\n", page);
}

static void put_operation(FILE *page, const char *path, const char *method, json_t *operation) {
    (void)fputs("<h2>", page);
    put_element(page, "b", method);
    (void)fputc(' ', page);
    put_element(page, "code", path);
    (void)fputs("</h2>\n", page);
    put_element(page, "p", json_member_text(operation, "summary"));
    put_element(page, "p", json_member_text(operation, "description"));
    (void)fputs("<table>\n", page);
    const json_t *parameters = json_object_get(operation, "parameters");
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        if (json_object_get(parameter, "description"))
            put_row(page, json_member_text(parameter, "name"), json_member_text(parameter, "description"),
                    json_object_get(parameter, "schema"));
    }
    json_t *inputs = NULL, *value;
    (void)json_unpack(operation, "{s{s{s{s{s{s{so}}}}}}}", "requestBody", "content", MEDIA_JSON, "schema",
                      "properties", "inputs", "properties", &inputs);
    const char *name;
    json_object_foreach(inputs, name, value) {
        put_row(page, name, json_member_text(value, "description"), value);
    }
    (void)fprintf(
        page, "</table>\n<p>%s Replies:", json_object_get(operation, "security") ? "Needs no token." : "");
    json_object_foreach(json_object_get(operation, "responses"), name, value) {
        (void)fprintf(page, " %s", name);
    }
    (void)fputs("</p>\n", page);
}

static void put_path(FILE *page, const char *path, json_t *methods) {
    const char *method;
    json_t *operation;
    json_object_foreach(methods, method, operation) {
        put_operation(page, path, method, operation);
    }
}

bool page_get(struct request *request, struct error *err) {
    JSON_SCOPED json_t *document = openapi_document(request);
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    if (!page)
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the page.");
    (void)fputs("<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>swathd API</title>\n"
                "<style>:root{color-scheme:light "
                "dark}body{font-family:sans-serif;max-width:70em;margin:auto;padding:1em}"
                "h2{font-size:1.1em;margin-top:2em}h2 b{text-transform:uppercase}"
                "th,td{text-align:left;vertical-align:top;padding:.2em 1em .2em "
                "0}code{overflow-wrap:anywhere}</style>\n"
                "<h1>swathd API</h1>\n<p>Requests carry <code>Authorization: Bearer TOKEN</code>. "
                "<a href=\"api\">The same as OpenAPI 3.0</a>.</p>\n",
                page);
    const char *path;
    json_t *methods;
    json_object_foreach(json_object_get(document, "paths"), path, methods) {
        put_path(page, path, methods);
    }
    (void)fputs("</html>\n", page);
    bool written = fclose(page) == 0;
    return scope_defer(&request->scope, free, text, err) &&
           (written || FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the page.")) &&
           reply_text(request, MHD_HTTP_OK, MEDIA_HTML, text, err);
}
