/* swathd-worker as one rank of a job: `--rank BRIEFING` after the options of a CPU worker. It runs that one
 * job and ends. base/rank_line.h says how it talks to the daemon.
 *
 * BRIEFING is JSON, and the same for all ranks:
 *     "places"   for each rank, {"gpu": its number on the rank's host, or -1, "threads": a number, or 0}
 *     "balance"  as in the request
 *     "home"     the daemon's host, and "gpus": the ids of those that it may use there */
#pragma once
#include "kernels/device.h"
#include "workers/sandbox.h"

/* Before the device and the sandbox are opened: picks the one, and adds what MPI needs to the other. */
bool rank_prepare(const char *briefing, const char **device, struct sandbox *sandbox, struct error *err);

/* Each ends the process. */
_Noreturn void rank_serve(const struct backend *backend);
_Noreturn void rank_fail(const struct error *cause);
