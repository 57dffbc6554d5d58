/* Every device operation. X(name) takes a `struct name`; its bodies are cpu_name and cuda_name.
 * Pointers in the arguments are device memory unless a comment says otherwise. */
#pragma once
#include "kernels/calibrate.h"
#include "kernels/cnn.h"
#include "kernels/decide.h"
#include "kernels/probe.h"
#include "kernels/spectra.h"

#define DEVICE_OPERATIONS(X)                                                                   \
    X(calibrate)                                                                               \
    X(cnn_predict) X(cnn_train) X(decide_classes) X(flat_field) X(probe) X(spectra_accumulate) \
        X(spectra_gather) X(spectra_project) X(spectra_standardise)
