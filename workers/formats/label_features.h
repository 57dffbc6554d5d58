/* The polygons and points of a file of labels, in an image's CRS and with their class numbers. */
#pragma once
#include "base/json.h"
#include "workers/formats/label_readers.h"
#include "workers/formats/shapes.h"

#include <cpl_quad_tree.h>
#include <ogr_srs_api.h>

struct shapes {
    struct scope *scope;
    struct label_reader *reader; /* of the present image */
    OGRLayerH layer;             /* open only while the first image is labelled */
    int field;
    OGRCoordinateTransformationH projection; /* into the image's CRS, or NULL */
    struct box image_extent, own_extent;
    json_t *values;     /* each text in the field, with its class number once that is settled */
    const char **names; /* by class number, or NULL where the field holds numbers */
    /* Those that may touch the image or, in a shared file, all that have a place in its CRS: */
    OGRGeometryH *geometries;
    json_t **classes; /* members of `values` */
    int count, capacity;
    int64_t unclassed, outside;
    struct box kept_extent;
    CPLQuadTree *index; /* of a shared file; it holds pointers into `geometries` */
};

struct shapes *label_features_load(struct scope *scope, struct label_reader *reader, struct error *err);

static inline CPLRectObj rectangle(struct box box) {
    return (CPLRectObj){box.left, box.top, box.right, box.bottom};
}
