#include "base/beside.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

const char *beside_program(struct scope *scope, const char *name, struct error *err) {
    char program[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    if (!slash)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "The program could not find its own folder: %s.",
                         strerror(errno));
    return scope_printf(scope, err, "%.*s/%s", (int)(slash - program), program, name);
}
