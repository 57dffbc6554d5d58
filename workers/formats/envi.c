/* ENVI: a text header beside a file of bare samples. */
#include "workers/formats/envi_header.h"
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"
#include "workers/formats/readers.h"

#include <cpl_vsi.h>
#include <gdal.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const data_extensions[] = {"",     ".img", ".IMG", ".dat", ".DAT", ".raw", ".RAW", ".bsq",
                                              ".BSQ", ".bil", ".BIL", ".bip", ".BIP", ".bin", ".BIN", NULL};
static const char *const other_extensions[] = {
    ".hdr", ".tif", ".tiff", ".jp2", ".j2k", ".npy", ".mat", ".png", ".jpg", ".jpeg", ".xml",     ".aux",
    ".ovr", ".msk", ".sta",  ".enp", ".prj", ".txt", ".csv", ".log", ".md",  ".pdf",  ".zip",     ".tar",
    ".tgz", ".gz",  ".json", ".nc",  ".h5",  ".shp", ".shx", ".dbf", ".cpg", ".gpkg", ".geojson", NULL};

/* Looks for the first `length` characters of the file's name, followed by `ending`. */
static bool find_beside(struct scope *scope, const struct file *file, size_t length, const char *ending,
                        struct file *found) {
    char name[512];
    (void)snprintf(name, sizeof name, "%.*s%s", (int)length, file_name(file), ending);
    return file_beside(scope, file, name, found);
}

static size_t stem_length(const struct file *file) {
    return (size_t)(name_extension(file_name(file)) - file_name(file));
}

static bool find_header(struct scope *scope, const struct file *data, size_t length, struct file *header) {
    return find_beside(scope, data, length, ".hdr", header) ||
           find_beside(scope, data, length, ".HDR", header) ||
           find_beside(scope, data, length, ".Hdr", header);
}

struct candidates {
    struct file files[2];
    int count;
};

/* A file with a header of its own, as scene.img has in scene.img.hdr, goes with that one. */
static void consider(struct scope *scope, const struct file *header, const struct file *data,
                     struct candidates *found) {
    struct file own;
    size_t length = strlen(file_name(data));
    if (found->count < 2 && (length == stem_length(header) || !find_header(scope, data, length, &own)))
        found->files[found->count++] = *data;
}

/* Tries the usual names first, since listing a folder of tiles for each of them would take quadratic time. */
static bool list_data(struct scope *scope, const struct file *header, struct candidates *found,
                      struct error *err) {
    size_t stem = stem_length(header);
    struct file data;
    for (const char *const *extension = data_extensions; *extension; extension++)
        if (find_beside(scope, header, stem, *extension, &data))
            consider(scope, header, &data, found);
    struct folder folder = {0};
    if (found->count == 0 && !folder_list_beside(scope, header, &folder, err))
        return false;
    for (int i = 0; i < folder.count; i++) {
        const char *name = folder.names[i];
        if (strncasecmp(name, file_name(header), stem) == 0 &&
            (!name[stem] || name_extension(name) == name + stem) &&
            !name_has_extension(name, other_extensions))
            consider(scope, header, &folder.files[i], found);
    }
    return true;
}

static bool find_data(struct scope *scope, const struct file *header, struct file *data, struct error *err) {
    struct candidates found = {0};
    if (!list_data(scope, header, &found, err))
        return false;
    if (found.count == 0)
        return FAIL(
            err, ERROR_FILE, header->field,
            "%s is an ENVI header, but its data file, such as %.*s.img, is not beside it. Upload both.",
            header->address, (int)stem_length(header), file_name(header));
    *data = found.files[0];
    return found.count == 1 ||
           FAIL(err, ERROR_INPUT, header->field, "%s could describe %s or %s. Name the data file.",
                header->address, file_name(&found.files[0]), file_name(&found.files[1]));
}

bool envi_find_header(struct scope *scope, const struct file *data, struct file *header, struct error *err) {
    struct file own, shared, itself;
    *header = (struct file){0};
    if (name_has_extension(file_name(data), other_extensions) ||
        !file_beside(scope, data, file_name(data), &itself))
        return true;
    size_t length = strlen(file_name(data));
    bool has_own = find_header(scope, data, length, &own);
    bool has_shared = stem_length(data) < length && find_header(scope, data, stem_length(data), &shared);
    if (has_own || has_shared)
        *header = has_own ? own : shared;
    if (!has_own || !has_shared)
        return true;
    struct candidates others = {0};
    return list_data(scope, &shared, &others, err) &&
           (others.count > 0 ||
            FAIL(err, ERROR_INPUT, data->field, "%s has two headers, %s and %s. Name the right one.",
                 data->address, file_name(&own), file_name(&shared)));
}

