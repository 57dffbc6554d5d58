/* raster-dump ROWS FILE...: reads each raster in strips, and writes FILE.whole, FILE.overlapping and
 * FILE.concurrent, each as rows x columns x bands of doubles with NaN for no-data, for tests to compare. */
#include "workers/formats/formats.h"
#include "workers/formats/raster.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool copy_strip(struct raster *raster, int64_t first, int64_t rows, double *cube) {
    SCOPED struct scope local = {0};
    struct error err;
    struct strip strip = raster_strip(raster, LESSER(rows, raster->height - first), NULL);
    if (!(strip.data = scope_alloc(&local, (size_t)strip_bytes(&strip), 1, &err)) ||
        !raster_read(raster, first, strip.rows, strip.data, &err))
        return (void)fprintf(stderr, "%s\n", err.detail), false;
    struct strides strides = strip_strides(&strip);
    double *to = cube + first * raster->width * raster->bands;
    for (int64_t y = 0; y < strip.rows; y++)
        for (int64_t x = 0; x < strip.width; x++)
            for (int band = 0; band < strip.bands; band++) {
                double sample =
                    sample_at(strip.data, strip.type, y * strides.y + x * strides.x + band * strides.band);
                *to++ = sample_is_valid(sample, raster->coding[band].nodata) ? sample : NAN;
            }
    return true;
}

static bool dump(const char *path, const char *way, int64_t rows, int64_t overlap, int threads) {
    SCOPED struct scope local = {0};
    struct error err;
    struct raster *raster =
        raster_open(&local, &(struct file){.address = "/files/raster", .path = path}, &err);
    size_t count = raster ? (size_t)(raster->width * raster->height * raster->bands) : 0;
    double *cube = raster ? SCOPE_NEW(&local, double, count, &err) : NULL;
    const char *name = cube ? scope_printf(&local, &err, "%s.%s", path, way) : NULL;
    if (!name)
        return (void)fprintf(stderr, "%s\n", err.detail), false;
    bool ok = true;
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(&& : ok)
    for (int64_t first = 0; first < raster->height; first += rows)
        ok = ok && copy_strip(raster, first, rows + overlap, cube);
    FILE *stream = fopen(name, "wbe");
    ok = ok && stream && fwrite(cube, sizeof *cube, count, stream) == count;
    return stream && fclose(stream) == 0 && ok;
}

int main(int count, char **arguments) {
    formats_start();
    int64_t rows = count > 2 ? strtol(arguments[1], NULL, 10) : 0;
    bool ok = rows > 0;
    for (int i = 2; ok && i < count; i++)
        ok = dump(arguments[i], "whole", RASTER_MAX_SIDE, 0, 1) &&
             dump(arguments[i], "overlapping", rows, 2, 1) && dump(arguments[i], "concurrent", rows, 0, 3);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
