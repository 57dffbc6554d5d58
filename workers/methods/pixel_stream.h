/* Streams a scene to the device as float32 pixels, in the form that pixels_convert gives them: the bands,
 * then 1 for a valid pixel. */
#pragma once
#include "workers/methods/cube.h"
#include "workers/methods/team.h"

struct pixel_source {
    const struct cube *cube;
    const struct cube *mask; /* NULL, or one band of the same size: pixels where it is 0 are left out */
    int band_count;
    const struct pixel_band *bands; /* host memory */
    bool census;                    /* as in pixels_convert */
    int64_t working_bytes;          /* that the visitor keeps for each pixel of a strip */
};

/* Device memory, which lasts for the work that the visitor queues. */
struct pixel_strip {
    int first_row, rows;
    int64_t count;
    struct tall pixels; /* band_count + 1 columns */
    const uint8_t *valid;
};

/* The most pixels in a strip. */
int64_t pixel_stream_capacity(const struct pixel_source *source);

/* Visits this rank's share of the rows, in order. */
typedef bool pixel_visitor(void *context, const struct pixel_strip *strip, struct error *err);
bool pixel_stream_run(struct task *task, const struct team *team, const struct pixel_source *source,
                      const char *stage, pixel_visitor *visit, void *context, struct error *err);
