#include "daemon/launcher/hearing.h"

#include "base/log.h"
#include "base/message.h"
#include "base/rank_line.h"

#include <errno.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

/* As mpirun words the end of a rank, and then srun. */
static const char DEATH[] = "process rank [0-9]+ .* exited on signal|"
                            "^srun: error: .*(tasks? [0-9,-]+: |[Nn]ode failure)";

static const char LOST_HOST[] = "Remote daemon: .* on node [^ ]+$";

static bool matches(const char *pattern, const char *line) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, line, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static void hear_line(struct hearing *hearing, const char *line) {
    const char *mark = strstr(line, RANK_LINE_MARK);
    JSON_SCOPED json_t *message =
        mark ? json_loads(mark + strlen(RANK_LINE_MARK), JSON_REJECT_DUPLICATES, NULL) : NULL;
    if (message) {
        hearing->heard(hearing->context, message);
        return;
    }
    if (!matches("[[:alnum:]]", line))
        return;
    log_line("launcher %d: %s", (int)getpid(), line);
    if (strchr(line, '/'))
        return;
    if (!hearing->death[0] && matches(DEATH, line))
        (void)snprintf(hearing->death, sizeof hearing->death, "%s", line);
    if (!hearing->death[0] && matches(LOST_HOST, line))
        (void)snprintf(hearing->death, sizeof hearing->death, "mpirun lost contact with the host %s.",
                       strrchr(line, ' ') + 1);
    if (!hearing->remark[0])
        (void)snprintf(hearing->remark, sizeof hearing->remark, "%s", line);
}

bool hearing_read(struct hearing *hearing, struct lines *lines) {
    if (lines->descriptor < 0)
        return false;
    if (lines->size > MESSAGE_MAX_BYTES + READ_BYTES)
        lines->size = 0; /* no message is this long */
    char *text = realloc(lines->text, lines->size + READ_BYTES);
    lines->text = text ? text : lines->text;
    ssize_t got = text ? read(lines->descriptor, text + lines->size, READ_BYTES) : 0;
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            lines->descriptor = -1;
        return false;
    }
    char *start = text, *end = text + lines->size + got;
    for (char *at = text + lines->size; (at = memchr(at, '\n', (size_t)(end - at))); start = ++at) {
        *at = '\0';
        hear_line(hearing, start);
    }
    lines->size = (size_t)(end - start);
    memmove(text, start, lines->size);
    return true;
}
