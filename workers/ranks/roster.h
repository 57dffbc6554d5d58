/* A job's ranks as a team: who they are, how the work is shared among them, and what each then did. */
#pragma once
#include "base/json.h"
#include "workers/methods/pace.h"
#include "workers/ranks/transport.h"

#include <limits.h>

struct member {
    char version[32];
    char host[HOST_NAME_MAX + 1];
    struct device_info device;
    int cores;         /* that it may run on */
    uint64_t affinity; /* a hash of which they are */
    int threads;       /* 0 until they are settled, unless the settings give them */
};

/* Since the work began. */
struct ledger {
    double busy, waiting;
    int64_t bytes_read, bytes_sent, exchanges, peak_memory;
};

struct roster {
    struct team team;
    const struct transport *transport;
    struct scope scope;
    struct member *members;
    const json_t *balance;
    double balancing_seconds, start;
    struct ledger ledger;
    _Atomic int64_t bytes_read;
};

/* Joins the others, and settles this rank's OpenMP threads, of which 0 asks for its part of the host's cores.
 */
bool roster_open(struct roster *roster, const struct transport *transport, const struct device_info *device,
                 int threads, struct error *err);

/* As a runner's `balance`, by the method in the roster's `balance`. The work begins on return. */
bool roster_balance(const struct team *team, struct stream *stream, enum workload workload,
                    struct error *err);

/* As a runner's `conclude`, for a roster's team. */
bool roster_conclude(const struct team *team, json_t *report, struct error *err);
