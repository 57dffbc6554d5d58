#include "daemon/settings.h"

#include "base/json.h"
#include "daemon/setting.h"

#include <errno.h>
#include <getopt.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DATA_FOLDERS_MOST = 1024,
    LINE_BYTES = 8192,
    SECTION_LONGEST = 48, /* inih cuts a longer name short */
    OPTION_FIRST = 256,   /* getopt's code for setting 0; the actions and then --data follow the settings */
};

/* The folder of that name, which is added if it is new. */
static struct data_folder *find_data(struct scope *scope, struct settings *settings, const char *name,
                                     size_t length, struct error *err) {
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    if (length == 0 || strspn(name, allowed) < length || name[0] == '.')
        return FAIL_NULL(err, ERROR_INPUT, NULL,
                         "A data folder's name is of letters, digits, '-', '_' and '.'.");
    name = scope_printf(scope, err, "%.*s", (int)length, name);
    if (!name)
        return NULL;
    for (int i = 0; i < settings->data_count; i++)
        if (strcmp(settings->data[i].name, name) == 0)
            return &settings->data[i];
    if (settings->data_count == DATA_FOLDERS_MOST)
        return FAIL_NULL(err, ERROR_INPUT, NULL, "There may be at most %d data folders.", DATA_FOLDERS_MOST);
    settings->data[settings->data_count].name = name;
    return &settings->data[settings->data_count++];
}

/* One source of settings: the file or the command line. */
struct source {
    struct scope *scope;
    struct settings *settings;
    json_t *given; /* the names of what it has set */
    const char *folder;
    FILE *file;
    int line, failed_line;
    struct error *err;
};

static bool apply(struct source *source, const struct setting *row, const char *name, const char *value,
                  void *record) {
    struct error *err = source->err;
    if (json_object_get(source->given, name))
        return FAIL(err, ERROR_INPUT, NULL, "%s is given twice.", name);
    json_put(source->given, name, json_true());
    return setting_read(source->scope, row, value, source->folder, record, err) ||
           FAIL(err, ERROR_INPUT, NULL, "%s %s", name, err->detail);
}

static bool refuse_key(const char *section, const char *key, struct error *err) {
    for (int i = 0; i < setting_count; i++)
        if (strcmp(setting_table[i].key, key) == 0)
            return FAIL(err, ERROR_INPUT, NULL, "%s belongs under [%s].", key, setting_table[i].section);
    return FAIL(err, ERROR_INPUT, NULL, "[%s] has no setting \"%s\". swathd --print-config lists them all.",
                section, key);
}

static bool read_entry(struct source *source, const char *section, const char *key, const char *value) {
    struct error *err = source->err;
    const char prefix[] = "data ";
    bool is_data = strncmp(section, prefix, strlen(prefix)) == 0;
    const struct setting *row = setting_find(is_data ? SECTION_DATA : section, key);
    if (!row)
        return refuse_key(section, key, err);
    if (strlen(section) > SECTION_LONGEST)
        return FAIL(err, ERROR_INPUT, NULL, "A section's name has at most %d characters.", SECTION_LONGEST);
    void *record = source->settings;
    if (is_data)
        record =
            find_data(source->scope, record, section + strlen(prefix), strlen(section) - strlen(prefix), err);
    const char *name = record ? scope_printf(source->scope, err, "[%s] %s", section, key) : NULL;
    if (!name || !apply(source, row, name, value, record))
        return false;
    /* An empty list reads as an unset one, which would open the folder to all. */
    return !is_data || row->type != SETTING_LIST || ((struct data_folder *)record)->users ||
           FAIL(err, ERROR_INPUT, NULL, "%s names nobody. Name a user, or leave it out to let all read.",
                name);
}

static int on_entry(void *context, const char *section, const char *key, const char *value) {
    struct source *source = context;
    if (!read_entry(source, section, key, value))
        source->failed_line = source->line;
    return !source->failed_line;
}

/* Counts the lines, which inih does not tell its handler. */
static char *next_line(char *line, int size, void *context) {
    struct source *source = context;
    if (source->failed_line || !fgets(line, size, source->file))
        return NULL;
    source->line++;
    if (strchr(line, '\n') || feof(source->file))
        return line;
    source->failed_line = source->line;
    return FAIL_NULL(source->err, ERROR_INPUT, NULL, "A line is text of less than %d bytes.", size - 1);
}

static bool read_file(struct scope *scope, struct settings *settings, struct error *err) {
    JSON_SCOPED json_t *given = json_object();
    const char *path = settings->config;
    char *folder = scope_printf(scope, err, "%s", path);
    if (!folder)
        return false;
    struct source source = {scope, settings, given, dirname(folder), fopen(path, "re"), .err = err};
    ini_max_line = LINE_BYTES;
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = ";#";
    int faulty = source.file ? ini_parse_stream(next_line, &source, on_entry, &source) : 0;
    int fault = !source.file || ferror(source.file) ? errno : 0;
    if (source.file)
        (void)fclose(source.file);
    if (fault)
        return FAIL(err, ERROR_INPUT, NULL, "Cannot read the settings file %s: %s.", path, strerror(fault));
    if (faulty && faulty != source.failed_line)
        return FAIL(err, ERROR_INPUT, NULL, "%s, line %d: Write [section] or key = value.", path, faulty);
    return !source.failed_line ||
           FAIL(err, ERROR_INPUT, NULL, "%s, line %d: %s", path, source.failed_line, err->detail);
}

