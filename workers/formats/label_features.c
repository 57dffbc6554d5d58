#include "workers/formats/label_features.h"

#include "workers/formats/gdal_support.h"

#include <cpl_error.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void release_shapes(void *object) {
    struct shapes *shapes = object;
    for (int i = 0; i < shapes->count; i++)
        OGR_G_DestroyGeometry(shapes->geometries[i]);
    if (shapes->projection)
        OCTDestroyCoordinateTransformation(shapes->projection);
    if (shapes->index)
        CPLQuadTreeDestroy(shapes->index);
    json_decref(shapes->values);
}

/* A GeoPackage with no CRS names one that is "Undefined". */
static bool is_known(OGRSpatialReferenceH crs) {
    return crs && !OSRIsLocal(crs) && !(OSRGetName(crs) && strncasecmp(OSRGetName(crs), "undefined", 9) == 0);
}

static bool find_projection(struct shapes *shapes, struct error *err) {
    struct label_reader *reader = shapes->reader;
    const struct file *file = reader->file;
    OGRSpatialReferenceH own = OGR_L_GetSpatialRef(shapes->layer);
    OGRSpatialReferenceH wanted = georeference_parse_crs(reader->scope, reader->image->georeference.crs);
    if (!is_known(own) || !is_known(wanted)) {
        labels_warn(reader, "%s has no CRS, so the labels' coordinates were taken to be the image's own.",
                    is_known(own) ? reader->image->file.address : file->address);
        return true;
    }
    CPLErrorReset();
    return OSRIsSame(own, wanted) || (shapes->projection = OCTNewCoordinateTransformation(own, wanted)) ||
           gdal_fail(err, ERROR_INPUT, file, "is in a CRS that cannot be converted to the image's");
}

static struct box extent_of(OGRGeometryH geometry) {
    OGREnvelope envelope;
    OGR_G_GetEnvelope(geometry, &envelope);
    return (struct box){envelope.MinX, envelope.MinY, envelope.MaxX, envelope.MaxY};
}

static bool has_line(OGRGeometryH geometry) {
    if (wkbFlatten(OGR_G_GetGeometryType(geometry)) != wkbGeometryCollection)
        return OGR_G_GetDimension(geometry) == 1;
    bool has = false;
    for (int i = 0; i < OGR_G_GetGeometryCount(geometry); i++)
        has |= has_line(OGR_G_GetGeometryRef(geometry, i));
    return has;
}

static struct box joined(struct box a, struct box b) {
    return (struct box){fmin(a.left, b.left), fmin(a.top, b.top), fmax(a.right, b.right),
                        fmax(a.bottom, b.bottom)};
}

/* Keeps a copy, in the image's CRS, unless it lies clear of the only image. */
static void keep(struct shapes *shapes, OGRGeometryH original, json_t *class) {
    struct box own = extent_of(original), image = shapes->image_extent;
    shapes->own_extent = joined(shapes->own_extent, own);
    OGRGeometryH geometry = OGR_G_GetLinearGeometry(original, 0, NULL);
    bool placed =
        geometry && (!shapes->projection || OGR_G_Transform(geometry, shapes->projection) == OGRERR_NONE);
    own = placed ? extent_of(geometry) : own;
    bool touches = own.left <= image.right && own.right >= image.left && own.top <= image.bottom &&
                   own.bottom >= image.top;
    if (placed && isfinite(own.left + own.top + own.right + own.bottom) && isfinite(box_area(own)) &&
        (touches || shapes->reader->options->shared)) {
        OGR_G_AssignSpatialReference(geometry, NULL); /* it may outlast its layer */
        shapes->kept_extent = joined(shapes->kept_extent, own);
        shapes->classes[shapes->count] = class;
        shapes->geometries[shapes->count++] = geometry;
        return;
    }
    OGR_G_DestroyGeometry(geometry);
    shapes->outside++;
}

static bool take_feature(struct shapes *shapes, OGRFeatureH feature, struct error *err) {
    const struct file *file = shapes->reader->file;
    OGRGeometryH geometry = OGR_F_GetGeometryRef(feature);
    const char *text = OGR_F_GetFieldAsString(feature, shapes->field);
    if (!geometry || OGR_G_IsEmpty(geometry) || !OGR_F_IsFieldSetAndNotNull(feature, shapes->field) ||
        !*text) {
        shapes->unclassed++;
        return true;
    }
    if (has_line(geometry))
        return FAIL(
            err, ERROR_INPUT, file->field,
            "Feature %lld of %s is a line. Labels are polygons or points: close the line, or buffer it.",
            (long long)OGR_F_GetFID(feature), file->address);
    if (!json_object_get(shapes->values, text) &&
        json_object_set_new_nocheck(shapes->values, text, json_integer(0)))
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.", file->address);
    if (json_object_size(shapes->values) > LABEL_MAX)
        return FAIL(err, ERROR_TOO_LARGE, "class_field",
                    "The field of %s has more than %d different values. Does it hold the class?",
                    file->address, LABEL_MAX);
    if (shapes->count == shapes->capacity)
        return FAIL(err, ERROR_FILE, file->field, "%s is damaged: it has more features than it says.",
                    file->address);
    keep(shapes, geometry, json_object_get(shapes->values, text));
    return true;
}

