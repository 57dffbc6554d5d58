/* HDF5, and with it netCDF-4 and MATLAB 7.3. Only hard links are followed, and a data set that keeps its
 * samples in other files is passed over, so no file but this one is ever opened. */
#include "workers/formats/container.h"
#include "workers/formats/gdal_support.h"
#include "workers/formats/readers.h"

#include <hdf5.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

enum { MOST_GROUP_DEPTH = 32 };

#define HDF5_SCOPED __attribute__((cleanup(release)))

/* Not every build of HDF5 is safe for threads. This holds the library until the end of the block. */
#define HOLD_LIBRARY __attribute__((cleanup(leave), unused)) pthread_mutex_t *held = enter()

static pthread_mutex_t *enter(void) {
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    (void)pthread_mutex_lock(&lock);
    (void)H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return &lock;
}

static void leave(pthread_mutex_t **lock) {
    (void)H5Eclear2(H5E_DEFAULT);
    (void)pthread_mutex_unlock(*lock);
}

static void release(void *identifier) {
    HOLD_LIBRARY;
    if (*(hid_t *)identifier >= 0)
        (void)H5Idec_ref(*(hid_t *)identifier);
}

static bool damaged(const struct file *file, struct error *err) {
    return library_fail(err, ERROR_FILE, file, "is damaged or cut short", "");
}

static hid_t native_type(enum sample_type type) {
    const hid_t types[] = {
        [SAMPLE_U8] = H5T_NATIVE_UINT8,   [SAMPLE_I8] = H5T_NATIVE_INT8,    [SAMPLE_U16] = H5T_NATIVE_UINT16,
        [SAMPLE_I16] = H5T_NATIVE_INT16,  [SAMPLE_U32] = H5T_NATIVE_UINT32, [SAMPLE_I32] = H5T_NATIVE_INT32,
        [SAMPLE_U64] = H5T_NATIVE_UINT64, [SAMPLE_I64] = H5T_NATIVE_INT64,  [SAMPLE_F32] = H5T_NATIVE_FLOAT,
        [SAMPLE_F64] = H5T_NATIVE_DOUBLE};
    return types[type];
}

/* h5py stores booleans as an enumeration, and half precision is widened. */
static bool find_type(hid_t dataset, enum sample_type *type) {
    HDF5_SCOPED hid_t stored = H5Dget_type(dataset);
    HDF5_SCOPED hid_t plain = H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    H5T_class_t class = H5Tget_class(plain);
    size_t size = class == H5T_FLOAT ? GREATER(H5Tget_size(plain), sizeof(float)) : H5Tget_size(plain);
    for (*type = SAMPLE_U8; *type <= SAMPLE_F64; ++*type)
        if (H5Tget_class(native_type(*type)) == class && (size_t)sample_size(*type) == size &&
            (class == H5T_FLOAT || H5Tget_sign(native_type(*type)) == H5Tget_sign(plain)))
            return true;
    return false;
}

/* Item `index` of an attribute of `count` strings, or NULL. */
static const char *read_text(struct scope *scope, hid_t attribute, size_t count, size_t index) {
    SCOPED struct scope local = {0};
    struct error ignored;
    HDF5_SCOPED hid_t type = H5Aget_type(attribute);
    size_t size = H5Tget_size(type);
    bool fits = H5Tget_class(type) == H5T_STRING && index < count && size <= ATTRIBUTE_MAX_BYTES / count;
    void *items = fits ? scope_alloc(&local, count, GREATER(size, sizeof(char *)), &ignored) : NULL;
    if (!items || H5Aread(attribute, type, items) < 0)
        return NULL;
    if (H5Tis_variable_str(type) <= 0)
        return scope_printf(scope, &ignored, "%.*s", (int)size, (char *)items + index * size);
    char **strings = items;
    const char *text = strings[index] ? scope_printf(scope, &ignored, "%s", strings[index]) : NULL;
    for (size_t i = 0; i < count; i++)
        (void)H5free_memory(strings[i]);
    return text;
}

