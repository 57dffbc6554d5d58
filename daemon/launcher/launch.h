/* mpirun or srun as a child, with everything that it starts on this host. */
#pragma once
#include "base/scope.h"

#include <sys/types.h>

enum launch_reach { LAUNCH_LOCAL, LAUNCH_HOSTS, LAUNCH_SLURM };

struct launch {
    enum launch_reach reach;
    char **command;

    pid_t process;             /* 0 until it starts, and once it is reaped */
    int status;                /* then, its wait status */
    int input, output, errors; /* our ends of its standard streams, which do not block */
    char *folder;              /* for Open MPI's files */
};

/* The caller has blocked SIGCHLD. */
bool launch_start(struct scope *scope, struct launch *launch, struct error *err);

/* Reaps what has ended, and says whether the command still runs. */
bool launch_is_running(struct launch *launch);

/* Gives the command `grace` seconds to end, then asks it to, then kills whatever is left. */
void launch_stop(struct launch *launch, double grace);
