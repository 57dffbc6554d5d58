/* A small PNG of a raster, gathered from its strips as they pass. */
#pragma once
#include "workers/formats/raster.h"

/* Picks the bands to show: true colour where wavelengths allow. Returns how many, 1 or 3. */
int preview_choose_bands(const struct band_info *info, int bands, int chosen[3]);

/* One channel gives grey and three give colour, stretched between percentiles. With `classes`, the one
 * channel holds class numbers. No-data is transparent. */
struct preview *preview_create(struct scope *scope, int64_t width, int64_t height, int channels, bool classes,
                               struct error *err);

/* Takes one band of a strip in host memory for a channel. Several threads may add different rows at once. */
void preview_add(struct preview *preview, int channel, const struct strip *strip, int band, int64_t first_row,
                 double nodata);

/* The preview's rows that some rows of the raster fill, for processes that fill one preview between them. */
struct preview_rows {
    int64_t first, count;
    size_t row_bytes;
    int channels;
    void *values[3]; /* each channel's, from its row 0 */
};
struct preview_rows preview_rows_of(struct preview *preview, int64_t first_row, int64_t rows);

bool preview_save(struct preview *preview, const char *path, struct error *err);

/* A chequerboard of two previews of one shape, each with its own stretch. Where one has no data the other
 * shows. */
bool preview_save_chequered(struct preview *preview, const struct preview *other, const char *path,
                            struct error *err);
