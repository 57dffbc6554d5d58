/* How fast a rank is at a kind of work, so that a team can share that work out. */
#pragma once
#include "workers/methods/team.h"

enum workload {
    WORKLOAD_NONE,
    WORKLOAD_STREAM, /* strips that pass from the host through their covariance */
    WORKLOAD_RESAMPLING,
    WORKLOAD_KERNEL,  /* products with a kernel matrix */
    WORKLOAD_PATHS,   /* shortest paths */
    WORKLOAD_NETWORK, /* a Cube CNN's predictions */
};

/* Both give a speed in units of the workload's own. */

/* From the device's specification and the calling thread's OpenMP team. */
double pace_rate(const struct device_info *device, enum workload workload);

/* Times the work on made-up data for a moment. The ranks do so together, so it shows what they cost each
 * other. */
bool pace_measure(struct stream *stream, const struct team *team, enum workload workload, double *speed,
                  struct error *err);
