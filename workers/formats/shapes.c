#include "workers/formats/shapes.h"

#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"
#include "workers/formats/labels.h"

#include <cpl_vsi.h>
#include <gdal.h>
#include <string.h>

enum { GEOJSON_MAX_BYTES = 256 << 20, MOST_FEATURES = 2000000 };
static const char GEOJSON[] = "GeoJSON", SHAPEFILE[] = "ESRI Shapefile";

/* The name of GDAL's driver for the file, or NULL. */
static const char *driver_of(const struct file *file) {
    char start[1024] = "";
    size_t length = file_read_start(file, start, sizeof start - 1);
    if (length >= 4 && memcmp(start, "\0\0\x27\x0a", 4) == 0 &&
        name_has_extension(file_name(file), (const char *[]){".shp", ".shx", NULL}))
        return SHAPEFILE;
    if (strcmp(start, "SQLite format 3") == 0)
        return "GPKG";
    const char *text = start + strspn(start, "\xef\xbb\xbf \t\r\n");
    return *text == '{' && text[1 + strspn(text + 1, " \t\r\n")] == '"' ? GEOJSON : NULL;
}

bool labels_are_shapes(const struct file *file) {
    return driver_of(file);
}

/* GDAL finds a shapefile's other parts by itself, so a link among them must be checked here. */
static bool check_parts(const struct file *file, struct error *err) {
    static const char *const endings[][2] = {
        {".shp", ".SHP"}, {".shx", ".SHX"}, {".dbf", ".DBF"}, {".prj", ".PRJ"}, {".cpg", ".CPG"}};
    enum { NEEDED = 3 };
    SCOPED struct scope local = {0};
    const char *name = file_name(file);
    int stem = (int)(name_extension(name) - name);
    for (int i = 0; i < COUNT_OF(endings); i++) {
        bool found = false, outside = false;
        for (int j = 0; j < 2; j++) {
            const char *wanted = scope_printf(&local, err, "%.*s%s", stem, name, endings[i][j]);
            struct file part = {0};
            VSIStatBufL status;
            if (!wanted)
                return false;
            bool beside = file_beside(&local, file, wanted, &part);
            found |= beside;
            outside |= !beside && part.path && VSIStatL(part.path, &status) == 0;
        }
        if (outside || (!found && i < NEEDED))
            return FAIL(
                err, ERROR_FILE, file->field,
                "%s is a shapefile, but %.*s%s is not beside it. Upload its .shp, .shx, .dbf and .prj "
                "files, or a zip of them.",
                file->address, stem, name, endings[i][0]);
    }
    return true;
}

static bool check_size(const struct file *file, struct error *err) {
    VSIStatBufL status;
    return VSIStatL(file->path, &status) != 0 || status.st_size <= GEOJSON_MAX_BYTES ||
           FAIL(err, ERROR_TOO_LARGE, file->field,
                "%s is over 256 MiB, the limit for GeoJSON. Save it as a GeoPackage.", file->address);
}

struct names {
    char text[400];
    int count;
};

static void add_name(struct names *names, const char *name) {
    size_t used = names->count++ ? strlen(names->text) : 0;
    (void)snprintf(names->text + used, sizeof names->text - used, "%s%s", used ? ", " : "", name);
}

static OGRLayerH choose_layer(GDALDatasetH dataset, const struct file *file, struct error *err) {
    struct names names = {"none", 0};
    OGRLayerH chosen = NULL;
    for (int i = 0; i < GDALDatasetGetLayerCount(dataset); i++) {
        OGRLayerH layer = GDALDatasetGetLayer(dataset, i);
        if (OGR_L_GetGeomType(layer) == wkbNone)
            continue;
        add_name(&names, OGR_L_GetName(layer));
        if (file->variable ? strcmp(OGR_L_GetName(layer), file->variable) == 0 : !chosen)
            chosen = layer;
    }
    if (chosen && (file->variable || names.count == 1))
        return chosen;
    if (chosen)
        return FAIL_NULL(err, ERROR_INPUT, file->field, "%s holds several layers: %s. Pick one, as in %s#%s.",
                         file->address, names.text, file->address, OGR_L_GetName(chosen));
    return FAIL_NULL(err, ERROR_INPUT, file->field,
                     "%s has no layer of polygons or points%s%s. Its layers are: %s.", file->address,
                     file->variable ? " named " : "", file->variable ? file->variable : "", names.text);
}

static void close_dataset(void *dataset) {
    (void)GDALClose(dataset);
}

OGRLayerH shapes_open(struct scope *scope, const struct file *file, struct error *err) {
    const char *driver = driver_of(file);
    if ((driver == SHAPEFILE && !check_parts(file, err)) || (driver == GEOJSON && !check_size(file, err)))
        return NULL;
    CPLErrorReset();
    GDALDatasetH dataset = GDALOpenEx(file->path, GDAL_OF_VECTOR | GDAL_OF_VERBOSE_ERROR | GDAL_OF_INTERNAL,
                                      (const char *[]){driver ? driver : GEOJSON, NULL}, NULL, NULL);
    if (!dataset) {
        (void)gdal_fail(err, ERROR_FILE, file, "cannot be read as GeoJSON, a GeoPackage or a shapefile");
        return NULL;
    }
    OGRLayerH layer =
        scope_defer(scope, close_dataset, dataset, err) ? choose_layer(dataset, file, err) : NULL;
    /* GeoJSON states no count to refuse it by, and is bounded by its size instead. */
    if (layer && driver != GEOJSON && OGR_L_GetFeatureCount(layer, true) > MOST_FEATURES)
        return FAIL_NULL(err, ERROR_TOO_LARGE, file->field,
                         "%s has more than %d features. Clip it to the image, or rasterise it.",
                         file->address, MOST_FEATURES);
    return layer;
}

int shapes_find_field(OGRLayerH layer, const struct file *file, const char *name, struct error *err) {
    OGRFeatureDefnH fields = OGR_L_GetLayerDefn(layer);
    int count = OGR_FD_GetFieldCount(fields), index = name         ? OGR_FD_GetFieldIndex(fields, name)
                                                      : count == 1 ? 0
                                                                   : -1;
    if (index >= 0)
        return index;
    struct names names = {"none", 0};
    for (int i = 0; i < count; i++)
        add_name(&names, OGR_Fld_GetNameRef(OGR_FD_GetFieldDefn(fields, i)));
    if (name)
        error_set(err, ERROR_INPUT, "class_field", "%s has no field \"%.60s\". Its fields are: %s.",
                  file->address, name, names.text);
    else
        error_set(err, ERROR_INPUT, "class_field",
                  "Set `class_field` to the field of %s that holds the class. Its fields are: %s.",
                  file->address, names.text);
    return -1;
}