static bool read_data_option(struct source *source, const char *text) {
    struct error *err = source->err;
    const char *equals = strchr(text, '=');
    struct data_folder *folder =
        find_data(source->scope, source->settings, text, equals ? (size_t)(equals - text) : 0, err);
    if (!folder)
        return FAIL(err, ERROR_INPUT, NULL, "--data takes NAME=DIR, not \"%s\". %s", text, err->detail);
    const char *name = scope_printf(source->scope, err, "--data %s", folder->name);
    return name && apply(source, setting_find(SECTION_DATA, "path"), name, equals + 1, folder);
}

static struct option *list_options(struct scope *scope, struct error *err) {
    struct option *options = SCOPE_NEW(scope, struct option, setting_count + action_count + 2, err);
    struct option_name *names = SCOPE_NEW(scope, struct option_name, setting_count, err);
    if (!options || !names)
        return NULL;
    int count = 0, code = OPTION_FIRST;
    for (int i = 0; i < setting_count; i++, code++) {
        names[i] = setting_option(&setting_table[i]);
        if (names[i].text[0])
            options[count++] = (struct option){names[i].text, required_argument, NULL, code};
    }
    for (int i = 0; i < action_count; i++, code++)
        options[count++] = (struct option){action_table[i].name, action_table[i].form != NULL, NULL, code};
    options[count] = (struct option){"data", required_argument, NULL, code};
    return options;
}

/* The actions are read first, as they name the file, and the settings last, as they override it. */
static bool read_options(struct scope *scope, int count, char **arguments, bool actions,
                         struct settings *settings, struct error *err) {
    JSON_SCOPED json_t *given = json_object();
    struct source source = {scope, settings, given, .err = err};
    const struct option *options = list_options(scope, err);
    if (!options)
        return false;
    optind = 0;
    for (int code; (code = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        int index = code - OPTION_FIRST;
        if (index < 0) /* getopt has named the fault */
            return FAIL(err, ERROR_INPUT, NULL, "See swathd --help.");
        if (index >= setting_count && index < setting_count + action_count) {
            const struct action *action = &action_table[index - setting_count];
            if (action->command != COMMAND_SERVE)
                settings->command = action->command;
            if (action->form)
                *(const char **)((char *)settings + action->offset) = optarg;
        } else if (!actions && index < setting_count) {
            const struct setting *row = &setting_table[index];
            const char *name = scope_printf(scope, err, "--%s", setting_option(row).text);
            json_object_del(given, name); /* of two options, the later one holds */
            if (!name || !apply(&source, row, name, optarg, settings))
                return false;
        } else if (!actions && !read_data_option(&source, optarg)) {
            return false;
        }
    }
    return optind == count ||
           FAIL(err, ERROR_INPUT, NULL, "\"%s\" is not an option. See swathd --help.", arguments[optind]);
}

static const char *default_state(struct scope *scope, struct error *err) {
    const char *states = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const char *managed = getenv("STATE_DIRECTORY");
    if (managed && *managed)
        return managed;
    if (states && *states)
        return scope_printf(scope, err, "%s/swathd", states);
    if (home && *home)
        return scope_printf(scope, err, "%s/.local/state/swathd", home);
    return FAIL_NULL(err, ERROR_INPUT, NULL,
                     "There is no home folder to keep the state in. Give --state DIR.");
}

static const char *find_worker(struct scope *scope, struct error *err) {
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "swathd needs /proc: %s.", strerror(errno));
    return scope_printf(scope, err, "%s/swathd-worker", dirname(self));
}

static bool complete(struct scope *scope, struct settings *settings, struct error *err) {
    for (int i = 0; i < settings->data_count; i++)
        if (!settings->data[i].path)
            return FAIL(err, ERROR_INPUT, NULL, "[data %s] needs a path.", settings->data[i].name);
    if (!settings->api.tls_certificate != !settings->api.tls_key)
        return FAIL(err, ERROR_INPUT, NULL, "Give both tls_certificate and tls_key, or neither.");
    if (!settings->state)
        settings->state = default_state(scope, err);
    return settings->state || (settings->command != COMMAND_SERVE && settings->command != COMMAND_BACKUP);
}

bool settings_read(struct scope *scope, int count, char **arguments, struct settings *settings,
                   struct error *err) {
    *settings = (struct settings){0};
    settings->data = SCOPE_NEW(scope, struct data_folder, DATA_FOLDERS_MOST, err);
    settings->worker = find_worker(scope, err);
    if (!settings->data || !settings->worker)
        return false;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->preset && !setting_read(scope, row, row->preset, NULL, settings, err))
            return false;
    return read_options(scope, count, arguments, true, settings, err) &&
           (!settings->config || read_file(scope, settings, err)) &&
           read_options(scope, count, arguments, false, settings, err) && complete(scope, settings, err);
}
