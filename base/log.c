#include "base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The variable is inherited, so it counts only if it names this very stream. */
static bool goes_to_journal(void) {
    const char *named = getenv("JOURNAL_STREAM");
    struct stat stream;
    char identity[48];
    if (!named || fstat(STDERR_FILENO, &stream) != 0)
        return false;
    (void)snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return strcmp(named, identity) == 0;
}

void log_at(int priority, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* A line may quote a user's text, which must not start a line of its own. */
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    if (goes_to_journal())
        (void)fprintf(stderr, "<%d>%s\n", priority, line);
    else
        (void)fprintf(stderr, "swathd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", line);
}