/* Sets *count to 0 where the object has no such attribute, or one too long. */
static hid_t open_attribute(hid_t object, const char *name, size_t *count) {
    hid_t attribute = H5Aexists(object, name) > 0 ? H5Aopen(object, name, H5P_DEFAULT) : H5I_INVALID_HID;
    HDF5_SCOPED hid_t space = attribute >= 0 ? H5Aget_space(attribute) : H5I_INVALID_HID;
    hssize_t points = space >= 0 ? H5Sget_simple_extent_npoints(space) : 0;
    *count = points > 0 && points <= ATTRIBUTE_MAX_BYTES / 8 ? (size_t)points : 0;
    return attribute;
}

static struct attribute attribute_of(struct scope *scope, hid_t object, const char *name) {
    struct error ignored;
    size_t count;
    HDF5_SCOPED hid_t attribute = open_attribute(object, name, &count);
    if (!count)
        return (struct attribute){0};
    const char *text = read_text(scope, attribute, count, 0);
    double *numbers = text ? NULL : SCOPE_NEW(scope, double, count, &ignored);
    if (numbers && H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers) >= 0)
        return (struct attribute){NULL, numbers, (int64_t)count};
    return (struct attribute){.text = text};
}

static hid_t open_object(const struct container *container, const struct variable *variable) {
    return H5Oopen(*(const hid_t *)container->own, variable ? variable->name : "/", H5P_DEFAULT);
}

static struct attribute read_attribute(struct scope *scope, const struct container *container,
                                       const struct variable *variable, const char *name) {
    HOLD_LIBRARY;
    HDF5_SCOPED hid_t object = open_object(container, variable);
    return attribute_of(scope, object, name);
}

/* The short name of the first data set that is attached as the scale of an axis, or NULL. */
static const char *scale_name(struct scope *scope, hid_t dataset, int rank, int index) {
    size_t count;
    hvl_t lists[H5S_MAX_RANK];
    char path[512] = "";
    struct error ignored;
    HDF5_SCOPED hid_t attribute = open_attribute(dataset, "DIMENSION_LIST", &count);
    HDF5_SCOPED hid_t type = H5Tvlen_create(H5T_STD_REF_OBJ);
    if (count != (size_t)rank || H5Aread(attribute, type, lists) < 0)
        return NULL;
    if (lists[index].len > 0)
        (void)H5Rget_name(dataset, H5R_OBJECT, lists[index].p, path, sizeof path);
    for (size_t i = 0; i < count; i++)
        (void)H5free_memory(lists[i].p);
    const char *slash = strrchr(path, '/');
    return slash ? scope_printf(scope, &ignored, "%s", slash + 1) : NULL;
}

static const char *axis_name(struct scope *scope, const struct container *container,
                             const struct variable *variable, int axis) {
    HOLD_LIBRARY;
    HDF5_SCOPED hid_t dataset = open_object(container, variable);
    HDF5_SCOPED hid_t space = H5Dget_space(dataset);
    int rank = H5Sget_simple_extent_ndims(space), index = rank - 3 + axis;
    if (index < 0)
        return NULL;
    size_t count;
    HDF5_SCOPED hid_t labels = open_attribute(dataset, "DIMENSION_LABELS", &count);
    const char *name = scale_name(scope, dataset, rank, index);
    return name || !count ? name : read_text(scope, labels, count, (size_t)index);
}

struct dataset {
    hid_t handle; /* first, for release() */
    const struct file *file;
    enum sample_type type;
    int rank;
};

