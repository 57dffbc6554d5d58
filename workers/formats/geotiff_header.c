/* Has GDAL write a GeoTIFF with no strips, and finds that file's two strip tables. */
#include "workers/formats/geotiff_header.h"

#include "workers/formats/gdal_support.h"

#include <cpl_string.h>
#include <cpl_vsi.h>
#include <gdal.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Headers and pixels are written little-endian.");

enum { TAG_STRIP_OFFSETS = 273, TAG_STRIP_SIZES = 279, TYPE_SHORT = 3, TYPE_LONG = 4, VERSION_BIG = 43 };

/* Leaves room under 4 GiB for the header, and for DEFLATE to swell noise a little. */
static const double CLASSIC_TIFF_PIXEL_BYTES = 4.1e9;

static GDALDataType type_for_gdal(enum sample_type type) {
#define X(identifier, c_type, name) name,
    static const char *const names[] = {SAMPLE_TYPES(X)};
#undef X
    GDALDataType known = GDALGetDataTypeByName(names[type]);
    return known == GDT_Unknown ? GDT_Byte : known; /* uint8, and before GDAL 3.7 int8 with a note */
}

static void describe_classes(GDALRasterBandH band, const struct legend *legend) {
    GDALColorTableH table = GDALCreateColorTable(GPI_RGB);
    GDALSetColorEntry(table, 0, &(GDALColorEntry){0});
    for (int i = 0; i < legend->count; i++) {
        uint8_t rgb[3];
        legend_colour(legend->numbers[i], rgb);
        GDALSetColorEntry(table, legend->numbers[i], &(GDALColorEntry){rgb[0], rgb[1], rgb[2], 255});
        if (legend->names && legend->names[i]) {
            char key[16];
            (void)snprintf(key, sizeof key, "CLASS_%d", legend->numbers[i]);
            GDALSetMetadataItem(band, key, legend->names[i], NULL);
        }
    }
    GDALSetRasterColorTable(band, table);
    GDALDestroyColorTable(table);
}

static void describe_band(GDALRasterBandH band, const struct band_info *info) {
    if (info->name)
        GDALSetDescription(band, info->name);
    if (info->bad)
        GDALSetMetadataItem(band, "bbl", "0", NULL);
    if (isfinite(info->wavelength)) {
        char text[32];
        (void)snprintf(text, sizeof text, "%.15g", info->wavelength);
        GDALSetMetadataItem(band, "wavelength", text, NULL);
        GDALSetMetadataItem(band, "wavelength_units", "Nanometers", NULL);
    }
}

static void describe(GDALDatasetH dataset, const struct geotiff_layout *layout) {
    struct georeference georeference = layout->georeference;
    if (georeference.has_transform)
        GDALSetGeoTransform(dataset, georeference.transform);
    if (georeference.crs)
        GDALSetProjection(dataset, georeference.crs);
    if (layout->quantity)
        GDALSetMetadataItem(dataset, "SWATHD_QUANTITY", layout->quantity, NULL);
    if (layout->reduced_by)
        GDALSetMetadataItem(dataset, "SWATHD_REDUCED_BY", layout->reduced_by, NULL);
    for (int band = 0; layout->info && band < layout->bands; band++)
        describe_band(GDALGetRasterBand(dataset, band + 1), &layout->info[band]);
    /* A GeoTIFF has one no-data value for all its bands. */
    GDALRasterBandH first = GDALGetRasterBand(dataset, 1);
    if (layout->type == SAMPLE_F32 || layout->type == SAMPLE_F64)
        GDALSetRasterNoDataValue(first, NAN);
    else if (!layout->nodata || !isnan(*layout->nodata))
        GDALSetRasterNoDataValue(first, layout->nodata ? *layout->nodata : 0);
    if (layout->legend)
        describe_classes(first, layout->legend);
}

