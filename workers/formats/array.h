/* Rasters that are stored as an array of three axes, in any order: NumPy's, MATLAB's, HDF5's and netCDF's. */
#pragma once
#include "workers/formats/raster.h"

enum axis { AXIS_ROW, AXIS_COLUMN, AXIS_BAND };

/* Where the bands are among an array's axes, as its user sees them. */
enum band_place { BANDS_FIRST, BANDS_MIDDLE, BANDS_LAST, BANDS_UNSTATED };

/* Here and below, axes are listed as they are stored: the slowest first. */
struct slab {
    int64_t start[3], count[3];
};

struct array_source {
    /* Bare samples in a file: */
    int descriptor;
    uint64_t offset;
    bool swapped;
    int64_t pitches[2]; /* bytes from one index of an axis to the next; 0 where nothing lies between */
    /* Or samples that a function decodes, densely, for one thread at a time: */
    bool (*read)(void *context, const struct slab *slab, void *to, struct error *err);
    void *context;
    /* What decodes together. Where that is single samples, the slabs of a column-major array are read in the
     * order of the file. */
    int64_t chunk[3];
};

struct array {
    enum axis axes[3];
    bool upside_down; /* the last row is stored first */
    bool flat;        /* the source's axes are 1 and two more, of which one runs through all the pixels */
    struct array_source source;
};

/* Sets `axes` for an array whose rows come before its columns as its user sees it. One that is column-major
 * stores its axes in reverse. */
void array_order(struct array *array, enum band_place place, bool column_major);

/* As raster_set_shape, from the lengths of the array's axes. */
struct band_tables;
bool array_set_shape(struct scope *scope, struct raster *raster, const struct array *array,
                     const int64_t lengths[3], enum sample_type type, struct band_tables *tables,
                     struct error *err);

/* Sets the raster's `interleave` and gives it its reader. */
bool array_attach(struct scope *scope, struct raster *raster, const struct array *array, struct error *err);

/* Reads a slab of a source whose axes have those lengths. */
bool array_read(const struct file *file, const struct array_source *source, const int64_t lengths[3],
                int size, const struct slab *slab, void *to, struct error *err);
