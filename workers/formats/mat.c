/* MATLAB files: finds the raster among the variables, and holds it in memory. */
#include "workers/formats/mat.h"

#include "workers/formats/readers.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define VARIABLE_MAX_BYTES (INT64_C(8) << 30)
enum { VERSION_OFFSET = 124, DEFLATE_MAX_RATIO = 1032 };

/* Reads the vector of that length that has one of the names. Without one, the values stay as they are. */
static bool read_vector(const struct matfile *matfile, const char *const *names, int64_t length,
                        double *values, struct error *err) {
    SCOPED struct scope local = {0};
    for (; *names; names++)
        for (const struct variable *v = matfile->variables; v < matfile->variables + matfile->count; v++) {
            if (strcasecmp(v->name, *names) != 0 || v->shape[2] != 1 ||
                LESSER(v->shape[0], v->shape[1]) != 1 || GREATER(v->shape[0], v->shape[1]) != length)
                continue;
            const void *samples = matfile->load(&local, matfile, v, err);
            for (int64_t i = 0; samples && i < length; i++)
                values[i] = sample_at(samples, v->type, i);
            return samples != NULL;
        }
    return true;
}

static bool read_side(const struct matfile *matfile, const char *name, int64_t *side, struct error *err) {
    double value = 0;
    bool ok = read_vector(matfile, (const char *[]){name, NULL}, 1, &value, err);
    *side = value >= 1 && value <= RASTER_MAX_SIDE ? (int64_t)value : 0;
    return ok;
}

static bool list_variables(struct scope *scope, struct matfile *matfile, int64_t *size, struct error *err) {
    const struct file *file = matfile->file;
    char version[4];
    int descriptor = file_open(scope, file, size, err);
    if (descriptor < 0 ||
        !blocks_read_stored(file, descriptor, version, sizeof version, VERSION_OFFSET, 1, err))
        return false;
    bool hdf5 =
        memcmp(version, "\0\2IM", sizeof version) == 0 || memcmp(version, "\2\0MI", sizeof version) == 0;
    if (!(hdf5 ? mat73_open(scope, matfile, err) : mat5_open(scope, matfile, descriptor, *size, err)))
        return false;
    if (matfile->seen > MAT_MAX_VARIABLES)
        return FAIL(err, ERROR_TOO_LARGE, file->field,
                    "%s has more than %d variables. Save the raster in a file of its own.", file->address,
                    MAT_MAX_VARIABLES);
    return read_side(matfile, "nRow", &matfile->rows, err) &&
           read_side(matfile, "nCol", &matfile->columns, err);
}

/* For a matrix that lists the nRow x nCol pixels, the dimension that counts them; otherwise -1. */
static int pixel_dimension(const struct matfile *matfile, const struct variable *variable) {
    int64_t pixels = matfile->rows * matfile->columns;
    if (pixels == 0 || variable->shape[2] != 1)
        return -1;
    if (variable->shape[1] == pixels)
        return 1;
    return variable->shape[0] == pixels ? 0 : -1;
}

/* As rows, columns and bands. */
static void raster_shape(const struct matfile *matfile, const struct variable *variable, int64_t shape[3]) {
    int pixels = pixel_dimension(matfile, variable);
    shape[0] = pixels < 0 ? variable->shape[0] : matfile->rows;
    shape[1] = pixels < 0 ? variable->shape[1] : matfile->columns;
    shape[2] = variable->shape[pixels < 0 ? 2 : 1 - pixels];
}

/* How well a variable serves: 2 for what is sought, 1 for any other raster, 0 for a vector or a number. */
static int fitness(const struct matfile *matfile, const struct variable *variable,
                   const struct raster *image) {
    int64_t shape[3];
    raster_shape(matfile, variable, shape);
    if (matfile->file->variable)
        return strcmp(variable->name, matfile->file->variable) == 0 ? 2 : 0;
    if (image ? shape[0] == image->height && shape[1] == image->width && shape[2] == 1 : shape[2] > 1)
        return 2;
    return shape[0] > 1 && shape[1] > 1;
}

