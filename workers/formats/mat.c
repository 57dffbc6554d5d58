/* MATLAB files, versions 5 to 7.3, through matio. The chosen variable is held in memory, column-major. */
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"
#include "workers/formats/readers.h"

#include <matio.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define VARIABLE_MAX_BYTES (INT64_C(8) << 30)
enum { MAX_VARIABLES = 1000, FILE_HEADER_BYTES = 128, DEFLATE_MAX_RATIO = 1032 };

/* A real numeric array of two or three dimensions. */
struct variable {
    char name[64];
    enum sample_type type;
    int64_t shape[3];
};

struct matfile {
    const struct file *file;
    mat_t *mat;
    struct variable variables[MAX_VARIABLES];
    int count;
    int64_t rows, columns; /* nRow and nCol, or 0 */
};

/* matio reports some failures only to its log, which is global, and HDF5 may not be built for threads. */
static pthread_mutex_t matio_lock = PTHREAD_MUTEX_INITIALIZER;
static char matio_complaint[200];

static void note_complaint(int level,
                           char *message) { // NOLINT(readability-non-const-parameter): matio's type
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !*matio_complaint)
        (void)snprintf(matio_complaint, sizeof matio_complaint, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool damaged(const struct file *file, struct error *err) {
    return library_fail(err, ERROR_FILE, file, "is a damaged MATLAB file", matio_complaint);
}

/* Before version 7.3 a file is a chain of elements, each with its length; matio reads a missing end as zeros.
 */
static bool check_chain(const struct file *file, int descriptor, int64_t size, struct error *err) {
    uint16_t mark;
    if (!blocks_read_stored(file, descriptor, &mark, sizeof mark, FILE_HEADER_BYTES - sizeof mark, 1, err))
        return false;
    uint32_t tag[2];
    int64_t at = FILE_HEADER_BYTES;
    for (int i = 0; i <= MAX_VARIABLES && at + (int64_t)sizeof tag <= size;
         i++, at += (int64_t)sizeof tag + tag[1])
        if (!blocks_read_stored(file, descriptor, tag, sizeof tag, (uint64_t)at,
                                mark == ('M' << 8 | 'I') ? 1 : 4, err))
            return false;
    return file_check_length(file, size, at, err);
}

static bool describe(const matvar_t *found, struct variable *variable) {
    static const enum sample_type types[] = {
        [MAT_C_DOUBLE] = SAMPLE_F64, [MAT_C_SINGLE] = SAMPLE_F32, [MAT_C_INT8] = SAMPLE_I8,
        [MAT_C_UINT8] = SAMPLE_U8,   [MAT_C_INT16] = SAMPLE_I16,  [MAT_C_UINT16] = SAMPLE_U16,
        [MAT_C_INT32] = SAMPLE_I32,  [MAT_C_UINT32] = SAMPLE_U32, [MAT_C_INT64] = SAMPLE_I64,
        [MAT_C_UINT64] = SAMPLE_U64};
    if (found->class_type < MAT_C_DOUBLE || found->class_type > MAT_C_UINT64 || found->isComplex ||
        !found->name || !found->dims || found->rank < 2 || found->rank > 3 ||
        strlen(found->name) >= sizeof variable->name)
        return false;
    *variable = (struct variable){.type = types[found->class_type], .shape = {1, 1, 1}};
    memcpy(variable->name, found->name, strlen(found->name));
    for (int i = 0; i < found->rank; i++)
        variable->shape[i] = (int64_t)LESSER(found->dims[i], (size_t)INT64_MAX);
    return true;
}

static void close_file(void *mat) {
    (void)Mat_Close(mat);
}

/* Returns the samples, which matio has widened from their stored type to their class. */
static const void *load(struct scope *scope, const struct matfile *matfile, const struct variable *variable,
                        struct error *err) {
    matvar_t *loaded = Mat_VarRead(matfile->mat, variable->name);
    int64_t bytes =
        variable->shape[0] * variable->shape[1] * variable->shape[2] * sample_size(variable->type);
    void *samples = loaded && loaded->nbytes == (size_t)bytes && !*matio_complaint ? loaded->data : NULL;
    /* The rest goes now, while the lock is held: it may refer to HDF5. */
    if (samples)
        loaded->mem_conserve = true;
    Mat_VarFree(loaded);
    return (samples ? scope_defer(scope, free, samples, err) : damaged(matfile->file, err)) ? samples : NULL;
}

/* Reads the vector of that length that has one of the names. Returns whether there is one. */
static bool read_vector(const struct matfile *matfile, const char *const *names, int64_t length,
                        double *values) {
    SCOPED struct scope local = {0};
    struct error ignored; /* damage stays in matio_complaint, and fails the next load */
    for (; *names; names++)
        for (const struct variable *v = matfile->variables; v < matfile->variables + matfile->count; v++) {
            if (strcasecmp(v->name, *names) != 0 || v->shape[2] != 1 ||
                LESSER(v->shape[0], v->shape[1]) != 1 || GREATER(v->shape[0], v->shape[1]) != length)
                continue;
            const void *samples = load(&local, matfile, v, &ignored);
            for (int64_t i = 0; samples && i < length; i++)
                values[i] = sample_at(samples, v->type, i);
            return samples != NULL;
        }
    return false;
}

static int64_t read_side(const struct matfile *matfile, const char *name) {
    double side = 0;
    bool found = read_vector(matfile, (const char *[]){name, NULL}, 1, &side);
    return found && side >= 1 && side <= RASTER_MAX_SIDE ? (int64_t)side : 0;
}

static bool list_variables(struct matfile *matfile, struct error *err) {
    int seen = 0;
    for (matvar_t *found; (found = Mat_VarReadNextInfo(matfile->mat));) {
        matfile->count += seen < MAX_VARIABLES && describe(found, &matfile->variables[matfile->count]);
        Mat_VarFree(found);
        if (++seen > MAX_VARIABLES)
            return FAIL(err, ERROR_TOO_LARGE, matfile->file->field,
                        "%s has more than %d variables. Save the raster in a file of its own.",
                        matfile->file->address, MAX_VARIABLES);
    }
    if (*matio_complaint && matfile->count == 0)
        return damaged(matfile->file, err);
    *matio_complaint = '\0'; /* an object or table that matio cannot describe does the arrays no harm */
    matfile->rows = read_side(matfile, "nRow");
    matfile->columns = read_side(matfile, "nCol");
    return true;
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
    double *values = SCOPE_NEW(&local, double, (size_t)bands, err);
    if (!values)
        return false;
    if (read_vector(matfile, (const char *[]){"wavelength", "wavelengths", "wl", NULL}, bands, values))
        for (int band = 0; band < bands; band++)
            info[band].wavelength = values[band];
    if (read_vector(matfile, (const char *[]){"bbl", NULL}, bands, values))
        for (int band = 0; band < bands; band++)
            info[band].bad = values[band] == 0;
    wavelengths_convert(info, bands, NULL);
    return true;
}

static bool open_locked(struct scope *scope, struct raster *raster, const struct raster *image,
                        struct error *err) {
    SCOPED struct scope local = {0};
    const struct file *file = &raster->file;
    int64_t size, shape[3];
    int descriptor = file_open(&local, file, &size, err);
    struct matfile *matfile = descriptor < 0 ? NULL : SCOPE_NEW(&local, struct matfile, 1, err);
    if (!matfile)
        return false;
    matfile->file = file;
    if (!(matfile->mat = Mat_Open(file->path, MAT_ACC_RDONLY)))
        return damaged(file, err);
    if (!scope_defer(&local, close_file, matfile->mat, err) ||
        (Mat_GetVersion(matfile->mat) != MAT_FT_MAT73 && !check_chain(file, descriptor, size, err)))
        return false;
    const struct variable *variable = list_variables(matfile, err) ? choose(matfile, image, err) : NULL;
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
    struct column_major array = {.memory = load(scope, matfile, variable, err)};
    return array.memory && array_attach(scope, raster, &array, err);
}

bool mat_open(struct scope *scope, struct raster *raster, const struct raster *image, struct error *err) {
    (void)pthread_mutex_lock(&matio_lock);
    (void)Mat_LogInitFunc("swathd", note_complaint);
    *matio_complaint = '\0';
    bool ok = open_locked(scope, raster, image, err);
    (void)pthread_mutex_unlock(&matio_lock);
    return ok;
}
