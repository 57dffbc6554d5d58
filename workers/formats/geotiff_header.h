/* The part of a GeoTIFF that comes before its pixels. GDAL makes it, in memory; we say where the strips are.
 */
#pragma once
#include "workers/formats/geotiff.h"

/* An array of little-endian integers inside the header, one for each strip. */
struct strip_table {
    uint8_t *first;
    int item_size;
};

/* Strips are numbered band by band. */
struct geotiff_header {
    uint8_t *bytes;
    int64_t size;
    struct strip_table offsets, sizes;
};

bool geotiff_header_make(struct scope *scope, const struct geotiff_layout *layout, int64_t strip_rows,
                         struct geotiff_header *header, struct error *err);

void geotiff_header_place(struct geotiff_header *header, int64_t strip, int64_t offset, int64_t size);