static bool read_slab(void *context, const struct slab *slab, void *to, struct error *err) {
    HOLD_LIBRARY;
    const struct dataset *dataset = context;
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
    for (int i = 0, axis = 3 - dataset->rank; i < dataset->rank; i++, axis++) {
        start[i] = axis < 0 ? 0 : (hsize_t)slab->start[axis];
        count[i] = axis < 0 ? 1 : (hsize_t)slab->count[axis];
    }
    HDF5_SCOPED hid_t stored = H5Dget_space(dataset->handle);
    HDF5_SCOPED hid_t memory = H5Screate_simple(dataset->rank, count, NULL);
    return ((!dataset->rank || H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
            H5Dread(dataset->handle, native_type(dataset->type), memory, stored, H5P_DEFAULT, to) >= 0) ||
           damaged(dataset->file, err);
}

/* Finds a data set that is one run of bare samples, which threads can read without the library. */
static bool find_run(hid_t dataset, enum sample_type type, struct array_source *source) {
    HDF5_SCOPED hid_t stored = H5Dget_type(dataset);
    HDF5_SCOPED hid_t ordered = H5Tcopy(native_type(type));
    H5T_order_t order = H5Tget_order(stored);
    source->offset = H5Dget_offset(dataset);
    source->swapped = (order == H5T_ORDER_BE) != HOST_IS_BIG_ENDIAN;
    return source->offset <= (uint64_t)INT64_MAX / 2 && H5Dget_storage_size(dataset) > 0 &&
           H5Tset_order(ordered, order) >= 0 && H5Tequal(stored, ordered) > 0;
}

static bool open_variable(struct scope *scope, const struct container *container,
                          const struct variable *variable, struct array_source *source,
                          enum sample_type *type, struct error *err) {
    HOLD_LIBRARY;
    const struct file *file = container->file;
    struct dataset *dataset = SCOPE_NEW(scope, struct dataset, 1, err);
    if (!dataset)
        return false;
    *dataset = (struct dataset){open_object(container, variable), file, .type = *type = variable->type};
    if (!scope_defer(scope, release, dataset, err))
        return false;
    HDF5_SCOPED hid_t space = H5Dget_space(dataset->handle);
    HDF5_SCOPED hid_t properties = H5Dget_create_plist(dataset->handle);
    if ((dataset->rank = H5Sget_simple_extent_ndims(space)) < 0)
        return damaged(file, err);
    int64_t size;
    if (find_run(dataset->handle, *type, source))
        return (source->descriptor = file_open(scope, file, &size, err)) >= 0;
    if (H5Pall_filters_avail(properties) == 0)
        return FAIL(
            err, ERROR_FILE, file->field,
            "In %s, %s is compressed by a plug-in, such as LZF or Blosc. Save it with gzip, or plain.",
            file->address, variable->name);
    *source = (struct array_source){.read = read_slab, dataset, {1, 1, 1}};
    hsize_t chunk[H5S_MAX_RANK];
    int rank = H5Pget_layout(properties) == H5D_CHUNKED ? H5Pget_chunk(properties, H5S_MAX_RANK, chunk) : 0;
    double bytes = sample_size(*type);
    for (int i = 0; i < rank; i++) {
        bytes *= (double)chunk[i];
        source->chunk[GREATER(3 - rank + i, 0)] = (int64_t)chunk[i];
    }
    return bytes <= (double)RASTER_MAX_BLOCK_BYTES ||
           FAIL(err, ERROR_TOO_LARGE, file->field,
                "In %s, %s has chunks past the limit of 1 GiB. Save it with smaller ones.", file->address,
                variable->name);
}

/* MATLAB stores text, objects and empty arrays as integers too; MATLAB_int_decode is 1 for a logical array.
 * netCDF stores a dimension that has no coordinates as a data set that was never written. */
static bool holds_numbers(hid_t dataset) {
    SCOPED struct scope local = {0};
    struct attribute decoding = attribute_of(&local, dataset, "MATLAB_int_decode");
    const char *name = attribute_of(&local, dataset, "NAME").text;
    return (!decoding.count || decoding.numbers[0] == 1) && H5Aexists(dataset, "MATLAB_empty") == 0 &&
           H5Aexists(dataset, "MATLAB_object_decode") == 0 &&
           !(name && strstr(name, "not a netCDF variable"));
}

static void describe(hid_t dataset, bool in_struct, struct variable *variable) {
    HDF5_SCOPED hid_t properties = H5Dget_create_plist(dataset);
    if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) != 0) {
        /* Even asking for its size could open them. */
        variable->obstacle = "keeps its samples in other files";
        variable->unread_samples = INFINITY;
        return;
    }
    HDF5_SCOPED hid_t stored_type = H5Dget_type(dataset);
    HDF5_SCOPED hid_t space = H5Dget_space(dataset);
    hsize_t stored[H5S_MAX_RANK];
    int64_t lengths[H5S_MAX_RANK];
    enum sample_type type;
    int rank = H5Sget_simple_extent_dims(space, stored, NULL);
    for (int i = 0; i < rank; i++)
        lengths[i] = (int64_t)LESSER(stored[i], (hsize_t)INT64_MAX);
    if (rank < 0 || !holds_numbers(dataset))
        return;
    if (H5Tget_class(stored_type) == H5T_COMPOUND)
        variable_set_obstacle(variable, "is complex or compound", rank, lengths);
    else if (in_struct)
        variable_set_obstacle(variable, "is inside a struct or cell array", rank, lengths);
    else if (find_type(dataset, &type))
        variable_set_shape(variable, type, rank, lengths);
}

