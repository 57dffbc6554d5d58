/* Tells the chip formats apart, and reads PNG and TIFF through GDAL. */
#include "base/common.h"
#include "workers/formats/chip_readers.h"
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"

#include <gdal.h>
#include <math.h>
#include <string.h>

/* The largest Phoenix chip has 128 MiB of samples. */
enum { SIGNATURE_BYTES = 32, CHIP_MAX_BYTES = 129 << 20 };
enum format { FORMAT_NONE, FORMAT_JPEG, FORMAT_PHOENIX, FORMAT_GDAL };

/* `start` has at least SIGNATURE_BYTES, and ends with a NUL. */
static enum format format_of(const char *start) {
    if (strncmp(start, "\xff\xd8\xff", 3) == 0)
        return FORMAT_JPEG;
    if (strncmp(start + strspn(start, " \r\n"), "[PhoenixHeaderVer", 17) == 0)
        return FORMAT_PHOENIX;
    bool tiff = memcmp(start, "II*\0", 4) == 0 || memcmp(start, "II+\0", 4) == 0 ||
                memcmp(start, "MM\0*", 4) == 0 || memcmp(start, "MM\0+", 4) == 0;
    return tiff || strncmp(start, "\x89PNG", 4) == 0 ? FORMAT_GDAL : FORMAT_NONE;
}

bool chip_detect(const struct file *file) {
    static const char *const extensions[] = {".jpg", ".jpeg", ".png", ".tif", ".tiff", NULL};
    const char *name = file_name(file), *extension = name_extension(name);
    /* MSTAR's extensions are serial numbers. */
    if (name_has_extension(name, extensions) ||
        (strlen(extension) == 4 && strspn(extension + 1, "0123456789") == 3))
        return true;
    char start[SIGNATURE_BYTES + 1] = "";
    (void)file_read_start(file, start, SIGNATURE_BYTES);
    return format_of(start) != FORMAT_NONE;
}

bool chip_check_size(const struct file *file, int64_t width, int64_t height, struct error *err) {
    return GREATER(width, height) <= CHIP_MAX_SIDE ||
           FAIL(err, ERROR_TOO_LARGE, file->field,
                "%s is %lld x %lld pixels, and the limit for a chip is %d a side. Cut out the target.",
                file->address, (long long)width, (long long)height, CHIP_MAX_SIDE);
}

bool chip_allocate(struct scope *scope, const struct file *file, int64_t width, int64_t height,
                   struct chip *chip, struct error *err) {
    if (!chip_check_size(file, width, height, err))
        return false;
    *chip = (struct chip){(int)width, (int)height, SCOPE_NEW(scope, float, width *height, err)};
    return chip->pixels;
}

/* JPEG's weights, arranged so that grey stays exactly as it is. */
static float luma(float red, float green, float blue) {
    return green + 0.299F * (red - green) + 0.114F * (blue - green);
}

static float palette_luma(GDALColorTableH palette, float index) {
    const GDALColorEntry *colour =
        index >= 0 && index <= UINT16_MAX ? GDALGetColorEntry(palette, (int)index) : NULL;
    return colour ? luma(colour->c1, colour->c2, colour->c3) : NAN;
}

static bool read_pixels(const struct file *file, GDALDatasetH dataset, int bands, struct chip *chip,
                        struct error *err) {
    SCOPED struct scope scope = {0};
    GDALRasterBandH first = GDALGetRasterBand(dataset, 1);
    GDALColorTableH palette = GDALGetRasterColorTable(first);
    bool is_complex = GDALDataTypeIsComplex(GDALGetRasterDataType(first));
    size_t count = (size_t)chip->width * chip->height;
    float *samples = SCOPE_NEW(&scope, float, count *bands * 2, err);
    if (!samples)
        return false;
    if (GDALDatasetRasterIO(dataset, GF_Read, 0, 0, chip->width, chip->height, samples, chip->width,
                            chip->height, is_complex ? GDT_CFloat32 : GDT_Float32, bands, NULL, 0, 0,
                            0) != CE_None)
        return gdal_fail(err, ERROR_FILE, file, "is damaged or cut short");
    for (size_t i = 0; i < count; i++)
        chip->pixels[i] = is_complex  ? hypotf(samples[2 * i], samples[2 * i + 1])
                          : palette   ? palette_luma(palette, samples[i])
                          : bands > 1 ? luma(samples[i], samples[count + i], samples[2 * count + i])
                                      : samples[i];
    return true;
}

static void close_dataset(void *dataset) {
    (void)GDALClose(dataset);
}

static bool gdal_decode(struct scope *scope, const struct file *file, struct chip *chip, struct error *err) {
    SCOPED struct scope local = {0};
    const char *const drivers[] = {"GTiff", "PNG", NULL}, *const siblings[] = {file_name(file), NULL};
    CPLErrorReset();
    GDALDatasetH dataset = GDALOpenEx(file->path, GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR | GDAL_OF_INTERNAL,
                                      drivers, NULL, siblings);
    if (!dataset)
        return gdal_fail(err, ERROR_FILE, file, "is damaged or cut short");
    if (!scope_defer(&local, close_dataset, dataset, err))
        return false;
    int bands = GDALGetRasterCount(dataset), block_width = 0, block_height = 0;
    bands -=
        bands > 1 && GDALGetRasterColorInterpretation(GDALGetRasterBand(dataset, bands)) == GCI_AlphaBand;
    if (bands != 1 &&
        (bands != 3 || GDALGetRasterColorInterpretation(GDALGetRasterBand(dataset, 1)) != GCI_RedBand))
        return FAIL(err, ERROR_FILE, file->field,
                    "%s has %d bands. A chip has one, real or complex, or else is an RGB picture.",
                    file->address, bands);
    GDALGetBlockSize(GDALGetRasterBand(dataset, 1), &block_width, &block_height);
    if (!chip_allocate(scope, file, GDALGetRasterXSize(dataset), GDALGetRasterYSize(dataset), chip, err))
        return false;
    if (GREATER(block_width, block_height) > CHIP_MAX_SIDE)
        return FAIL(err, ERROR_TOO_LARGE, file->field, "%s has tiles of over %d pixels a side.",
                    file->address, CHIP_MAX_SIDE);
    return read_pixels(file, dataset, bands, chip, err);
}

bool chip_read(struct scope *scope, const struct file *file, struct chip *chip, struct error *err) {
    /* Most JPEG chips fit here, and so are opened only once. */
    char start[1 << 15];
    size_t size = file_read_start(file, start, sizeof start - 1);
    memset(start + size, 0, LESSER(sizeof start - size, SIGNATURE_BYTES));
    enum format format = format_of(start);
    if (format == FORMAT_NONE)
        return FAIL(err, ERROR_FILE, file->field, "%s is %s.", file->address,
                    size ? "not a JPEG, PNG, TIFF or Phoenix file" : "empty, or cannot be read");
    if (format == FORMAT_GDAL)
        return gdal_decode(scope, file, chip, err);
    const char *bytes =
        size < sizeof start - 1 ? start : file_read_all(scope, file, CHIP_MAX_BYTES, &size, err);
    return bytes &&
           (format == FORMAT_JPEG ? jpeg_decode : phoenix_decode)(scope, file, bytes, size, chip, err);
}
