/* Picks a reader by a file's first bytes, and holds what the readers share. */
#include "workers/formats/folder.h"
#include "workers/formats/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READABLE "GeoTIFF, ENVI, JPEG 2000, JPEG, PNG, ERDAS .lan, netCDF, HDF5, .mat or .npy"

#define SIGNATURE(bytes, format, name) \
    { bytes, sizeof(bytes) - 1, format, name }
static const struct signature {
    const char *bytes;
    size_t length;
    enum format format;
    const char *name; /* of a format that is not read */
} signatures[] = {
    SIGNATURE("II*\0", FORMAT_TIFF, NULL),
    SIGNATURE("MM\0*", FORMAT_TIFF, NULL),
    SIGNATURE("II+\0", FORMAT_TIFF, NULL),
    SIGNATURE("MM\0+", FORMAT_TIFF, NULL),
    SIGNATURE("\0\0\0\x0cjP  ", FORMAT_JPEG2000, NULL),
    SIGNATURE("\xff\x4f\xff\x51", FORMAT_JPEG2000, NULL),
    SIGNATURE("\xff\xd8\xff", FORMAT_JPEG, NULL),
    SIGNATURE("\x89PNG\r\n", FORMAT_PNG, NULL),
    SIGNATURE("\x93NUMPY", FORMAT_NPY, NULL),
    SIGNATURE("MATLAB ", FORMAT_MAT, NULL),
    SIGNATURE("ENVI", FORMAT_ENVI, NULL),
    SIGNATURE("\xef\xbb\xbf"
              "ENVI",
              FORMAT_ENVI, NULL),
    SIGNATURE("\x89HDF\r\n", FORMAT_HDF5, NULL),
    SIGNATURE("\x0e\x03\x13\x01", FORMAT_OTHER, "an HDF4 file"),
    SIGNATURE("CDF\1", FORMAT_NETCDF, NULL),
    SIGNATURE("CDF\2", FORMAT_NETCDF, NULL),
    SIGNATURE("CDF\5", FORMAT_NETCDF, NULL),
    SIGNATURE("HEAD74", FORMAT_ERDAS, NULL),
    SIGNATURE("HEADER", FORMAT_ERDAS, NULL),
    SIGNATURE("EHFA_HEADER", FORMAT_OTHER, "an ERDAS Imagine file"),
    SIGNATURE("<VRTDataset", FORMAT_OTHER, "a GDAL virtual raster"),
};

bool file_is_virtual(const struct file *file) {
    return strncmp(file->path, "/vsitar/", 8) == 0;
}

static void close_descriptor(void *descriptor) {
    (void)close(*(int *)descriptor);
}

int file_open(struct scope *scope, const struct file *file, int64_t *size, struct error *err) {
    struct stat status;
    int *descriptor = SCOPE_NEW(scope, int, 1, err);
    if (!descriptor)
        return -1;
    *descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (*descriptor >= 0 && !scope_defer(scope, close_descriptor, descriptor, err))
        return -1;
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0) {
        error_set(err, ERROR_FILE, file->field, "%s cannot be read: %s.", file->address, strerror(errno));
        return -1;
    }
    *size = status.st_size;
    return *descriptor;
}

bool file_check_length(const struct file *file, int64_t size, int64_t needed, struct error *err) {
    return size >= needed || FAIL(err, ERROR_FILE, file->field,
                                  "%s is cut short: it has %" PRId64
                                  " bytes, and its header calls for %" PRId64 ". Upload it again.",
                                  file->address, size, needed);
}

bool raster_set_shape(struct scope *scope, struct raster *raster, int64_t width, int64_t height,
                      int64_t bands, enum sample_type type, struct band_tables *tables, struct error *err) {
    const struct file *file = &raster->file;
    if (width < 1 || height < 1 || bands < 1)
        return FAIL(err, ERROR_FILE, file->field, "%s has no pixels.", file->address);
    double row_bytes = (double)width * (double)bands * sample_size(type);
    if (width > RASTER_MAX_SIDE || height > RASTER_MAX_SIDE || bands > RASTER_MAX_BANDS ||
        row_bytes > (double)RASTER_MAX_BLOCK_BYTES || row_bytes * (double)height > (double)RASTER_MAX_BYTES)
        return FAIL(err, ERROR_TOO_LARGE, file->field,
                    "%s is %" PRId64 " x %" PRId64 " pixels in %" PRId64
                    " bands. The limits are %d pixels a side, "
                    "%d bands, 1 GiB a row and 1 TiB in all.",
                    file->address, width, height, bands, RASTER_MAX_SIDE, RASTER_MAX_BANDS);
    raster->width = width;
    raster->height = height;
    raster->bands = (int)bands;
    raster->type = raster->stored_type = type;
    raster->coding = tables->coding = SCOPE_NEW(scope, struct band_coding, (size_t)bands, err);
    raster->info = tables->info = SCOPE_NEW(scope, struct band_info, (size_t)bands, err);
    if (!tables->coding || !tables->info)
        return false;
    for (int band = 0; band < bands; band++) {
        tables->coding[band] = (struct band_coding){.scale = 1, .nodata = NAN};
        tables->info[band].wavelength = NAN;
    }
    return true;
}

