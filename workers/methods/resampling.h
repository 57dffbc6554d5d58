/* Streams a cube onto another grid. */
#pragma once
#include "workers/methods/cube.h"
#include "workers/methods/team.h"

/* In host memory: [bands][rows][width]. They come in no set order, but each band's row comes once. */
struct resampled_rows {
    int first_band, bands, first_row, rows;
    const void *samples;
};

struct resampling {
    const struct cube *cube;
    const char *field;
    int width, height;  /* of the output */
    struct route route; /* with its bend on the host */
    enum interpolation kind;
    bool verbatim;     /* copy the nearest sample as it is stored; otherwise the output is float32 values */
    uint64_t outside;  /* as in struct resample */
    int64_t allowance; /* bytes for the source's rows; 0 for the usual */
    bool (*take)(void *context, const struct resampled_rows *rows, struct error *err);
    void *context;
};

/* Gives this rank's share of the rows to `take`. It holds only the source's rows that one strip of the output
 * crosses. Where a steep angle makes those too many, it reads the source once for each group of bands. */
bool resampling_run(struct task *task, const struct team *team, const struct resampling *resampling,
                    struct error *err);
