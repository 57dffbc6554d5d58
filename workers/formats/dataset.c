/* TIFF, JPEG 2000, JPEG, PNG and ERDAS, as GDAL describes them. GDAL also decodes what tiff.c leaves to it:
 * the other formats, masks, colour spaces, odd bit depths and sparse files. */
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"
#include "workers/formats/labels.h"
#include "workers/formats/readers.h"

#include <cpl_conv.h>
#include <cpl_string.h>
#include <gdal.h>
#include <math.h>
#include <string.h>

enum { MAX_SIBLINGS = 16 };

struct source {
    const char *drivers[2];
    const char *siblings[MAX_SIBLINGS]; /* the only files that GDAL may open */
    GDALDataType type;                  /* as decoded */
    int block_width, block_height;
    bool masked;
};

struct decoder {
    const struct raster *raster;
    const struct source *source;
    GDALDatasetH dataset;
    uint8_t mask[];
};

static void list_siblings(struct scope *scope, const struct file *file, struct source *source) {
    static const struct {
        const char *text;
        bool appended; /* to the whole name, where others replace its extension */
    } endings[] = {{".aux.xml", true}, {".msk", true},  {".tfw", false}, {".TFW", false}, {".tifw", false},
                   {".j2w", false},    {".jgw", false}, {".pgw", false}, {".wld", false}};
    const char *name = file_name(file);
    int count = 0;
    source->siblings[count++] = name;
    for (int i = 0; i < COUNT_OF(endings); i++) {
        char wanted[512];
        struct file found;
        (void)snprintf(wanted, sizeof wanted, "%.*s%s",
                       (int)(endings[i].appended ? strlen(name) : (size_t)(name_extension(name) - name)),
                       name, endings[i].text);
        if (file_beside(scope, file, wanted, &found))
            source->siblings[count++] = file_name(&found);
    }
}

static GDALDatasetH open_dataset(const struct file *file, const struct source *source, struct error *err) {
    CPLErrorReset();
    GDALDatasetH dataset = GDALOpenEx(file->path, GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR | GDAL_OF_INTERNAL,
                                      source->drivers, NULL, source->siblings);
    if (!dataset)
        (void)gdal_fail(err, ERROR_FILE, file, "is damaged or cut short");
    return dataset;
}

static void close_dataset(void *dataset) {
    (void)GDALClose(dataset);
}

static void close_decoder(void *object) {
    struct decoder *decoder = object;
    close_dataset(decoder->dataset);
    free(decoder);
}

static void *open_decoder(const struct raster *raster, void *context, struct error *err) {
    const struct source *source = context;
    size_t mask_bytes = source->masked ? (size_t)source->block_width * (size_t)source->block_height : 0;
    struct decoder *decoder = malloc(sizeof *decoder + mask_bytes);
    if (!decoder)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.",
                         raster->file.address);
    *decoder = (struct decoder){raster, source, open_dataset(&raster->file, source, err)};
    if (decoder->dataset)
        return decoder;
    free(decoder);
    return NULL;
}

static bool has_mask(GDALRasterBandH band) {
    return !(GDALGetMaskFlags(band) & GMF_ALL_VALID) && GDALGetMaskFlags(band) != GMF_NODATA;
}

/* Puts NaN into the block's band `index`, of `count`, wherever the mask of `band` is zero. */
static bool apply_mask(struct decoder *decoder, GDALRasterBandH band, const struct block *block,
                       void *samples, int index, int count) {
    int width = (int)block->width, rows = (int)block->rows;
    if (GDALRasterIO(GDALGetMaskBand(band), GF_Read, (int)block->column, (int)block->row, width, rows,
                     decoder->mask, width, rows, GDT_Byte, 0, 0) != CE_None)
        return false;
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < width; x++) {
            int64_t at = (y * decoder->source->block_width + x) * count + index;
            if (decoder->mask[y * width + x])
                continue;
            if (decoder->raster->type == SAMPLE_F32)
                ((float *)samples)[at] = NAN;
            else
                ((double *)samples)[at] = NAN;
        }
    return true;
}

static bool decode(void *object, const struct block *block, void *samples, struct error *err) {
    struct decoder *decoder = object;
    const struct raster *raster = decoder->raster;
    int count = raster->interleave == INTERLEAVE_BSQ ? 1 : raster->bands, first = block->plane + 1;
    int width = (int)block->width, rows = (int)block->rows;
    GSpacing size = sample_size(raster->type);
    CPLErrorReset();
    bool ok = GDALDatasetRasterIOEx(decoder->dataset, GF_Read, (int)block->column, (int)block->row, width,
                                    rows, samples, width, rows, decoder->source->type, count,
                                    count == 1 ? &first : NULL, size * count,
                                    size * count * decoder->source->block_width, size, NULL) == CE_None;
    for (int i = 0; ok && i < count; i++) {
        GDALRasterBandH band = GDALGetRasterBand(decoder->dataset, first + i);
        ok = !decoder->source->masked || !has_mask(band) ||
             apply_mask(decoder, band, block, samples, i, count);
        (void)GDALFlushRasterCache(band);
    }
    return ok || gdal_fail(err, ERROR_FILE, &raster->file, "is damaged or cut short");
}