static bool refuse_value(const struct envi_header *header, const char *key, const char *advice,
                         struct error *err) {
    const char *value = envi_text(header, key);
    return FAIL(err, ERROR_FILE, header->file.field, "In %s, \"%s\" is %.60s. %s", header->file.address, key,
                value ? value : "missing", advice);
}

/* Refuses what ENVI can describe that is not bare samples. */
static bool check_plain(const struct envi_header *header, struct error *err) {
    static const char *const kinds[] = {"tiff", "hdf", "jpeg", "nitf", "meta", "library", "erdas", "pci"};
    static const char *const framings[] = {"file compression", "major frame offsets", "minor frame offsets"};
    const char *kind = envi_text(header, "file type");
    for (int i = 0; kind && i < COUNT_OF(kinds); i++)
        if (strcasestr(kind, kinds[i]))
            return refuse_value(header, "file type",
                                "Name the image file itself, or save it as ENVI Standard.", err);
    for (int i = 0; i < COUNT_OF(framings); i++) {
        const char *value = envi_text(header, framings[i]);
        if (value && strpbrk(value, "123456789"))
            return refuse_value(header, framings[i], "Save the cube again without it.", err);
    }
    return true;
}

static bool read_shape(struct scope *scope, const struct envi_header *header, struct raster *raster,
                       struct band_tables *tables, struct error *err) {
    static const struct {
        int code;
        enum sample_type type;
    } types[] = {{1, SAMPLE_U8},   {2, SAMPLE_I16},  {3, SAMPLE_I32},  {4, SAMPLE_F32}, {5, SAMPLE_F64},
                 {12, SAMPLE_U16}, {13, SAMPLE_U32}, {14, SAMPLE_I64}, {15, SAMPLE_U64}};
    static const char *const keys[] = {"samples", "lines", "bands", "data type"};
    int64_t values[COUNT_OF(keys)] = {0};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        if (!envi_integer(header, keys[i], &values[i], err))
            return false;
        if (values[i] == 0)
            return refuse_value(header, keys[i], "It must be a positive number.", err);
    }
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == values[3])
            return raster_set_shape(scope, raster, values[0], values[1], values[2], types[i].type, tables,
                                    err);
    return refuse_value(header, "data type", "The real types, 1 to 5 and 12 to 15, are read.", err);
}

static bool read_interleave(struct scope *scope, const struct envi_header *header, struct raster *raster,
                            struct error *err) {
    static const char *const names[] = {
        [INTERLEAVE_BSQ] = "bsq", [INTERLEAVE_BIL] = "bil", [INTERLEAVE_BIP] = "bip"};
    const char *name = envi_text(header, "interleave");
    if (!name) {
        const char *extension = name_extension(file_name(&raster->file));
        name = name_has_extension(extension, (const char *[]){".bil", ".bip", NULL}) ? extension + 1 : "bsq";
        if (raster->bands > 1 &&
            !(raster->warning = scope_printf(scope, err, "%s gives no interleave; it was read as %s.",
                                             header->file.address, name)))
            return false;
    }
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0) {
            raster->interleave = raster->bands > 1 ? (enum interleave)i : INTERLEAVE_BSQ;
            return true;
        }
    return refuse_value(header, "interleave", "It must be bsq, bil or bip.", err);
}

static bool read_bands(struct scope *scope, const struct envi_header *header, const struct raster *raster,
                       const struct band_tables *tables, struct error *err) {
    enum { WAVELENGTH, GOOD, GAIN, OFFSET, LISTS };
    static const char *const keys[LISTS] = {"wavelength", "bbl", "data gain values", "data offset values"};
    static const double defaults[LISTS] = {NAN, 1, 1, 0};
    double *lists[LISTS], nodata = NAN;
    for (int i = 0; i < LISTS; i++) {
        if (!(lists[i] = SCOPE_NEW(scope, double, (size_t)raster->bands, err)))
            return false;
        for (int band = 0; band < raster->bands; band++)
            lists[i][band] = defaults[i];
        if (!envi_numbers(header, keys[i], lists[i], raster->bands, err))
            return false;
    }
    int named;
    const char **names = envi_items(scope, header, "band names", &named, err);
    if (!names || !envi_numbers(header, "data ignore value", &nodata, 1, err))
        return false;
    /* Names that hold commas cannot be told apart, and are left out. */
    bool names_fit = named == raster->bands || (named == raster->bands + 1 && !names[raster->bands]);
    for (int band = 0; band < raster->bands; band++) {
        tables->info[band] = (struct band_info){names_fit ? names[band] : NULL, lists[WAVELENGTH][band],
                                                lists[GOOD][band] == 0};
        tables->coding[band] =
            (struct band_coding){lists[GAIN][band], lists[OFFSET][band], raster_nodata(nodata, raster->type)};
    }
    wavelengths_convert(tables->info, raster->bands, envi_text(header, "wavelength units"));
    return true;
}