static const struct variable *choose(const struct matfile *matfile, const struct raster *image,
                                     struct error *err) {
    const struct file *file = matfile->file;
    int best = 0, ties = 0, used = 0;
    for (int i = 0; i < matfile->count; i++)
        best = GREATER(best, fitness(matfile, &matfile->variables[i], image));
    const struct variable *chosen = NULL;
    char list[400] = "none";
    for (const struct variable *v = matfile->variables; v < matfile->variables + matfile->count; v++) {
        if (fitness(matfile, v, image) != best)
            continue;
        chosen = ties++ ? chosen : v;
        if (used < (int)sizeof list)
            used += snprintf(list + used, sizeof list - (size_t)used, "%s%s (%lld x %lld x %lld)",
                             used ? ", " : "", v->name, (long long)v->shape[0], (long long)v->shape[1],
                             (long long)v->shape[2]);
    }
    if (best && ties == 1)
        return chosen;
    if (best)
        return FAIL_NULL(err, ERROR_INPUT, file->field,
                         "%s holds several rasters: %s. Pick one, as in %s#%s.", file->address, list,
                         file->address, chosen->name);
    return FAIL_NULL(
        err, ERROR_INPUT, file->field,
        "%s has no real array of rows x columns or rows x columns x bands%s%s. Its real arrays are: %s.",
        file->address, file->variable ? " named " : "", file->variable ? file->variable : "", list);
}

static bool read_band_vectors(const struct matfile *matfile, struct band_info *info, int bands,
                              struct error *err) {
    SCOPED struct scope local = {0};
    double *wavelengths = SCOPE_NEW(&local, double, 2 * (size_t)bands, err);
    if (!wavelengths)
        return false;
    double *good = wavelengths + bands;
    for (int band = 0; band < bands; band++)
        good[band] = 1;
    if (!read_vector(matfile, (const char *[]){"wavelength", "wavelengths", "wl", NULL}, bands, wavelengths,
                     err) ||
        !read_vector(matfile, (const char *[]){"bbl", NULL}, bands, good, err))
        return false;
    for (int band = 0; band < bands; band++)
        info[band] = (struct band_info){NULL, wavelengths[band], good[band] == 0};
    wavelengths_convert(info, bands, NULL);
    return true;
}

static bool open_locked(struct scope *scope, struct raster *raster, const struct raster *image,
                        struct error *err) {
    SCOPED struct scope local = {0};
    const struct file *file = &raster->file;
    int64_t size, shape[3];
    struct matfile *matfile = SCOPE_NEW(&local, struct matfile, 1, err);
    if (!matfile)
        return false;
    matfile->file = file;
    const struct variable *variable =
        list_variables(&local, matfile, &size, err) ? choose(matfile, image, err) : NULL;
    if (!variable)
        return false;
    struct band_tables tables;
    raster_shape(matfile, variable, shape);
    if (!raster_set_shape(scope, raster, shape[1], shape[0], shape[2], variable->type, &tables, err))
        return false;
    int64_t samples = shape[0] * shape[1] * shape[2];
    if (samples * sample_size(raster->type) > VARIABLE_MAX_BYTES)
        return FAIL(
            err, ERROR_TOO_LARGE, file->field,
            "%s in %s is over 8 GiB, the limit for a MATLAB variable. Save it as ENVI, GeoTIFF or .npy.",
            variable->name, file->address);
    if (samples / DEFLATE_MAX_RATIO > size)
        return FAIL(err, ERROR_FILE, file->field, "%s is too short to hold %s.", file->address,
                    variable->name);
    raster->format = "MATLAB";
    raster->interleave =
        pixel_dimension(matfile, variable) == 1 && shape[2] > 1 ? INTERLEAVE_BIP : INTERLEAVE_BSQ;
    if (!read_band_vectors(matfile, tables.info, raster->bands, err))
        return false;
    struct column_major array = {.memory = matfile->load(scope, matfile, variable, err)};
    return array.memory && array_attach(scope, raster, &array, err);
}

bool mat_open(struct scope *scope, struct raster *raster, const struct raster *image, struct error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    (void)pthread_mutex_lock(&lock);
    bool ok = open_locked(scope, raster, image, err);
    (void)pthread_mutex_unlock(&lock);
    return ok;
}
