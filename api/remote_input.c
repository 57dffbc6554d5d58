#include "api/remote_input.h"

#include "api/outbound.h"
#include "api/pipeline.h"
#include "base/common.h"

#include <ctype.h>
#include <string.h>

enum { NAME_LONGEST = 200 };

/* The end of the address's path, as a plain name: a format may be known by its ending, a band by its name. */
static const char *name_file(struct scope *scope, const char *url, struct error *err) {
    const char *path = strchrnul(strstr(url, "://") + strlen("://"), '/');
    char *name = scope_printf(scope, err, "/%.*s", (int)strcspn(path, "?"), path);
    if (!name)
        return NULL;
    name = strrchr(name, '/') + 1;
    size_t length = url_decode(name);
    name += length - LESSER(length, NAME_LONGEST);
    for (char *at = name; *at; at++)
        if (!isprint((unsigned char)*at) || *at == '/' || (at == name && *at == '.'))
            *at = '_';
    return *name ? name : "download";
}

const char *remote_input_add(struct request *request, const char *field, const char *url,
                             const char **variable, struct error *err) {
    char *address = scope_printf(&request->scope, err, "%s", url);
    char *mark = address ? strchr(address, '#') : NULL;
    if (mark) {
        *mark++ = '\0';
        (void)url_decode(mark);
        *variable = mark;
    }
    if (!address || !outbound_check(&request->api->options, address, field, err))
        return NULL;
    const char *name = name_file(&request->scope, address, err);
    const json_t *order =
        json_keep(&request->scope, json_pack("{s{ss ss}}", "inputs", "url", address, "name", name), err);
    const char *step = order ? pipeline_add_step(request, FETCH_PROCESS, FETCH_DEVICE, order, err) : NULL;
    return step ? scope_printf(&request->scope, err, "/jobs/%s/results/" FETCH_OUTPUT, step) : NULL;
}
