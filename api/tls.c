#include "api/tls.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *read_pem(struct scope *scope, const char *setting, const char *path, struct error *err) {
    char *text = NULL;
    size_t room = 0;
    FILE *file = fopen(path, "re");
    bool read = file && getdelim(&text, &room, '\0', file) > 0;
    const char *cause = file && feof(file) ? "it is empty" : strerror(errno);
    if (file)
        (void)fclose(file);
    if (!scope_defer(scope, free, text, err))
        return NULL;
    return read ? text : FAIL_NULL(err, ERROR_INPUT, NULL, "Cannot read %s %s: %s.", setting, path, cause);
}

const struct MHD_OptionItem *tls_options(struct scope *scope, const struct api_options *options,
                                         struct error *err) {
    struct MHD_OptionItem *items = SCOPE_NEW(scope, struct MHD_OptionItem, 4, err);
    if (!items || !options->tls_certificate)
        return items;
    char *certificate = read_pem(scope, "tls_certificate", options->tls_certificate, err);
    char *key = certificate ? read_pem(scope, "tls_key", options->tls_key, err) : NULL;
    items[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, certificate};
    items[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, key};
    items[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    return key ? items : NULL;
}