double raster_nodata(double declared, enum sample_type type) {
    if (type != SAMPLE_F32)
        return declared;
    /* The largest float, printed short, may round to a value beyond it. */
    return fabs(declared) > FLT_MAX * 1.0001 ? NAN : (float)CLAMP(declared, -FLT_MAX, FLT_MAX);
}

/* With no unit, only two readings are safe: no optical band lies at 20 nanometres or at 200 micrometres.
 * Small whole numbers merely count the bands. */
static double unstated_unit(const struct band_info *info, int bands) {
    double least = INFINITY, most = -INFINITY;
    bool whole = true;
    for (int band = 0; band < bands; band++) {
        double value = info[band].wavelength;
        least = fmin(least, value);
        most = fmax(most, value);
        whole &= !(value > floor(value));
    }
    if (least >= 200 && most <= 20000)
        return 1;
    return least >= 0.2 && most <= 20 && !whole ? 1e3 : NAN;
}

void wavelengths_convert(struct band_info *info, int bands, const char *unit) {
    static const struct {
        const char *prefix;
        double nanometres;
    } units[] = {{"nm", 1},         {"nano", 1},      {"um", 1e3},    {"micro", 1e3},
                 {"\u00b5m", 1e3},  {"\u03bcm", 1e3}, {"mm", 1e6},    {"milli", 1e6},
                 {"angstrom", 0.1}, {"cm", 1e7},      {"centi", 1e7}, {"met", 1e9}};
    bool stated = unit && *unit && strcasecmp(unit, "unknown") != 0 && strcasecmp(unit, "<unspecified>") != 0;
    bool wavenumber =
        stated && (strncasecmp(unit, "wavenumber", 10) == 0 || strncasecmp(unit, "cm-1", 4) == 0);
    double factor = stated ? NAN : unstated_unit(info, bands);
    for (int i = 0; stated && i < COUNT_OF(units); i++)
        if (strncasecmp(unit, units[i].prefix, strlen(units[i].prefix)) == 0)
            factor = units[i].nanometres;
    for (int band = 0; band < bands; band++) {
        double value = wavenumber ? 1e7 / info[band].wavelength : info[band].wavelength * factor;
        info[band].wavelength = value > 0 && isfinite(value) ? value : NAN;
    }
}

static const struct signature *identify(const struct file *file) {
    char start[16];
    size_t length = file_read_start(file, start, sizeof start);
    for (int i = 0; i < COUNT_OF(signatures); i++)
        if (length >= signatures[i].length && memcmp(start, signatures[i].bytes, signatures[i].length) == 0)
            return &signatures[i];
    return NULL;
}

static bool refuse_unknown(struct scope *scope, const struct file *file, struct error *err) {
    int64_t size = 0;
    if (!file_is_virtual(file) && file_open(scope, file, &size, err) < 0)
        return false;
    if (strcasecmp(name_extension(file_name(file)), ".hdr") == 0)
        return FAIL(err, ERROR_FILE, file->field,
                    "%s is not an ENVI header: its first line must be \"ENVI\".", file->address);
    return FAIL(err, ERROR_FILE, file->field,
                "%s is %s. Give a " READABLE " file; ENVI data needs its .hdr file beside it.", file->address,
                file_read_start(file, &size, 1) ? "not a raster of a known format" : "empty");
}

static bool open_only_member(struct scope *scope, struct raster *raster, struct error *err) {
    const struct file *file = &raster->file;
    struct folder folder;
    if (!folder_list_rasters(scope, file, &folder, err))
        return false;
    if (folder.count == 0)
        return FAIL(err, ERROR_INPUT, file->field, "%s holds no " READABLE " file.", file->address);
    if (folder.count > 1)
        return FAIL(err, ERROR_INPUT, file->field, "%s holds %d rasters, such as %s and %s. Give just one.",
                    file->address, folder.count, folder.names[0], folder.names[1]);
    raster->file = folder.files[0];
    return true;
}

