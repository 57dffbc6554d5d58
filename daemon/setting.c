#include "daemon/setting.h"

#include "base/common.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct unit {
    const char *name;
    double size;
};

static const struct unit no_units[] = {{"", 1}, {0}};
static const struct unit time_units[] = {{"", 1},     {"s", 1},     {"m", 60}, {"min", 60},
                                         {"h", 3600}, {"d", 86400}, {0}};
static const struct unit size_units[] = {
    {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
    {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
    {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40}, {0}};

/* A fraction needs a unit, and is rounded up so that it never turns into "none". */
static bool read_quantity(const char *text, const struct unit *units, double least, double most,
                          int64_t *value) {
    char *end = NULL;
    double number = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || (!*end && number != floor(number)))
        return false;
    for (end += strspn(end, " "); units->name; units++) {
        double scaled = ceil(number * units->size);
        if (strcasecmp(end, units->name) == 0 && scaled >= least && scaled <= most) {
            *value = (int64_t)scaled;
            return true;
        }
    }
    return false;
}

static bool read_amount(const struct setting *row, const char *text, void *field, struct error *err) {
    const char *or_none = row->least == 0 ? ", or none" : "";
    const char *given = row->least == 0 && strcasecmp(text, "none") == 0 ? "0" : text;
    int most = row->most ? row->most : INT_MAX;
    int64_t value = 0;
    if (row->type == SETTING_BYTES)
        return read_quantity(given, size_units, row->least, 0x1p62, field) ||
               FAIL(err, ERROR_INPUT, NULL, "must be a size such as 500M or 2T%s, not \"%s\".", or_none,
                    text);
    bool timed = row->type == SETTING_SECONDS;
    if (read_quantity(given, timed ? time_units : no_units, row->least, most, &value)) {
        *(int *)field = (int)value;
        return true;
    }
    if (timed)
        return FAIL(err, ERROR_INPUT, NULL,
                    "must be a time such as 90s, 10m, 12h or 30d, from %d to %d seconds%s, not \"%s\".",
                    row->least, most, or_none, text);
    return FAIL(err, ERROR_INPUT, NULL, "must be a whole number from %d to %d%s, not \"%s\".", row->least,
                most, or_none, text);
}

static bool read_flag(const char *text, bool *flag, struct error *err) {
    *flag = strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0;
    return *flag || strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0 ||
           FAIL(err, ERROR_INPUT, NULL, "must be true or false, not \"%s\".", text);
}

static bool read_endpoint(struct scope *scope, const char *text, struct endpoint *endpoint,
                          struct error *err) {
    const char *colon = strrchr(text, ':');
    int64_t port = 0;
    if (!colon || colon == text || !read_quantity(colon + 1, no_units, 0, UINT16_MAX, &port))
        return FAIL(err, ERROR_INPUT, NULL,
                    "takes HOST:PORT, such as 127.0.0.1:8642, with a port from 0 to 65535, not \"%s\".",
                    text);
    int brackets = text[0] == '[' && colon[-1] == ']';
    endpoint->host = scope_printf(scope, err, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    endpoint->port = scope_printf(scope, err, "%d", (int)port);
    return endpoint->host && endpoint->port;
}

static bool read_list(struct scope *scope, const struct setting *row, const char *text,
                      const char *const **list, struct error *err) {
    const char **items = SCOPE_NEW(scope, const char *, strlen(text) / 2 + 2, err), *separators = ", \t";
    char *rest = items ? scope_printf(scope, err, "%s", text) : NULL;
    if (!rest)
        return false;
    for (int i = 0; (items[i] = strtok_r(i ? NULL : rest, separators, &rest)); i++)
        if (row->check && !row->check(items[i], err))
            return false;
    *list = items[0] ? items : NULL;
    return true;
}

static bool resolve_folder(struct scope *scope, const char **folder, struct error *err) {
    const char *inside = scope_printf(scope, err, "%s%s", *folder, **folder ? "/." : "");
    if (!inside)
        return false;
    char *path = access(inside, R_OK | X_OK) == 0 ? realpath(inside, NULL) : NULL;
    if (!path)
        return FAIL(err, ERROR_INPUT, NULL, "is wrong: swathd cannot read the folder \"%s\": %s.", *folder,
                    strerror(errno));
    *folder = path;
    return scope_defer(scope, free, path, err);
}

static bool read_text(struct scope *scope, const struct setting *row, const char *text, const char *folder,
                      const char **field, struct error *err) {
    bool relative = row->type != SETTING_TEXT && folder && *text && *text != '/';
    *field = scope_printf(scope, err, "%s%s%s", relative ? folder : "", relative ? "/" : "", text);
    if (!*field)
        return false;
    if (row->type == SETTING_FOLDER)
        return resolve_folder(scope, field, err);
    if (!*text)
        return FAIL(err, ERROR_INPUT, NULL, "has no value. Give it one, or leave it out.");
    return !row->check || row->check(*field, err);
}

bool setting_read(struct scope *scope, const struct setting *row, const char *text, const char *folder,
                  void *record, struct error *err) {
    void *field = (char *)record + row->offset;
    switch (row->type) {
    case SETTING_TEXT:
    case SETTING_PATH:
    case SETTING_FOLDER:
        return read_text(scope, row, text, folder, field, err);
    case SETTING_LIST:
        return read_list(scope, row, text, field, err);
    case SETTING_ENDPOINT:
        return read_endpoint(scope, text, field, err);
    case SETTING_FLAG:
        return read_flag(text, field, err);
    default:
        return read_amount(row, text, field, err);
    }
}

const struct setting *setting_find(const char *section, const char *key) {
    for (int i = 0; i < setting_count; i++)
        if (strcmp(setting_table[i].section, section) == 0 && strcmp(setting_table[i].key, key) == 0)
            return &setting_table[i];
    return NULL;
}

struct option_name setting_option(const struct setting *row) {
    struct option_name name = {0};
    if (strcmp(row->section, "server") == 0)
        (void)snprintf(name.text, sizeof name.text, "%s", row->key);
    for (char *at = name.text; (at = strchr(at, '_'));)
        *at = '-';
    return name;
}
