/* GDAL's errors as ours. GDAL prints nothing and keeps the last error of each thread: call CPLErrorReset()
 * before the work, and these after it, on the same thread. */
#pragma once
#include "base/error.h"
#include "workers/formats/file.h"

/* The GDALDriverH for rasters in memory. It is not registered, since its names are addresses. */
void *gdal_memory_driver(void);

/* Whether GDAL has reported a failure since the reset. Some calls, GDALClose among them, tell no other way.
 */
bool gdal_failed(void);

/* Sets "ADDRESS WHAT: GDAL's reason." against the file's field, and returns false. The reason shows the
 * file's address in place of its path. For an output, pass something like {.address = "The result", .path =
 * path}. */
bool gdal_fail(struct error *err, enum error_kind kind, const struct file *file, const char *what);

/* The same, with a reason that another library gave. */
bool library_fail(struct error *err, enum error_kind kind, const struct file *file, const char *what,
                  const char *reason);