struct walk {
    struct scope *scope;
    struct container *container;
    const char *prefix;
    int depth;
    struct error *err;
};

/* Returns 1 once it has set the error. Groups count as variables, which bounds a file whose groups loop. */
static herr_t visit(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    struct walk walk = *(const struct walk *)context;
    /* MATLAB keeps all cells in #refs#. Some are enough to notice cubes, and a long list passes no limit. */
    enum { CELLS_SEEN = 1000 };
    if (walk.container->matlab && *walk.prefix == '#' && walk.container->count > CELLS_SEEN)
        return 0;
    const char *path = scope_printf(walk.scope, walk.err, "%s%s", walk.prefix, name);
    bool followed = link->type == H5L_TYPE_HARD &&
                    !(walk.container->matlab && *name == '#' && strcmp(name, "#refs#") != 0);
    struct variable *variable =
        path ? container_add(walk.scope, walk.container, path, followed ? strlen(path) : 0, walk.err) : NULL;
    if (!variable)
        return 1;
    HDF5_SCOPED hid_t object = followed ? H5Oopen(group, name, H5P_DEFAULT) : H5I_INVALID_HID;
    if (followed && object < 0)
        return -1;
    /* A name that was too long to keep would open something else. */
    if (strcmp(variable->name, path) != 0) {
        variable->name = "";
        return 0;
    }
    if (H5Iget_type(object) == H5I_DATASET)
        describe(object, walk.container->matlab && walk.depth > 0,
                 variable); /* MATLAB's groups are structs */
    if (H5Iget_type(object) != H5I_GROUP || ++walk.depth > MOST_GROUP_DEPTH)
        return 0;
    walk.prefix = scope_printf(walk.scope, walk.err, "%s/", path);
    return walk.prefix ? H5Literate(object, H5_INDEX_NAME, H5_ITER_INC, NULL, visit, &walk) : 1;
}

bool hdf5_open(struct scope *scope, struct container *container, struct error *err) {
    HOLD_LIBRARY;
    hid_t *handle = container->own = SCOPE_NEW(scope, hid_t, 1, err);
    if (!handle)
        return false;
    (void)H5PLset_loading_state(0);
    HDF5_SCOPED hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    (void)H5Pset_file_locking(access, false, true); /* network file systems often refuse locks */
    *handle = H5Fopen(container->file->path, H5F_ACC_RDONLY, access);
    if (!scope_defer(scope, release, handle, err))
        return false;
    container->format = container->matlab                         ? "MATLAB"
                        : H5Aexists(*handle, "_NCProperties") > 0 ? "netCDF"
                                                                  : "HDF5";
    container->open = open_variable;
    container->attribute = container->matlab ? NULL : read_attribute;
    container->axis_name = axis_name;
    struct walk walk = {scope, container, "", 0, err};
    herr_t outcome = H5Literate(*handle, H5_INDEX_NAME, H5_ITER_INC, NULL, visit, &walk);
    return outcome == 0 || (outcome < 0 && damaged(container->file, err));
}
