/* Between raster.c and the reader of each format. A reader finds `file` set in the raster, and fills the
 * rest. */
#pragma once
#include "workers/formats/array.h"
#include "workers/formats/blocks.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum format {
    FORMAT_TIFF,
    FORMAT_JPEG2000,
    FORMAT_JPEG,
    FORMAT_PNG,
    FORMAT_ERDAS,
    FORMAT_NPY,
    FORMAT_MAT,
    FORMAT_HDF5,
    FORMAT_NETCDF,
    FORMAT_ENVI,
    FORMAT_OTHER
};

bool envi_open(struct scope *scope, struct raster *raster, const struct file *header, bool named_by_header,
               struct error *err);
/* Leaves header->path NULL where the data file has no header. */
bool envi_find_header(struct scope *scope, const struct file *data, struct file *header, struct error *err);
bool npy_open(struct scope *scope, struct raster *raster, enum band_place place, struct error *err);
/* MATLAB, HDF5 or netCDF. `image` is as for raster_open_plane, or NULL. */
bool variables_open(struct scope *scope, struct raster *raster, enum format format, enum band_place place,
                    const struct raster *image, struct error *err);
bool stack_open(struct scope *scope, struct raster *raster, struct error *err);
/* Makes a raster of the bands of others, which are open. */
bool stack_join(struct scope *scope, struct raster *raster, struct raster *members, int count,
                struct error *err);
/* Picks the reader. */
bool raster_open_in_place(struct scope *scope, struct raster *raster, const struct raster *image,
                          struct error *err);
/* What GDAL describes: TIFF, JPEG 2000, JPEG, PNG or ERDAS. */
bool dataset_open(struct scope *scope, struct raster *raster, enum format format, struct error *err);
/* Of a GDALDatasetH. */
bool dataset_georeference(struct scope *scope, void *dataset, struct georeference *georeference,
                          struct error *err);
/* For a TIFF that is described already. Leaves `read` NULL where the samples need GDAL to interpret them.
 */
bool tiff_attach(struct scope *scope, struct raster *raster, struct error *err);

/* The per-band tables of a raster, while its reader may still write to them. */
struct band_tables {
    struct band_coding *coding;
    struct band_info *info;
};

/* Checks the size against the limits and sets it, with bands that have no name, scale or no-data. */
bool raster_set_shape(struct scope *scope, struct raster *raster, int64_t width, int64_t height,
                      int64_t bands, enum sample_type type, struct band_tables *tables, struct error *err);

/* Whether the raster is within `bytes`, or within its share of them in a stack. */
static inline bool raster_fits(const struct raster *raster, int64_t bytes) {
    return raster_bytes(raster) <= bytes / (raster->companions + 1);
}

/* A declared no-data value, as band_coding wants it for samples of that type. */
double raster_nodata(double declared, enum sample_type type);

/* Turns the wavelengths into nanometres, or into NaN where the unit is not understood. It may be NULL. */
void wavelengths_convert(struct band_info *info, int bands, const char *unit);

/* Whether the file lies inside an archive, where only GDAL can open it. */
bool file_is_virtual(const struct file *file);

/* Returns a descriptor that lasts until the scope closes, or -1. */
int file_open(struct scope *scope, const struct file *file, int64_t *size, struct error *err);

/* Refuses a file of `size` bytes that should hold `needed`. */
bool file_check_length(const struct file *file, int64_t size, int64_t needed, struct error *err);
