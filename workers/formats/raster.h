/* Reads a raster of any supported format, in strips, in the file's own sample type and interleave. */
#pragma once
#include "base/affine.h"
#include "base/sample.h"
#include "base/scope.h"
#include "workers/formats/file.h"

/* A raster past any of these is refused. */
#define RASTER_MAX_SIDE 500000
#define RASTER_MAX_BANDS 8192
#define RASTER_MAX_BYTES (INT64_C(1) << 40)
#define RASTER_MAX_BLOCK_BYTES (INT64_C(1) << 30) /* one row of all bands, or one compressed block */
/* A raster may decode to this many bytes, or to so many times the size of its file if that is more. */
#define RASTER_FREE_BYTES (INT64_C(4) << 30)
#define RASTER_MAX_EXPANSION 10000

struct georeference {
    bool has_transform;
    double transform[6]; /* as GDAL's */
    const char *crs;     /* WKT, or NULL */
};

/* From pixels to map coordinates. */
struct affine georeference_affine(const struct georeference *georeference);

/* The CRS in brief, as "EPSG:32633", or else its name or its PROJ string; empty where there is none. */
void georeference_name(const struct georeference *georeference, char *name, size_t capacity);

/* An OGRSpatialReferenceH, x first, that lasts until the scope closes; or NULL. */
void *georeference_parse_crs(struct scope *scope, const char *wkt);

/* Longitude and latitude, as WKT. */
const char *georeference_wgs84(void);

/* Whether two rasters of that size cover the same ground, pixel for pixel. True unless both are placed. */
bool georeference_agrees(const struct georeference *a, const struct georeference *b, int64_t width,
                         int64_t height);

/* Turns positions in the pixels of one placed raster into those of another. One that has no place there
 * becomes NaN. Where either lacks a CRS, both are taken to have the same. */
void georeference_convert(const struct georeference *from, const struct georeference *to, int count,
                          double *x, double *y);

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
    enum sample_type stored_type; /* differs where integers with a mask are read as floats, to hold NaN */
    enum interleave interleave;
    int64_t block_rows;               /* strips that begin on a multiple of this decode nothing twice */
    bool is_encoded;                  /* so that reading rows again means decoding them again */
    bool is_plain;                    /* whole rows are read straight from the file, in any order */
    const struct band_coding *coding; /* per band */
    const struct band_info *info;     /* per band */
    struct georeference georeference;
    /* How it differs from the array that its maker saw, and may have made labels for: */
    bool turned_up;                 /* the southern row was first */
    bool transposed;                /* x came before y */
    const char *quantity;           /* such as "reflectance", or NULL */
    const char *reduced_by;         /* the hash of the model that reduced it, or NULL */
    const char *const *class_names; /* by class number, from 0; each may be NULL */
    int class_name_count;
    const char *warning; /* a sentence on what had to be assumed, for job_warn; or NULL */
    int companions; /* other members of its stack, with which it shares one raster's allowance of memory */
    /* May be set after opening, as in struct task, so that a read that takes long can be cancelled. */
    bool (*progress)(void *watcher, double fraction, const char *stage, struct error *err);
    void *watcher;
    /* What raster_read calls. */
    bool (*read)(void *context, int64_t first_row, int64_t rows, void *data, struct error *err);
    void *context;
};

static inline int64_t raster_bytes(const struct raster *raster) {
    return raster->width * raster->height * raster->bands * sample_size(raster->type);
}

/* The raster stays open until the scope closes. A folder or archive that holds one raster stands for it. */
struct raster *raster_open(struct scope *scope, const struct file *file, struct error *err);

/* The same, but among a file's several variables it prefers one band of the size of `image`. */
struct raster *raster_open_plane(struct scope *scope, const struct file *file, const struct raster *image,
                                 struct error *err);

/* For two rasters that are to match pixel for pixel: refuses if one was turned or transposed, and nothing
 * says whether the other needs the same. The error is in the field of `added`. */
bool raster_check_way_up(const struct raster *added, const struct raster *other, struct error *err);

/* The layout of `rows` rows at `data`. */
static inline struct strip raster_strip(const struct raster *raster, int64_t rows, void *data) {
    return (struct strip){data, raster->type, raster->interleave, raster->width, rows, raster->bands};
}

/* Fills raster_strip(raster, rows, data). Several threads may read at once; a call from outside a parallel
 * region shares a large strip among its OpenMP team. Strips that cut through compressed blocks are best read
 * from top to bottom: the blocks that they cut are kept for the next strip. */
bool raster_read(struct raster *raster, int64_t first_row, int64_t rows, void *data, struct error *err);
