/* Brings a cube's strips to the device. The host reads one strip, and the bus carries it, while the device
 * works on the one before. */
#pragma once
#include "kernels/device.h"
#include "workers/methods/cube.h"

/* For strips of up to `most_rows`. The cube must last as long as the scope. */
struct feed *feed_open(struct stream *stream, struct scope *scope, const struct cube *cube, int most_rows,
                       struct error *err);

/* The strip is in device memory, for the work that is queued before the next load. */
bool feed_load(struct feed *feed, int first_row, int rows, struct strip *strip, struct error *err);

/* For a cube that one thread will read more than once. As far as memory can spare, the rows that a feed loads
 * from the top stay on the device, and later reads take them from there. On a CPU that pays only if the cube
 * `is_costly` to read. */
bool feed_keep(struct stream *stream, struct scope *scope, struct cube *cube, bool is_costly,
               struct error *err);
