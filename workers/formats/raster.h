/* Reads a raster of any supported format, in strips, in the file's own sample type and interleave. */
#pragma once
#include "base/sample.h"
#include "base/scope.h"
#include "workers/formats/file.h"

struct georeference {
    bool has_transform;
    double transform[6]; /* as GDAL's */
    const char *crs;     /* WKT, or NULL */
};

struct band_info {
    const char *name;  /* or NULL */
    double wavelength; /* nanometres, or NaN */
    bool bad;          /* flagged in the file's bad-band list */
};

struct raster {
    struct file file;
    const char *format; /* "GeoTIFF", "ENVI", ... */
    int64_t width, height;
    int bands;
    enum sample_type type;
    enum interleave interleave;
    int64_t block_rows; /* strips that begin on a multiple of this decode nothing twice */
    const struct band_coding *coding; /* per band */
    const struct band_info *info;     /* per band */
    struct georeference georeference;
    const char *quantity;   /* such as "reflectance", or NULL */
    const char *reduced_by; /* the hash of the model that reduced it, or NULL */
    struct raster_reader *reader;
};

/* The raster stays open until the scope closes. */
struct raster *raster_open(struct scope *scope, const struct file *file, struct error *err);

/* The layout of `rows` rows at `data`. */
static inline struct strip raster_strip(const struct raster *raster, int64_t rows, void *data) {
    return (struct strip){data, raster->type, raster->interleave, raster->width, rows, raster->bands};
}

/* Fills raster_strip(raster, rows, data). Several threads may read at once; a call from outside a parallel
 * region shares a large strip among its OpenMP team. */
bool raster_read(struct raster *raster, int64_t first_row, int64_t rows, void *data, struct error *err);
