/* Streams a scene through a window of standardised spectra on the device. Each row is read once. */
#pragma once
#include "workers/methods/band_survey.h"

struct scan {
    struct cube cube;
    const struct band_survey *survey;
    bool rings;            /* keep the sums, and the rows, that ring context needs */
    int rows_behind;       /* further rows to keep above those being visited */
    int64_t working_bytes; /* that the visitor keeps for each pixel of the window */
    const char *stage;

    /* Set by scan_open. */
    struct window window;
    int strip_rows;
    struct band_scaling *scaling;
    struct feed *feed;
};

/* The rows on either side that a pixel's context takes in. Rings may be centred on a neighbour. */
static inline int scan_reach(bool rings) {
    return rings ? CONTEXT_MAX_RADIUS + 1 : 1;
}

bool scan_open(struct task *task, struct scope *scope, struct scan *scan, struct error *err);

/* Visits every row once, in order, when the window holds all that its context needs. */
typedef bool scan_visitor(void *context, int first_row, int end_row, struct error *err);
bool scan_run(struct task *task, const struct scan *scan, scan_visitor *visit, void *context,
              struct error *err);
