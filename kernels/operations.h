/* Every device operation. X(name) takes a `struct name`; its bodies are cpu_name and cuda_name.
 * Pointers in the arguments are device memory unless a comment says otherwise. */
#pragma once
#include "kernels/calibrate.h"
#include "kernels/probe.h"

#define DEVICE_OPERATIONS(X) X(calibrate) X(flat_field) X(probe)
