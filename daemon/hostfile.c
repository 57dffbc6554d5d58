#include "daemon/hostfile.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SLOTS = 4096 };

static const char BLANKS[] = " \t\r\n";
static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@";

/* By name alone: a look-up could stall the daemon. Like Open MPI, it ignores the domain. */
static bool names_this_host(const char *name) {
    char own[HOST_NAME_MAX + 1] = "";
    (void)gethostname(own, sizeof own - 1);
    size_t length = strcspn(own, ".");
    return strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 ||
           (strcspn(name, ".") == length && strncasecmp(name, own, length) == 0);
}

/* The slots that the rest of a line gives, or 0 if it is malformed. */
static int read_slots(char **rest) {
    long slots = 1;
    for (const char *word; (word = strtok_r(NULL, BLANKS, rest));) {
        char *end = NULL;
        if (strncmp(word, "slots=", strlen("slots=")) == 0)
            slots = strtol(word + strlen("slots="), &end, 10);
        bool is_ceiling = strncmp(word, "max_slots=", strlen("max_slots=")) == 0 ||
                          strncmp(word, "max-slots=", strlen("max-slots=")) == 0;
        if (!is_ceiling && (!end || *end || slots < 1 || slots > MOST_SLOTS))
            return 0;
    }
    return (int)slots;
}

static bool add_line(struct scope *scope, char *line, int number, struct host **hosts, struct error *err) {
    char *rest = NULL;
    line[strcspn(line, "#")] = '\0';
    const char *name = strtok_r(line, BLANKS, &rest);
    if (!name)
        return true;
    int slots = read_slots(&rest);
    if (!slots || name[0] == '-' || name[strspn(name, NAME_CHARACTERS)])
        return FAIL(err, ERROR_UNAVAILABLE, NULL,
                    "Line %d of [cluster] hostfile is not of the form NAME or NAME slots=N.", number);
    bool is_local = names_this_host(name);
    while (*hosts && strcmp((*hosts)->name, name) != 0 && !(is_local && (*hosts)->is_local))
        hosts = &(*hosts)->next;
    if (!*hosts && !(*hosts = SCOPE_NEW(scope, struct host, 1, err)))
        return false;
    (*hosts)->slots += slots;
    (*hosts)->is_local = is_local;
    return ((*hosts)->name = scope_printf(scope, err, "%s", name));
}

struct host *hostfile_read(struct scope *scope, const char *path, struct error *err) {
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_NULL(err, ERROR_UNAVAILABLE, NULL, "[cluster] hostfile cannot be read: %s.",
                         strerror(errno));
    struct host *hosts = NULL;
    char *line = NULL;
    size_t room = 0;
    bool sound = true;
    for (int number = 1; sound && getline(&line, &room, file) > 0; number++)
        sound = add_line(scope, line, number, &hosts, err);
    free(line);
    (void)fclose(file);
    if (sound && !hosts)
        return FAIL_NULL(err, ERROR_UNAVAILABLE, NULL, "[cluster] hostfile names no host.");
    return sound ? hosts : NULL;
}
