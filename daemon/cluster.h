/* Jobs that run as MPI ranks. To the scheduler such a job's worker is like any other, but for its command
 * line: swathd-launcher, which starts the ranks and answers for them. It serves one job, and ends it with
 * one "done" or "failed" whatever becomes of the ranks. */
#pragma once
#include "daemon/spawn.h"

struct cluster_plan {
    int ranks;
    uint64_t held;     /* bit i: some rank uses this host's device i */
    const char *kind;  /* "cuda" if any rank uses a GPU, else "cpu" */
    const char *hosts; /* as mpirun's --host takes them; NULL under srun */
    bool is_local;     /* every rank is known to run on this host */
    json_t *briefing;  /* for the ranks, as workers/ranks/rank.h describes it */
};

/* Places the ranks of a stored request, by its "ranks", "balance" and "device". `devices` are the catalog's.
 * The plan belongs to the scope. */
bool cluster_plan(struct scope *scope, const struct settings *settings, const json_t *devices,
                  const json_t *request, struct cluster_plan *plan, struct error *err);

/* Refuses at submission what cluster_plan would, or what the catalog says cannot run; sets the job's device.
 */
bool cluster_accept(const struct settings *settings, const json_t *catalog, const json_t *request,
                    struct job_record *job, struct error *err);

/* Turns the command of a user's CPU worker into one that runs it as the plan's ranks. */
bool cluster_command(struct scope *scope, const struct settings *settings, const struct cluster_plan *plan,
                     struct command_line *command, struct error *err);

/* Finds mistakes in the [cluster] settings before any job does. */
bool cluster_check_settings(const struct settings *settings, const json_t *devices, struct error *err);
