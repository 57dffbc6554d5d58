#include "daemon/settings.h"

#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char settings_help[] =
    "Usage: swathd [OPTION]...\n"
    "Runs remote-sensing jobs on this machine's GPUs and CPU, behind an HTTP API.\n"
    "\n"
    "  --state DIR           the job database and admin.token (default: ~/.local/state/swathd)\n"
    "  --store DIR           users' files and results (default: store, in the state folder)\n"
    "  --listen HOST:PORT    the address to serve (default: 127.0.0.1:8642); port 0 picks a free one\n"
    "  --data NAME=DIR       serve DIR read-only as /data/NAME; may be repeated\n"
    "  --gpus all|none|LIST  the GPUs to use, by nvidia-smi's numbers or UUIDs (default: all)\n"
    "  --slots N             jobs that run at once on each device (default: 4)\n"
    "  --idle SECONDS        how long an unused worker stays, holding its memory (default: 600)\n"
    "  --check               run a kernel on each device, inside the sandbox, and report\n"
    "  --help, --version\n";

static const struct option options[] = {
    {"state", required_argument, NULL, 's'},
    {"store", required_argument, NULL, 'o'},
    {"listen", required_argument, NULL, 'l'},
    {"data", required_argument, NULL, 'd'},
    {"gpus", required_argument, NULL, 'g'},
    {"slots", required_argument, NULL, 'n'},
    {"idle", required_argument, NULL, 'i'},
    {"check", no_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

static bool read_number(const char *what, const char *text, int lowest, int highest, int *number,
                        struct error *err) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < lowest || value > highest)
        return FAIL(err, ERROR_INPUT, NULL, "%s must be a whole number from %d to %d, not \"%s\".", what,
                    lowest, highest, text);
    *number = (int)value;
    return true;
}

static bool read_listen(struct scope *scope, const char *text, struct settings *settings, struct error *err) {
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return FAIL(err, ERROR_INPUT, NULL, "--listen takes HOST:PORT, such as 127.0.0.1:8642, not \"%s\".",
                    text);
    int port = 0, brackets = text[0] == '[' && colon[-1] == ']';
    settings->host = scope_printf(scope, err, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    settings->port = colon + 1;
    return settings->host && read_number("The port of --listen", settings->port, 0, 65535, &port, err);
}

static bool read_data(struct scope *scope, const char *text, struct settings *settings, struct error *err) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
    if (length == 0 || text[length] != '=' || text[0] == '.')
        return FAIL(err, ERROR_INPUT, NULL,
                    "--data takes NAME=DIR, with a name of letters, digits, '-', '_' and '.', not \"%s\".",
                    text);
    const char *name = scope_printf(scope, err, "%.*s", (int)length, text), *given = text + length + 1;
    const char *folder = scope_printf(scope, err, "%s%s", given, *given ? "/." : "");
    if (!name || !folder)
        return false;
    for (int i = 0; i < settings->data_count; i++)
        if (strcmp(settings->data[i].name, name) == 0)
            return FAIL(err, ERROR_INPUT, NULL, "--data names \"%s\" twice.", name);
    char *path = access(folder, R_OK | X_OK) == 0 ? realpath(folder, NULL) : NULL;
    if (!path)
        return FAIL(err, ERROR_INPUT, NULL, "--data %s: cannot read the folder \"%s\": %s.", name, given,
                    strerror(errno));
    settings->data[settings->data_count++] = (struct data_folder){name, path};
    return scope_defer(scope, free, path, err);
}

static bool read_option(struct scope *scope, int option, const char *value, struct settings *settings,
                        struct error *err) {
    switch (option) {
    case 's':
        settings->state = value;
        return true;
    case 'o':
        settings->store = value;
        return true;
    case 'g':
        settings->gpus = value;
        return true;
    case 'l':
        return read_listen(scope, value, settings, err);
    case 'd':
        return read_data(scope, value, settings, err);
    case 'n':
        return read_number("--slots", value, 1, 64, &settings->slots, err);
    case 'i':
        return read_number("--idle", value, 1, INT_MAX, &settings->idle_seconds, err);
    case 'c':
        settings->command = COMMAND_CHECK;
        return true;
    case 'h':
        settings->command = COMMAND_HELP;
        return true;
    case 'v':
        settings->command = COMMAND_VERSION;
        return true;
    default: /* getopt has named the fault */
        return FAIL(err, ERROR_INPUT, NULL, "See swathd --help.");
    }
}

static const char *default_state(struct scope *scope, struct error *err) {
    const char *states = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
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

bool settings_read(struct scope *scope, int count, char **arguments, struct settings *settings,
                   struct error *err) {
    *settings = (struct settings){
        .host = "127.0.0.1", .port = "8642", .gpus = "all", .slots = 4, .idle_seconds = 600};
    settings->data = SCOPE_NEW(scope, struct data_folder, count, err);
    settings->worker = find_worker(scope, err);
    if (!settings->data || !settings->worker)
        return false;
    for (int option; (option = getopt_long(count, arguments, "", options, NULL)) != -1;)
        if (!read_option(scope, option, optarg, settings, err))
            return false;
    if (optind < count)
        return FAIL(err, ERROR_INPUT, NULL, "\"%s\" is not an option. See swathd --help.", arguments[optind]);
    if (settings->state || settings->command != COMMAND_SERVE)
        return true;
    settings->state = default_state(scope, err);
    return settings->state;
}
