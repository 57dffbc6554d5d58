/* Confines a worker, for good, to the files of its user and away from the network. */
#pragma once
#include "base/error.h"

struct sandbox {
    const char *const *readable; /* folders; NULL-ended */
    const char *writable;        /* a folder, or NULL */
    bool gpu;                    /* also allows what the NVIDIA driver needs */
    /* For a rank, which may use the network: a folder for MPI's files, and the path of its library. */
    const char *mpi_folder, *mpi_library;
    char level[160]; /* on success, what this kernel enforces */
};

/* The rules bind only threads that start later, so a process that has several is refused. A kernel that
 * lacks Landlock or seccomp is no failure, but `level` says so. */
bool sandbox_enter(struct sandbox *sandbox, struct error *err);

/* For a rank that has found all the others on its own host: denies all its threads any new IP socket. */
bool sandbox_leave_network(struct error *err);
