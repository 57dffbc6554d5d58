/* Runs a device operation on both back ends and compares them.
 *
 * A case is a function that gets its buffers from the trial and queues work on the trial's stream. It is run
 * on the CPU with one thread and with three, and twice on CUDA where there is a GPU. The two runs on one
 * device must agree to the bit, and the devices within each output's tolerance. Every buffer lies between
 * guard bands. Guards and fresh outputs hold a poison that differs from run to run, so a stray read or an
 * element left unwritten shows too.
 *
 * SWATHD_TEST_DEVICE=cuda makes the lack of a GPU a failure, and =cpu leaves the GPU out. */
#pragma once
#include "base/sample.h"
#include "base/scope.h"
#include "kernels/device.h"
#include "tests/unit/unit.h"

struct trial {
    struct stream *stream;
    struct scope *scope; /* closes after the comparison */
    struct trial_buffer *buffers;
    uint64_t random_state;
    uint8_t poison;
};

/* CUDA may differ from the CPU by absolute + relative * |the CPU's value|. NaN matches only NaN. */
struct tolerance {
    double absolute, relative;
};
#define EXACTLY ((struct tolerance){0, 0})

/* Counts on either side of vector, warp and block widths; 0-ended. */
extern const int64_t trial_sizes[];

/* Host memory of values from `low` to `high`, the same in every run. */
void *trial_random(struct trial *trial, enum sample_type type, int64_t count, double low, double high);

/* A device copy of host memory, which the operation must leave unchanged. */
void *trial_input(struct trial *trial, const void *host, size_t bytes);

/* Device memory to compare. It starts as a copy of `initial`, or with NULL must be written in full. */
void *trial_output(struct trial *trial, enum sample_type type, int64_t count, const void *initial,
                   struct tolerance tolerance);

/* Waits, and returns a host copy of an output, to check against an independent calculation. */
const void *trial_read(struct trial *trial, const void *output);

typedef void trial_case(struct trial *trial, const void *parameters);

/* Says in `err` what went wrong, counting buffers from 1 in the order in which the case made them. */
bool trial_compare(trial_case *run, const void *parameters, struct error *err);

/* The same, as a cmocka assertion. */
void assert_backends_agree(trial_case *run, const void *parameters);

/* For the harness's own test: `other` stands in for CUDA, and may be NULL. */
bool trial_compare_with(const struct backend *other, trial_case *run, const void *parameters,
                        struct error *err);
