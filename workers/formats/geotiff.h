/* Writes a result raster in strips. Floats use NaN as no-data and integers 0. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/formats/raster.h"

struct geotiff_layout {
    int64_t width, height;
    int bands;
    enum sample_type type;
    const struct band_info *info; /* per band */
    struct georeference georeference;
    const char *quantity, *reduced_by; /* as raster_open reads them back */
    bool compress;
    const double *nodata; /* for integers, in place of 0; NaN declares none */
    /* For a class map, of SAMPLE_U8 or SAMPLE_U16 class numbers: gives the colour table and the names. */
    const struct legend *legend;
};

struct geotiff *geotiff_create(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                               struct error *err);

/* Writes a band-sequential strip. Bands count from 0. Several threads may write at once, in any order. */
bool geotiff_write(struct geotiff *geotiff, int first_band, int64_t first_row, const struct strip *planes,
                   struct error *err);

/* Call it once every row is written. */
bool geotiff_finish(struct geotiff *geotiff, struct error *err);

/* Other processes may write some of the rows, each as a numbered part. A part joins the file once it has been
 * created, given the creator's geotiff_pixels_offset, and leaves when its rows are written; one on another
 * host must sync them. The creator absorbs every part that has left, and then finishes. */
int64_t geotiff_pixels_offset(const struct geotiff *geotiff);
struct geotiff *geotiff_join(struct scope *scope, const char *path, const struct geotiff_layout *layout,
                             int64_t pixels_offset, int part, struct error *err);
bool geotiff_leave(struct geotiff *geotiff, bool sync, struct error *err);
bool geotiff_absorb(struct geotiff *geotiff, int part, struct error *err);
