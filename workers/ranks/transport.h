/* MPI is a module, swathd-mpi.so, so that everything else starts on a machine without it. Only the thread
 * that joined may use it. */
#pragma once
#include "base/parcel.h"
#include "base/scope.h"

struct transport {
    size_t size; /* sizeof(struct transport), so that a module from another build is refused */
    bool (*join)(int *rank, int *size, struct error *err);
    /* As a team's. */
    bool (*exchange)(const struct parcel *sent, const struct parcel *received, struct error *err);
    void (*leave)(void);
    /* The MPI library's file. */
    const char *(*library)(void);
};

#define TRANSPORT_SYMBOL "swathd_transport"

/* Starts no thread. On failure `err` says why this installation has no MPI. */
const struct transport *transport_load(struct error *err);