static bool take_features(struct shapes *shapes, struct error *err) {
    struct label_reader *reader = shapes->reader;
    shapes->capacity = (int)GREATER(OGR_L_GetFeatureCount(shapes->layer, true), 0);
    shapes->geometries = SCOPE_NEW(shapes->scope, OGRGeometryH, (size_t)shapes->capacity, err);
    shapes->classes = SCOPE_NEW(shapes->scope, json_t *, (size_t)shapes->capacity, err);
    if (!shapes->geometries || !shapes->classes || !scope_defer(shapes->scope, release_shapes, shapes, err))
        return false;
    shapes->values = json_object();
    if (!find_projection(shapes, err))
        return false;
    OGR_L_ResetReading(shapes->layer);
    for (bool more = true; more;) {
        CPLErrorReset();
        OGRFeatureH feature = OGR_L_GetNextFeature(shapes->layer);
        bool ok = gdal_failed() ? gdal_fail(err, ERROR_FILE, reader->file, "is damaged or cut short")
                                : !feature || take_feature(shapes, feature, err);
        more = feature;
        OGR_F_Destroy(feature);
        if (!ok)
            return false;
    }
    return true;
}

static bool is_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    return end > text && !end[strspn(end, " ")];
}

static bool take_numbers(struct shapes *shapes, struct error *err) {
    const struct file *file = shapes->reader->file;
    const char *text;
    json_t *class;
    json_object_foreach(shapes->values, text, class) {
        double number;
        if (!is_number(text, &number) || !(number >= 0 && number <= LABEL_MAX) || number != (uint16_t)number)
            return FAIL(err, ERROR_INPUT, "class_field",
                        "%s has a feature of class %.40s. Classes are names, or whole numbers from 1 to %d.",
                        file->address, text, LABEL_MAX);
        if (number == 0)
            labels_warn(shapes->reader,
                        "%s has features of class 0, which means unlabelled. If it is a class, "
                        "renumber it.",
                        file->address);
        (void)json_integer_set(class, (json_int_t)number);
    }
    return true;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Names that earlier files did not have take the next numbers, in the order of their bytes. */
static bool number_names(struct shapes *shapes, struct error *err) {
    struct label_reader *reader = shapes->reader;
    json_t *known = reader->options->numbering ? reader->options->numbering
                                               : json_keep(reader->scope, json_object(), err);
    size_t count = 0;
    const char **sorted = SCOPE_NEW(reader->scope, const char *, json_object_size(shapes->values), err);
    const char **names = SCOPE_NEW(shapes->scope, const char *, LABEL_MAX + 1, err);
    if (!known || !sorted || !names)
        return false;
    for (void *at = json_object_iter(shapes->values); at; at = json_object_iter_next(shapes->values, at))
        sorted[count++] = json_object_iter_key(at);
    qsort((void *)sorted, count, sizeof *sorted, by_text);
    for (size_t i = 0; i < count; i++) {
        if (!json_object_get(known, sorted[i]))
            (void)json_object_set_new_nocheck(known, sorted[i],
                                              json_integer((json_int_t)json_object_size(known) + 1));
        json_int_t number = json_integer_value(json_object_get(known, sorted[i]));
        if (number < 1 || number > LABEL_MAX)
            return FAIL(err, ERROR_TOO_LARGE, "class_field", "The labels have more than %d class names.",
                        LABEL_MAX);
        (void)json_integer_set(json_object_get(shapes->values, sorted[i]), number);
        names[number] = sorted[i];
    }
    shapes->names = names;
    return true;
}

static bool number_classes(struct shapes *shapes, struct error *err) {
    double number;
    for (void *at = json_object_iter(shapes->values); at; at = json_object_iter_next(shapes->values, at))
        if (!is_number(json_object_iter_key(at), &number))
            return number_names(shapes, err);
    return take_numbers(shapes, err);
}

static void make_index(struct shapes *shapes) {
    CPLRectObj bounds = rectangle(shapes->kept_extent);
    shapes->index = CPLQuadTreeCreate(&bounds, NULL);
    /* With no limit, points in one place would be split without end. */
    CPLQuadTreeSetMaxDepth(shapes->index, GREATER(CPLQuadTreeGetAdvisedMaxDepth(shapes->count), 1));
    for (int i = 0; i < shapes->count; i++) {
        bounds = rectangle(extent_of(shapes->geometries[i]));
        CPLQuadTreeInsertWithBounds(shapes->index, (void *)&shapes->geometries[i], &bounds);
    }
}

struct shapes *label_features_load(struct scope *scope, struct label_reader *reader, struct error *err) {
    const struct file *file = reader->file;
    struct shapes *shapes = SCOPE_NEW(scope, struct shapes, 1, err);
    OGRLayerH layer = shapes ? shapes_open(reader->scope, file, err) : NULL;
    if (!layer)
        return NULL;
    *shapes = (struct shapes){scope,
                              reader,
                              layer,
                              shapes_find_field(layer, file, reader->options->class_field, err),
                              .image_extent = labels_raster_extent(reader->image),
                              BOX_EMPTY,
                              .kept_extent = BOX_EMPTY};
    if (shapes->field < 0 || !take_features(shapes, err) || !number_classes(shapes, err))
        return NULL;
    if (shapes->unclassed)
        labels_warn(reader, "%s has features with no shape or no class, which are left out: %lld.",
                    file->address, (long long)shapes->unclassed);
    if (reader->options->shared && shapes->count)
        make_index(shapes);
    return shapes;
}
