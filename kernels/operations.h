/* Every device operation. X(name) takes a `struct name`; its bodies are cpu_name and cuda_name.
 * Pointers in the arguments are device memory unless a comment says otherwise. */
#pragma once
#include "kernels/algebra.h"
#include "kernels/calibrate.h"
#include "kernels/chips.h"
#include "kernels/cnn.h"
#include "kernels/correlation.h"
#include "kernels/decide.h"
#include "kernels/isomap.h"
#include "kernels/kpca.h"
#include "kernels/lines.h"
#include "kernels/nmf.h"
#include "kernels/pixels.h"
#include "kernels/points.h"
#include "kernels/probe.h"
#include "kernels/resample.h"
#include "kernels/spectra.h"
#include "kernels/svm.h"

// clang-format off
/* Those with one body for both back ends: see warp.h. */
#define WARP_OPERATIONS(X) \
    X(canvas_draw) \
    X(canvas_equalise) \
    X(canvas_highpass) \
    X(cross_power) \
    X(fractional_waves) \
    X(log_polar) \
    X(peaks_find) \
    X(planes_halve) \
    X(planes_outline) \
    X(planes_sample) \
    X(planes_store) \
    X(resample) \
    X(template_cut) \
    X(template_scan) \
    X(tiles_compare) \
    X(tiles_echo) \
    X(window_load)

#define DEVICE_OPERATIONS(X) \
    WARP_OPERATIONS(X) \
    X(calibrate) \
    X(chips_sample) \
    X(cnn_predict) \
    X(cnn_train) \
    X(decide_classes) \
    X(fft) \
    X(flat_field) \
    X(gemm) \
    X(kpca_product) \
    X(lines_copy) \
    X(neighbours_find) \
    X(nmf_descend) \
    X(paths_extend) \
    X(paths_find) \
    X(pixels_convert) \
    X(pixels_difference) \
    X(points_gather) \
    X(points_norms) \
    X(points_planes) \
    X(probe) \
    X(spectra_accumulate) \
    X(spectra_gather) \
    X(spectra_project) \
    X(spectra_standardise) \
    X(svm_nearest) \
    X(svm_solve) \
    X(svm_sums) \
    X(svm_vote) \
    X(symmetric_eigen) \
    X(tall_combine) \
    X(tall_gram)
// clang-format on