/* Leaves `copy` NULL for no text. */
static bool keep_text(struct scope *scope, const char *text, const char **copy, struct error *err) {
    return !text || !*text || (*copy = scope_printf(scope, err, "%s", text));
}

bool dataset_georeference(struct scope *scope, void *dataset, struct georeference *georeference,
                          struct error *err) {
    georeference->has_transform = GDALGetGeoTransform(dataset, georeference->transform) == CE_None;
    /* Asking for a CRS opens PROJ's database, and without a transform it would place nothing. */
    return !georeference->has_transform ||
           keep_text(scope, GDALGetProjectionRef(dataset), &georeference->crs, err);
}

static bool find_type(GDALRasterBandH band, enum sample_type *type) {
    const char *name = GDALGetDataTypeName(GDALGetRasterDataType(band));
    if (name && strcmp(name, "Byte") == 0) /* before GDAL 3.7, signed bytes are bytes with a note */
        name = CSLFindString(GDALGetMetadata(band, "IMAGE_STRUCTURE"), "PIXELTYPE=SIGNEDBYTE") < 0 ? "uint8"
                                                                                                   : "int8";
    for (*type = SAMPLE_U8; name && *type <= SAMPLE_F64; ++*type)
        if (strcasecmp(name, sample_type_name(*type)) == 0)
            return true;
    return false;
}

static bool describe_bands(struct scope *scope, GDALDatasetH dataset, const struct raster *raster,
                           const struct band_tables *tables, struct error *err) {
    const char *unit = NULL;
    for (int i = 0; i < raster->bands; i++) {
        GDALRasterBandH band = GDALGetRasterBand(dataset, i + 1);
        if (GDALGetRasterDataType(band) != GDALGetRasterDataType(GDALGetRasterBand(dataset, 1)))
            return FAIL(err, ERROR_FILE, raster->file.field,
                        "%s has bands of several types. Save it with one.", raster->file.address);
        int has_nodata = false;
        double nodata = GDALGetRasterNoDataValue(band, &has_nodata);
        tables->coding[i] =
            (struct band_coding){GDALGetRasterScale(band, NULL), GDALGetRasterOffset(band, NULL),
                                 has_nodata ? raster_nodata(nodata, raster->type) : NAN};
        char **items = GDALGetMetadata(band, NULL);
        tables->info[i].wavelength = CPLAtof(CSLFetchNameValueDef(items, "wavelength", "nan"));
        tables->info[i].bad = CPLAtof(CSLFetchNameValueDef(items, "bbl", "1")) == 0;
        const char *own_unit = CSLFetchNameValue(items, "wavelength_units");
        if (own_unit)
            wavelengths_convert(&tables->info[i], 1, unit = own_unit);
        if (!keep_text(scope, GDALGetDescription(band), &tables->info[i].name, err))
            return false;
    }
    if (!unit)
        wavelengths_convert(tables->info, raster->bands,
                            GDALGetMetadataItem(dataset, "wavelength_units", NULL));
    return true;
}

/* The number in "CLASS_7=name", or -1. */
static int class_number(const char *item) {
    char *end = NULL;
    long number = strncmp(item, "CLASS_", 6) == 0 ? strtol(item + 6, &end, 10) : -1;
    return number >= 0 && number <= LABEL_MAX && end > item + 6 && *end == '=' ? (int)number : -1;
}

static bool describe_classes(struct scope *scope, GDALRasterBandH band, struct raster *raster,
                             struct error *err) {
    char **categories = GDALGetRasterCategoryNames(band), **items = GDALGetMetadata(band, NULL);
    int listed = CSLCount(categories), count = listed;
    for (char **item = items; item && *item; item++)
        count = GREATER(count, class_number(*item) + 1);
    const char **names = SCOPE_NEW(scope, const char *, (size_t)count, err);
    bool ok = names != NULL;
    for (int i = 0; ok && i < listed; i++)
        ok = keep_text(scope, categories[i], &names[i], err);
    for (char **item = items; ok && item && *item; item++)
        ok = class_number(*item) < 0 ||
             keep_text(scope, strchr(*item, '=') + 1, &names[class_number(*item)], err);
    raster->class_names = names;
    raster->class_name_count = count;
    return ok;
}

