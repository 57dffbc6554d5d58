/* Labels from polygons and points, in any CRS. A polygon labels the pixels whose centres it holds, a point
 * the pixel that it falls in, and where they overlap the later feature wins, all as in gdal_rasterize. */
#include "workers/formats/gdal_support.h"
#include "workers/formats/label_features.h"

#include <cpl_conv.h>
#include <gdal.h>
#include <gdal_alg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHARED = 8 };

/* A file is kept once for each CRS of the images. The oldest gives way, which bounds the memory. */
struct shared_shapes {
    struct shared_file {
        struct scope scope;
        const char *key;
        struct shapes *shapes; /* or NULL */
    } files[MOST_SHARED];
    int next;
};

static int by_place(const void *a, const void *b) {
    const char *first = *(void *const *)a, *second = *(void *const *)b;
    return (first > second) - (first < second);
}

/* Those that may touch the present image, in the order of the file. */
struct selection {
    int count;
    OGRGeometryH *geometries;
    double *numbers;
};

static bool select_shapes(const struct shapes *shapes, struct selection *near, struct error *err) {
    struct label_reader *reader = shapes->reader;
    CPLRectObj image = rectangle(labels_raster_extent(reader->image));
    near->count = shapes->count;
    void **found = shapes->index ? CPLQuadTreeSearch(shapes->index, &image, &near->count) : NULL;
    if (found)
        qsort((void *)found, (size_t)near->count, sizeof *found, by_place);
    near->geometries = SCOPE_NEW(reader->scope, OGRGeometryH, (size_t)near->count, err);
    near->numbers = near->geometries ? SCOPE_NEW(reader->scope, double, (size_t)near->count, err) : NULL;
    for (int i = 0; near->numbers && i < near->count; i++) {
        ptrdiff_t at = found ? (OGRGeometryH *)found[i] - shapes->geometries : i;
        near->geometries[i] = shapes->geometries[at];
        near->numbers[i] = json_number_value(shapes->classes[at]);
    }
    CPLFree((void *)found);
    return near->numbers;
}

static bool burn(const struct shapes *shapes, struct error *err) {
    struct label_reader *reader = shapes->reader;
    const struct raster *image = reader->image;
    struct selection near;
    if (!select_shapes(shapes, &near, err))
        return false;
    if (!near.count)
        return true;
    double transform[6];
    char pointer[64];
    (void)snprintf(pointer, sizeof pointer, "DATAPOINTER=%p", (void *)reader->labels->numbers);
    memcpy(transform, image->georeference.transform, sizeof transform);
    CPLErrorReset();
    GDALDatasetH canvas =
        GDALCreate(gdal_memory_driver(), "", (int)image->width, (int)image->height, 0, GDT_UInt16, NULL);
    bool ok = canvas && GDALAddBand(canvas, GDT_UInt16, (char *[]){pointer, NULL}) == CE_None &&
              GDALSetGeoTransform(canvas, transform) == CE_None &&
              GDALRasterizeGeometries(canvas, 1, (int[]){1}, near.count, near.geometries, NULL, NULL,
                                      near.numbers, (char *[]){"OPTIM=RASTER", NULL}, NULL, NULL) == CE_None;
    if (canvas)
        (void)GDALClose(canvas);
    for (int64_t pixel = 0; ok && pixel < image->width * image->height; pixel++)
        labels_count(reader, reader->labels->numbers[pixel]);
    return ok || gdal_fail(err, ERROR_FILE, reader->file, "cannot be drawn on the image's grid");
}

static bool refuse_miss(const struct shapes *shapes, struct error *err) {
    const struct file *file = shapes->reader->file;
    const struct raster *image = shapes->reader->image;
    if (!shapes->count && !shapes->outside)
        return FAIL(err, ERROR_INPUT, file->field, "%s has no feature with both a shape and a class.",
                    file->address);
    char *wkt = NULL;
    OGRSpatialReferenceH crs = OGR_L_GetSpatialRef(shapes->layer);
    if (crs)
        (void)OSRExportToWkt(crs, &wkt);
    error_set(
        err, ERROR_INPUT, file->field,
        "%s (%s) labels no pixel of the image %s (%s). Check the CRS of both; GeoJSON that states none is "
        "in longitude and latitude.",
        file->address, labels_extent_text(shapes->own_extent, &(struct georeference){.crs = wkt}).text,
        image->file.address, labels_extent_text(shapes->image_extent, &image->georeference).text);
    CPLFree(wkt);
    return false;
}

static void warn_of_losses(const struct shapes *shapes) {
    struct label_reader *reader = shapes->reader;
    const char *address = reader->file->address, *text;
    if (shapes->outside)
        labels_warn(reader, "%s has features outside the image: %lld.", address, (long long)shapes->outside);
    json_t *class;
    json_object_foreach(shapes->values, text, class) {
        if (json_integer_value(class) && !reader->occurs[json_integer_value(class)])
            labels_warn(reader, "Class %.60s covers the centre of no pixel.", text);
    }
}

static void release_shared(void *object) {
    struct shared_shapes *shared = object;
    for (int i = 0; i < MOST_SHARED; i++)
        scope_close(&shared->files[i].scope);
}

struct shared_shapes *labels_share_shapes(struct scope *scope, struct error *err) {
    struct shared_shapes *shared = SCOPE_NEW(scope, struct shared_shapes, 1, err);
    return shared && scope_defer(scope, release_shared, shared, err) ? shared : NULL;
}

static struct shapes *load_once(struct shared_shapes *shared, struct label_reader *reader,
                                struct error *err) {
    const char *layer = reader->file->variable, *crs = reader->image->georeference.crs;
    const char *key = scope_printf(reader->scope, err, "%s\n%s\n%s", reader->file->path, layer ? layer : "",
                                   crs ? crs : "");
    if (!key)
        return NULL;
    for (int i = 0; i < MOST_SHARED; i++)
        if (shared->files[i].shapes && strcmp(shared->files[i].key, key) == 0)
            return shared->files[i].shapes;
    struct shared_file *kept = &shared->files[shared->next++ % MOST_SHARED];
    scope_close(&kept->scope);
    kept->key = scope_printf(&kept->scope, err, "%s", key);
    return kept->shapes = kept->key ? label_features_load(&kept->scope, reader, err) : NULL;
}

bool labels_read_shapes(struct label_reader *reader, struct error *err) {
    const struct file *file = reader->file;
    if (!reader->image->georeference.has_transform)
        return FAIL(
            err, ERROR_INPUT, file->field,
            "%s holds polygons or points, but the image %s is not georeferenced, so they have no place in "
            "it. Georeference the image, or give a label raster of its size.",
            file->address, reader->image->file.address);
    struct shared_shapes *shared = reader->options->shared;
    struct shapes *shapes =
        shared ? load_once(shared, reader, err) : label_features_load(reader->scope, reader, err);
    if (!shapes)
        return false;
    shapes->reader = reader;
    reader->labels->by_name = shapes->names;
    reader->names = shapes->names;
    reader->name_count = shapes->names ? LABEL_MAX + 1 : 0;
    if (!burn(shapes, err))
        return false;
    if (shared)
        return true;
    if (!reader->classes)
        return refuse_miss(shapes, err);
    warn_of_losses(shapes);
    return true;
}
