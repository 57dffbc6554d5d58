/* The mean and covariance of a scene of any size, summed in float64. */
#pragma once
#include "workers/methods/pixel_stream.h"

enum { MOMENTS_MAX_BANDS = 4096 };

/* In host memory, which belongs to the task's scope. */
struct moments {
    int64_t count;      /* of valid pixels */
    double *means;      /* [bands] */
    double *covariance; /* [bands][bands], over count - 1. A constant band's row and column are exactly 0. */
    struct share own;   /* the valid pixels in this rank's rows, among them all */
};

/* `differences`, unless NULL, gets the moments of each pixel less its right-hand neighbour. */
bool moments_measure(struct task *task, const struct team *team, const struct pixel_source *source,
                     struct moments *moments, struct moments *differences, struct error *err);

/* The same, after choosing the bands of a source that has only its cube and mask. It leaves out those that
 * are `flagged` (which may be NULL), and the dead: those that have data in no more than half of the pixels
 * that have any. It refuses a scene with no valid pixel, naming the input `field`. */
bool moments_survey(struct task *task, const struct team *team, const char *field, const bool *flagged,
                    struct pixel_source *source, struct moments *moments, struct moments *differences,
                    struct error *err);
