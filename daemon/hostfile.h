/* Open MPI's host file, as far as ranks are placed by it: lines of `NAME` or `NAME slots=N`. */
#pragma once
#include "base/scope.h"

struct host {
    const char *name;
    int slots;
    bool is_local;
    struct host *next;
};

/* The hosts in the file's order, each once. A line without slots gives one. */
struct host *hostfile_read(struct scope *scope, const char *path, struct error *err);
