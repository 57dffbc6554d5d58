/* MATLAB files of versions 5 to 7, through matio. */
#include "workers/formats/gdal_support.h"
#include "workers/formats/mat.h"
#include "workers/formats/readers.h"

#include <matio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_HEADER_BYTES = 128 };

/* matio reports some failures only to its log. */
static char matio_complaint[200];

static void note_complaint(int level,
                           char *message) { // NOLINT(readability-non-const-parameter): matio's type
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !*matio_complaint)
        (void)snprintf(matio_complaint, sizeof matio_complaint, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool damaged(const struct file *file, struct error *err) {
    return library_fail(err, ERROR_FILE, file, "is a damaged MATLAB file", matio_complaint);
}

/* A file is a chain of elements, each with its length; matio reads a missing end as zeros.
 */
static bool check_chain(const struct file *file, int descriptor, int64_t size, struct error *err) {
    uint16_t mark;
    if (!blocks_read_stored(file, descriptor, &mark, sizeof mark, FILE_HEADER_BYTES - sizeof mark, 1, err))
        return false;
    uint32_t tag[2];
    int64_t at = FILE_HEADER_BYTES;
    for (int i = 0; i <= MAT_MAX_VARIABLES && at + (int64_t)sizeof tag <= size;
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
    *matio_complaint = '\0';
    matvar_t *loaded = Mat_VarRead(matfile->handle, variable->name);
    int64_t bytes =
        variable->shape[0] * variable->shape[1] * variable->shape[2] * sample_size(variable->type);
    void *samples = loaded && loaded->nbytes == (size_t)bytes && !*matio_complaint ? loaded->data : NULL;
    if (samples)
        loaded->mem_conserve = true; /* the samples outlive the variable */
    Mat_VarFree(loaded);
    return (samples ? scope_defer(scope, free, samples, err) : damaged(matfile->file, err)) ? samples : NULL;
}

bool mat5_open(struct scope *scope, struct matfile *matfile, int descriptor, int64_t size,
               struct error *err) {
    const struct file *file = matfile->file;
    (void)Mat_LogInitFunc("swathd", note_complaint);
    *matio_complaint = '\0';
    if (!check_chain(file, descriptor, size, err))
        return false;
    if (!(matfile->handle = Mat_Open(file->path, MAT_ACC_RDONLY)))
        return damaged(file, err);
    if (!scope_defer(scope, close_file, matfile->handle, err))
        return false;
    for (matvar_t *found;
         matfile->seen <= MAT_MAX_VARIABLES && (found = Mat_VarReadNextInfo(matfile->handle));) {
        matfile->count +=
            ++matfile->seen <= MAT_MAX_VARIABLES && describe(found, &matfile->variables[matfile->count]);
        Mat_VarFree(found);
    }
    matfile->load = load;
    /* An object or table that matio cannot describe does the arrays no harm. */
    return matfile->count > 0 || !*matio_complaint || damaged(file, err);
}