static bool describe_layout(GDALDatasetH dataset, struct raster *raster, struct source *source,
                            struct error *err) {
    GDALRasterBandH first = GDALGetRasterBand(dataset, 1);
    const char *interleave = GDALGetMetadataItem(dataset, "INTERLEAVE", "IMAGE_STRUCTURE");
    bool planar = raster->bands == 1 || (interleave && strcmp(interleave, "BAND") == 0);
    raster->interleave = planar ? INTERLEAVE_BSQ : INTERLEAVE_BIP;
    GDALGetBlockSize(first, &source->block_width, &source->block_height);
    source->type = GDALGetRasterDataType(first);
    source->masked = has_mask(first);
    if (!source->masked)
        return true;
    if (raster->type == SAMPLE_I8 && source->type == GDT_Byte)
        return FAIL(err, ERROR_FILE, raster->file.field,
                    "%s has signed bytes and a mask, which are not read together. Save it as int16.",
                    raster->file.address);
    raster->type = sample_size(raster->type) <= 2 || raster->type == SAMPLE_F32 ? SAMPLE_F32 : SAMPLE_F64;
    source->type = raster->type == SAMPLE_F32 ? GDT_Float32 : GDT_Float64;
    return true;
}

static bool describe(struct scope *scope, struct raster *raster, struct source *source, struct error *err) {
    SCOPED struct scope local = {0};
    const struct file *file = &raster->file;
    GDALDatasetH dataset = open_dataset(file, source, err);
    if (!dataset || !scope_defer(&local, close_dataset, dataset, err))
        return false;
    /* GDAL would open that file as soon as it is asked for a mask. */
    if (GDALGetMetadataItem(dataset, "OVERVIEW_FILE", "OVERVIEWS"))
        return FAIL(
            err, ERROR_FILE, file->field,
            "%s names another file as its overviews. Remove OVERVIEW_FILE from its metadata or .aux.xml.",
            file->address);
    enum sample_type type = SAMPLE_U8;
    struct band_tables tables;
    if (GDALGetRasterCount(dataset) > 0 && !find_type(GDALGetRasterBand(dataset, 1), &type))
        return FAIL(err, ERROR_FILE, file->field, "%s holds %s values. Save it as real integers or floats.",
                    file->address, GDALGetDataTypeName(GDALGetRasterDataType(GDALGetRasterBand(dataset, 1))));
    if (!raster_set_shape(scope, raster, GDALGetRasterXSize(dataset), GDALGetRasterYSize(dataset),
                          GDALGetRasterCount(dataset), type, &tables, err))
        return false;
    if (CSLCount(GDALGetMetadata(dataset, "SUBDATASETS")) > 0)
        return FAIL(
            err, ERROR_FILE, file->field,
            "%s has several pages, which could be bands, rows or separate images. Save it as one image with "
            "bands; in tifffile, pass planarconfig=\"contig\" or \"separate\".",
            file->address);
    return describe_bands(scope, dataset, raster, &tables, err) &&
           describe_classes(scope, GDALGetRasterBand(dataset, 1), raster, err) &&
           dataset_georeference(scope, dataset, &raster->georeference, err) &&
           keep_text(scope, GDALGetMetadataItem(dataset, "SWATHD_QUANTITY", NULL), &raster->quantity, err) &&
           keep_text(scope, GDALGetMetadataItem(dataset, "SWATHD_REDUCED_BY", NULL), &raster->reduced_by,
                     err) &&
           describe_layout(dataset, raster, source, err);
}

bool dataset_open(struct scope *scope, struct raster *raster, enum format format, struct error *err) {
    static const struct {
        const char *name, *driver;
    } kinds[] = {[FORMAT_TIFF] = {"GeoTIFF", "GTiff"},
                 [FORMAT_JPEG2000] = {"JPEG 2000", "JP2OpenJPEG"},
                 [FORMAT_JPEG] = {"JPEG", "JPEG"},
                 [FORMAT_PNG] = {"PNG", "PNG"},
                 [FORMAT_ERDAS] = {"ERDAS", "LAN"}};
    static const struct codec codec = {open_decoder, close_decoder, decode};
    struct source *source = SCOPE_NEW(scope, struct source, 1, err);
    if (!source)
        return false;
    raster->format = kinds[format].name;
    source->drivers[0] = kinds[format].driver;
    list_siblings(scope, &raster->file, source);
    /* A GIS may have put no-data, names or a CRS into an .aux.xml file. Reading alone writes none. */
    CPLSetThreadLocalConfigOption("GDAL_PAM_ENABLED", CSLCount((char **)source->siblings) > 1 ? "YES" : NULL);
    bool ok = describe(scope, raster, source, err);
    CPLSetThreadLocalConfigOption("GDAL_PAM_ENABLED", NULL);
    if (!ok || (format == FORMAT_TIFF && !source->masked && !tiff_attach(scope, raster, err)))
        return false;
    if (format == FORMAT_JPEG || format == FORMAT_PNG) /* these decode only from their start */
        source->block_height = (int)raster->height;
    struct block_grid group = blocks_group(raster, source->block_width, source->block_height);
    source->block_width = (int)group.width;
    source->block_height = (int)group.height;
    struct block_grid grid = {source->block_width, source->block_height, .codec = &codec, .context = source};
    return raster->read || blocks_attach(scope, raster, &grid, err);
}