static void write_empty(const char *name, const struct geotiff_layout *layout, int64_t strip_rows) {
    char rows[40];
    (void)snprintf(rows, sizeof rows, "BLOCKYSIZE=%d", (int)strip_rows);
    double bytes = (double)layout->width * (double)layout->height * layout->bands * sample_size(layout->type);
    const char *options[] = {
        "SPARSE_OK=YES",
        "INTERLEAVE=BAND",
        rows,
        layout->legend ? "PHOTOMETRIC=PALETTE" : "PHOTOMETRIC=MINISBLACK",
        layout->compress ? "COMPRESS=DEFLATE" : "COMPRESS=NONE",
        bytes > CLASSIC_TIFF_PIXEL_BYTES ? "BIGTIFF=YES" : "BIGTIFF=NO",
        layout->type == SAMPLE_I8 && type_for_gdal(SAMPLE_I8) == GDT_Byte ? "PIXELTYPE=SIGNEDBYTE" : NULL,
        NULL};
    GDALDatasetH dataset =
        GDALCreate(GDALGetDriverByName("GTiff"), name, (int)layout->width, (int)layout->height, layout->bands,
                   type_for_gdal(layout->type), (char **)options);
    if (dataset) {
        describe(dataset, layout);
        GDALClose(dataset);
    }
}

static int64_t read_integer(const uint8_t *bytes, int size) {
    int64_t value = 0;
    memcpy(&value, bytes, (size_t)size);
    return value;
}

/* A directory entry is a tag, a type, a count, then the values if they fit in a word, or else their place. */
static struct strip_table find_table(uint8_t *bytes, int tag) {
    bool big = read_integer(bytes + 2, 2) == VERSION_BIG;
    int word = big ? 8 : 4, count_size = big ? 8 : 2;
    uint8_t *directory = bytes + read_integer(bytes + word, word);
    for (int64_t i = 0; i < read_integer(directory, count_size); i++) {
        uint8_t *entry = directory + count_size + i * (4 + 2 * word);
        if (read_integer(entry, 2) != tag)
            continue;
        int64_t type = read_integer(entry + 2, 2);
        int item_size = type == TYPE_SHORT ? 2 : type == TYPE_LONG ? 4 : 8;
        uint8_t *values = entry + 4 + word;
        bool fits = read_integer(entry + 4, word) * item_size <= word;
        return (struct strip_table){fits ? values : bytes + read_integer(values, word), item_size};
    }
    return (struct strip_table){0};
}

bool geotiff_header_make(struct scope *scope, const struct geotiff_layout *layout, int64_t strip_rows,
                         struct geotiff_header *header, struct error *err) {
    char name[64];
    (void)snprintf(name, sizeof name, "/vsimem/header-%p.tif", (void *)header);
    CPLErrorReset();
    write_empty(name, layout, strip_rows);
    bool failed = gdal_failed();
    vsi_l_offset size = 0;
    header->bytes = VSIGetMemFileBuffer(name, &size, true);
    header->size = (int64_t)size;
    if (!scope_defer(scope, VSIFree, header->bytes, err))
        return false;
    if (failed || !header->bytes)
        return FAIL(err, ERROR_INTERNAL, NULL, "GDAL could not lay out a GeoTIFF: %s", CPLGetLastErrorMsg());
    header->offsets = find_table(header->bytes, TAG_STRIP_OFFSETS);
    header->sizes = find_table(header->bytes, TAG_STRIP_SIZES);
    if (!header->offsets.first || !header->sizes.first)
        return FAIL(err, ERROR_INTERNAL, NULL, "GDAL laid out a GeoTIFF with no strip tables.");
    return true;
}

/* libtiff picks each table's type to hold the worst case for the strip size and the compression. */
static void table_set(const struct strip_table *table, int64_t strip, int64_t value) {
    memcpy(table->first + strip * table->item_size, &value, (size_t)table->item_size);
}

void geotiff_header_place(struct geotiff_header *header, int64_t strip, int64_t offset, int64_t size) {
    table_set(&header->offsets, strip, offset);
    table_set(&header->sizes, strip, size);
}