static void unlink_memory_file(void *path) {
    (void)VSIUnlink(path);
}

static const char *memory_file(struct scope *scope, const void *owner, const char *extension, char *text,
                               struct error *err) {
    char *path = scope_printf(scope, err, "/vsimem/envi-%p%s", owner, extension);
    if (!path || !scope_defer(scope, unlink_memory_file, path, err))
        return NULL;
    (void)VSIFCloseL(VSIFileFromMemBuffer(path, (GByte *)text, strlen(text), false));
    return path;
}

/* GDAL knows ENVI's projections and datums. It is shown just those keys, in the header of a one-pixel image.
 */
static bool read_georeference(struct scope *scope, const struct envi_header *header, struct raster *raster,
                              struct error *err) {
    static const char *const keys[] = {"map info", "projection info", "coordinate system string"};
    if (!envi_text(header, keys[0]))
        return true;
    SCOPED struct scope local = {0};
    char pixel[] = "00", *text = "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 2\ninterleave = bsq\n";
    for (int i = 0; text && i < COUNT_OF(keys); i++)
        if (envi_text(header, keys[i]))
            text = scope_printf(&local, err, "%s%s = {%s}\n", text, keys[i], envi_text(header, keys[i]));
    const char *path = text && memory_file(&local, raster, ".hdr", text, err)
                           ? memory_file(&local, raster, ".img", pixel, err)
                           : NULL;
    if (!path)
        return false;
    GDALDatasetH dataset = GDALOpenEx(path, GDAL_OF_RASTER, (const char *[]){"ENVI", NULL}, NULL, NULL);
    bool ok = !dataset || dataset_georeference(scope, dataset, &raster->georeference, err);
    if (dataset)
        (void)GDALClose(dataset);
    return ok &&
           (raster->georeference.has_transform ||
            refuse_value(header, keys[0], "It needs a projection, a pixel, its place and its size.", err));
}

/* A little more than the header describes is padding; several times as much means a wrong type or band count.
 */
static bool check_surplus(struct scope *scope, struct raster *raster, int64_t held, int64_t needed,
                          struct error *err) {
    const struct file *file = &raster->file;
    if (held == needed)
        return true;
    if (held % needed == 0)
        return FAIL(err, ERROR_FILE, file->field,
                    "%s holds %" PRId64 " times the data that its header describes. Check the header's "
                    "\"data type\", \"samples\", \"lines\" and \"bands\".",
                    file->address, held / needed);
    raster->warning = scope_printf(scope, err, "%s%s%s has %" PRId64 " bytes more than its header describes.",
                                   raster->warning ? raster->warning : "", raster->warning ? " " : "",
                                   file->address, held - needed);
    return raster->warning != NULL;
}

static bool attach_data(struct scope *scope, const struct envi_header *header, struct raster *raster,
                        struct error *err) {
    int64_t offset = 0, order = 0, size;
    if (!envi_integer(header, "header offset", &offset, err) ||
        !envi_integer(header, "byte order", &order, err))
        return false;
    if (order > 1)
        return refuse_value(header, "byte order", "It must be 0 or 1.", err);
    int64_t needed = raster->width * raster->height * raster->bands * sample_size(raster->type);
    int descriptor = file_open(scope, &raster->file, &size, err);
    return descriptor >= 0 && file_check_length(&raster->file, size, offset + needed, err) &&
           check_surplus(scope, raster, size - offset, needed, err) &&
           blocks_attach_dense(scope, raster, descriptor, (uint64_t)offset, order != HOST_IS_BIG_ENDIAN, err);
}

bool envi_open(struct scope *scope, struct raster *raster, const struct file *file, bool named_by_header,
               struct error *err) {
    struct envi_header header;
    struct band_tables tables;
    raster->format = "ENVI";
    return envi_header_read(scope, file, &header, err) && check_plain(&header, err) &&
           read_shape(scope, &header, raster, &tables, err) &&
           (!named_by_header || find_data(scope, &header.file, &raster->file, err)) &&
           read_interleave(scope, &header, raster, err) && read_bands(scope, &header, raster, &tables, err) &&
           (raster->class_names =
                envi_items(scope, &header, "class names", &raster->class_name_count, err)) &&
           attach_data(scope, &header, raster, err) && read_georeference(scope, &header, raster, err);
}
