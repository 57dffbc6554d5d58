/* Names and compares the places of rasters. */
#include "workers/formats/raster.h"

#include <cpl_conv.h>
#include <math.h>
#include <ogr_srs_api.h>
#include <string.h>

#define GRID_TOLERANCE 0.05 /* pixels, at the corners */

static void release_crs(void *crs) {
    OSRRelease(crs);
}

void *georeference_parse_crs(struct scope *scope, const char *wkt) {
    struct error ignored;
    OGRSpatialReferenceH crs = wkt ? OSRNewSpatialReference(wkt) : NULL;
    if (!crs || !scope_defer(scope, release_crs, crs, &ignored))
        return NULL;
    OSRSetAxisMappingStrategy(crs, OAMS_TRADITIONAL_GIS_ORDER);
    return crs;
}

/* Programs word one CRS in many ways, so two are compared by where they put points. */
static bool reproject(const char *from_wkt, const char *to_wkt, int count, double *x, double *y) {
    if (!from_wkt || !to_wkt || strcmp(from_wkt, to_wkt) == 0)
        return true;
    SCOPED struct scope local = {0};
    OGRSpatialReferenceH from = georeference_parse_crs(&local, from_wkt),
                         to = georeference_parse_crs(&local, to_wkt);
    if (!from || !to || OSRIsLocal(from) || OSRIsLocal(to) || OSRIsSame(from, to))
        return true;
    OGRCoordinateTransformationH transformation = OCTNewCoordinateTransformation(from, to);
    bool ok = transformation && OCTTransform(transformation, count, x, y, NULL);
    for (int i = 0; !transformation && i < count; i++)
        x[i] = NAN;
    OCTDestroyCoordinateTransformation(transformation);
    return ok;
}

const char *georeference_wgs84(void) {
    return SRS_WKT_WGS84_LAT_LONG;
}

struct affine georeference_affine(const struct georeference *georeference) {
    const double *t = georeference->transform;
    return (struct affine){t[1], t[2], t[0], t[4], t[5], t[3]};
}

static void apply_to_all(struct affine map, int count, double *x, double *y) {
    for (int i = 0; i < count; i++) {
        struct point moved = affine_apply(&map, x[i], y[i]);
        x[i] = isfinite(moved.x) ? moved.x : NAN;
        y[i] = isfinite(moved.y) ? moved.y : NAN;
    }
}

void georeference_convert(const struct georeference *from, const struct georeference *to, int count,
                          double *x, double *y) {
    apply_to_all(georeference_affine(from), count, x, y);
    (void)reproject(from->crs, to->crs, count, x, y); /* which leaves what it cannot convert infinite */
    apply_to_all(affine_invert(georeference_affine(to)), count, x, y);
}

static void find_corners(const struct georeference *georeference, int64_t width, int64_t height, double x[4],
                         double y[4]) {
    for (int i = 0; i < 4; i++) {
        x[i] = i & 1 ? (double)width : 0;
        y[i] = i & 2 ? (double)height : 0;
    }
    apply_to_all(georeference_affine(georeference), 4, x, y);
}

bool georeference_agrees(const struct georeference *a, const struct georeference *b, int64_t width,
                         int64_t height) {
    if (!a->has_transform || !b->has_transform)
        return true;
    double a_x[4], a_y[4], b_x[4], b_y[4];
    const double *t = b->transform;
    find_corners(a, width, height, a_x, a_y);
    find_corners(b, width, height, b_x, b_y);
    double tolerance = GRID_TOLERANCE * fmin(hypot(t[1], t[4]), hypot(t[2], t[5]));
    bool same = reproject(a->crs, b->crs, 4, a_x, a_y);
    for (int i = 0; i < 4; i++)
        same &= hypot(a_x[i] - b_x[i], a_y[i] - b_y[i]) <= tolerance;
    return same;
}

void georeference_name(const struct georeference *georeference, char *name, size_t capacity) {
    SCOPED struct scope local = {0};
    OGRSpatialReferenceH crs = georeference_parse_crs(&local, georeference->crs);
    if (crs && !OSRGetAuthorityCode(crs, NULL))
        (void)OSRAutoIdentifyEPSG(crs);
    const char *authority = crs ? OSRGetAuthorityName(crs, NULL) : NULL;
    const char *code = authority ? OSRGetAuthorityCode(crs, NULL) : NULL;
    const char *title = crs && OSRGetName(crs) ? OSRGetName(crs) : "";
    char *parameters = NULL;
    if (code)
        (void)snprintf(name, capacity, "%s:%s", authority, code);
    else if ((strcasecmp(title, "unnamed") == 0 || strcasecmp(title, "unknown") == 0) &&
             OSRExportToProj4(crs, &parameters) == OGRERR_NONE)
        (void)snprintf(name, capacity, "%s", parameters);
    else
        (void)snprintf(name, capacity, "%s", title);
    CPLFree(parameters);
}
