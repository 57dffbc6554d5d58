/* A worker's conversation with the daemon. A slot is a thread with a stream, and runs one job at a time. */
#pragma once
#include "kernels/device.h"

/* Says "ready" and runs the jobs that arrive on MESSAGE_DESCRIPTOR. It returns only if it cannot start;
 * later it ends the process, when the daemon hangs up or the device faults. */
void slots_serve(const struct backend *backend, int count, const char *sandbox_level, struct error *err);
