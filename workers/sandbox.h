/* Confines a worker, for good, to the files of its user and away from the network. */
#pragma once
#include "base/error.h"

struct sandbox {
    const char *const *readable; /* folders; NULL-ended */
    const char *writable;        /* a folder, or NULL */
    bool gpu;                    /* also allows what the NVIDIA driver needs */
    char level[160];             /* on success, what this kernel enforces */
};

/* The rules bind only threads that start later, so a process that has several is refused. A kernel that
 * lacks Landlock or seccomp is no failure, but `level` says so. */
bool sandbox_enter(struct sandbox *sandbox, struct error *err);
