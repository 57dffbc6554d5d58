/* Training samples, gathered on the device as the scenes stream past. */
#pragma once
#include "workers/methods/cnn_model.h"
#include "workers/methods/ground_truth.h"

struct cnn_samples {
    const struct ground_truth *truth;
    int count;
    int64_t *pixels; /* ascending */
    /* Where each context's `count` samples begin in the table, or -1 for one that is not wanted. */
    int first[2];
    /* 0, or the rings round neighbour n begin at first[CONTEXT_RINGS] + (n - CONTEXT_CENTRE) * shift_stride.
     */
    int shift_stride;
    half_bits *table; /* on the device: [][CONTEXT_SPECTRA][pitch] */
};

/* Fills the table. Tile i of the ground truth is cube i. */
bool cnn_samples_gather(struct task *task, const struct cubes *cubes, const struct band_survey *survey,
                        const struct cnn_samples *samples, struct error *err);

/* Takes the labels from pixels that are no-data in a band that the survey uses, and counts them. */
bool cnn_samples_unlabel_nodata(struct task *task, const struct cubes *cubes,
                                const struct band_survey *survey, struct ground_truth *truth, int64_t *count,
                                struct error *err);
