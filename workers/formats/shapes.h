/* Opens a layer of GeoJSON, a GeoPackage or a shapefile. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

#include <ogr_api.h>

/* The file's only layer of shapes, or the one that follows '#'. It lasts until the scope closes. */
OGRLayerH shapes_open(struct scope *scope, const struct file *file, struct error *err);

/* The index of the named field, or with no name that of the only one; or -1. */
int shapes_find_field(OGRLayerH layer, const struct file *file, const char *name, struct error *err);