/* Takes "bands_first" or the like from the end of what followed '#', where a ':' parts it from any name. */
static bool take_band_place(struct scope *scope, struct file *file, enum band_place *place,
                            struct error *err) {
    static const char *const names[] = {
        [BANDS_FIRST] = "bands_first", [BANDS_MIDDLE] = "bands_middle", [BANDS_LAST] = "bands_last"};
    const char *text = file->variable ? file->variable : "", *colon = strrchr(text, ':');
    for (*place = BANDS_FIRST; *place != BANDS_UNSTATED; ++*place)
        if (strcmp(colon ? colon + 1 : text, names[*place]) == 0) {
            file->variable = NULL;
            return !colon || colon == text ||
                   (file->variable = scope_printf(scope, err, "%.*s", (int)(colon - text), text));
        }
    return true;
}

static bool open_file(struct scope *scope, struct raster *raster, const struct raster *image,
                      bool may_be_folder, struct error *err) {
    const struct file *file = &raster->file;
    const struct signature *signature = identify(file);
    struct file header = {0};
    if (!signature && !envi_find_header(scope, file, &header, err))
        return false;
    if (!signature && !header.path) {
        if (!may_be_folder || !file_is_folder(file))
            return refuse_unknown(scope, file, err);
        return open_only_member(scope, raster, err) && open_file(scope, raster, image, false, err);
    }
    enum format format = signature ? signature->format : FORMAT_ENVI;
    if (format == FORMAT_OTHER)
        return FAIL(err, ERROR_FILE, file->field, "%s is %s, which is not read. Convert it to " READABLE ".",
                    file->address, signature->name);
    bool has_variables = format == FORMAT_MAT || format == FORMAT_HDF5 || format == FORMAT_NETCDF;
    enum band_place place = BANDS_UNSTATED;
    if ((has_variables || format == FORMAT_NPY) && !take_band_place(scope, &raster->file, &place, err))
        return false;
    if (file->variable && !has_variables)
        return FAIL(err, ERROR_INPUT, file->field, "%s has no variables to pick from. Leave out \"#%s\".",
                    file->address, file->variable);
    if (format == FORMAT_ENVI)
        return envi_open(scope, raster, signature ? file : &header, signature != NULL, err);
    if (has_variables)
        return variables_open(scope, raster, format, place, image, err);
    return format == FORMAT_NPY ? npy_open(scope, raster, place, err)
                                : dataset_open(scope, raster, format, err);
}

bool raster_open_in_place(struct scope *scope, struct raster *raster, const struct raster *image,
                          struct error *err) {
    return raster->file.members ? stack_open(scope, raster, err) : open_file(scope, raster, image, true, err);
}

struct raster *raster_open_plane(struct scope *scope, const struct file *file, const struct raster *image,
                                 struct error *err) {
    struct raster *raster = SCOPE_NEW(scope, struct raster, 1, err);
    if (!raster)
        return NULL;
    raster->file = *file;
    return raster_open_in_place(scope, raster, image, err) ? raster : NULL;
}

struct raster *raster_open(struct scope *scope, const struct file *file, struct error *err) {
    return raster_open_plane(scope, file, NULL, err);
}

bool raster_check_way_up(const struct raster *added, const struct raster *other, struct error *err) {
    if (added->georeference.has_transform && other->georeference.has_transform)
        return true;
    if (added->transposed != other->transposed && added->width == added->height)
        return FAIL(
            err, ERROR_INPUT, added->file.field,
            "%s names its axes x, then y, and nothing says whether %s is in that order too. Save both "
            "with y first.",
            (added->transposed ? added : other)->file.address,
            (added->transposed ? other : added)->file.address);
    const struct raster *turned = added->turned_up ? added : other, *bare = added->turned_up ? other : added;
    return !turned->turned_up ||
           FAIL(err, ERROR_INPUT, added->file.field,
                "%s runs from south to north, and nothing says which way up %s is. Georeference the second, "
                "or save both with the northern row first.",
                turned->file.address, bare->file.address);
}

bool raster_read(struct raster *raster, int64_t first_row, int64_t rows, void *data, struct error *err) {
    if (first_row < 0 || rows < 0 || rows > raster->height - first_row)
        return FAIL(err, ERROR_INTERNAL, NULL, "Rows outside %s were asked for.", raster->file.address);
    return rows == 0 || raster->read(raster->context, first_row, rows, data, err);
}
