/* MATLAB 7.3 files, which are HDF5 with each array's axes reversed. matio would miss the arrays that h5py
 * writes, because it drops the last letter of a class name that has no room for a NUL. */
#include "workers/formats/gdal_support.h"
#include "workers/formats/mat.h"

#include <hdf5.h>
#include <string.h>

#define HDF5_SCOPED __attribute__((cleanup(release)))

static void release(void *identifier) {
    if (*(hid_t *)identifier >= 0)
        (void)H5Idec_ref(*(hid_t *)identifier);
}

static hid_t native_type(enum sample_type type) {
    const hid_t types[] = {
        [SAMPLE_U8] = H5T_NATIVE_UINT8,   [SAMPLE_I8] = H5T_NATIVE_INT8,    [SAMPLE_U16] = H5T_NATIVE_UINT16,
        [SAMPLE_I16] = H5T_NATIVE_INT16,  [SAMPLE_U32] = H5T_NATIVE_UINT32, [SAMPLE_I32] = H5T_NATIVE_INT32,
        [SAMPLE_U64] = H5T_NATIVE_UINT64, [SAMPLE_I64] = H5T_NATIVE_INT64,  [SAMPLE_F32] = H5T_NATIVE_FLOAT,
        [SAMPLE_F64] = H5T_NATIVE_DOUBLE};
    return types[type];
}

static bool find_type(hid_t dataset, enum sample_type *type) {
    HDF5_SCOPED hid_t stored = H5Dget_type(dataset);
    HDF5_SCOPED hid_t native = H5Tget_native_type(stored, H5T_DIR_DEFAULT);
    for (*type = SAMPLE_U8; *type <= SAMPLE_F64; ++*type)
        if (H5Tequal(native, native_type(*type)) > 0)
            return true;
    return false;
}

/* Text, objects and empty arrays are stored as integers too. MATLAB_int_decode is 1 for a logical array. */
static bool holds_numbers(hid_t dataset) {
    HDF5_SCOPED hid_t attribute = H5Aopen(dataset, "MATLAB_int_decode", H5P_DEFAULT);
    HDF5_SCOPED hid_t space = H5Aget_space(attribute);
    int decoding = 1;
    if (H5Sget_simple_extent_npoints(space) == 1)
        (void)H5Aread(attribute, H5T_NATIVE_INT, &decoding);
    return decoding == 1 && H5Aexists(dataset, "MATLAB_empty") == 0 &&
           H5Aexists(dataset, "MATLAB_object_decode") == 0;
}

/* HDF5 lets a data set keep its samples in other files. */
static bool is_self_contained(hid_t dataset) {
    HDF5_SCOPED hid_t properties = H5Dget_create_plist(dataset);
    return H5Pget_layout(properties) != H5D_VIRTUAL && H5Pget_external_count(properties) == 0;
}

static bool describe(hid_t group, const char *name, struct variable *variable) {
    HDF5_SCOPED hid_t dataset = H5Dopen2(group, name, H5P_DEFAULT);
    if (dataset < 0 || strlen(name) >= sizeof variable->name || !is_self_contained(dataset))
        return false;
    HDF5_SCOPED hid_t space = H5Dget_space(dataset);
    int rank = H5Sget_simple_extent_ndims(space);
    hsize_t lengths[3];
    if (rank < 2 || rank > 3 || H5Sget_simple_extent_dims(space, lengths, NULL) != rank)
        return false;
    *variable = (struct variable){.shape = {1, 1, 1}};
    memcpy(variable->name, name, strlen(name) + 1);
    for (int i = 0; i < rank; i++)
        variable->shape[i] = (int64_t)LESSER(lengths[rank - 1 - i], (hsize_t)INT64_MAX);
    return find_type(dataset, &variable->type) && holds_numbers(dataset);
}

static herr_t visit(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    struct matfile *matfile = context;
    if (++matfile->seen > MAT_MAX_VARIABLES)
        return 1;
    matfile->count +=
        link->type == H5L_TYPE_HARD && describe(group, name, &matfile->variables[matfile->count]);
    return 0;
}

static bool damaged(const struct file *file, struct error *err) {
    return library_fail(err, ERROR_FILE, file, "is damaged or cut short", "");
}

static const void *load(struct scope *scope, const struct matfile *matfile, const struct variable *variable,
                        struct error *err) {
    HDF5_SCOPED hid_t dataset = H5Dopen2(*(hid_t *)matfile->handle, variable->name, H5P_DEFAULT);
    void *samples = scope_alloc(scope, (size_t)(variable->shape[0] * variable->shape[1] * variable->shape[2]),
                                (size_t)sample_size(variable->type), err);
    if (!samples ||
        H5Dread(dataset, native_type(variable->type), H5S_ALL, H5S_ALL, H5P_DEFAULT, samples) >= 0)
        return samples;
    (void)damaged(matfile->file, err);
    return NULL;
}

bool mat73_open(struct scope *scope, struct matfile *matfile, struct error *err) {
    hid_t *handle = matfile->handle = SCOPE_NEW(scope, hid_t, 1, err);
    if (!handle)
        return false;
    (void)H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    (void)H5PLset_loading_state(0);
    HDF5_SCOPED hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    (void)H5Pset_file_locking(access, false, true); /* network file systems often refuse locks */
    *handle = H5Fopen(matfile->file->path, H5F_ACC_RDONLY, access);
    matfile->load = load;
    return scope_defer(scope, release, handle, err) &&
           (H5Literate(*handle, H5_INDEX_NAME, H5_ITER_INC, NULL, visit, matfile) >= 0 ||
            damaged(matfile->file, err));
}
