/* MATLAB files of versions 5 to 7. The input follows the header's text and version. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rasters.h"

#include <stdio.h>

enum { DEFLATE_MOST_RATIO = 1032 };

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    char start[126];
    (void)snprintf(start, sizeof start, "%-124s", "MATLAB 5.0 MAT-file");
    start[size && *data == 'M' ? 124 : 125] = 1;
    struct file file = fuzz_file_after(scope, "cube.mat", start, sizeof start, data, size);
    struct strip strip;
    /* Version 7.3 is parsed by the HDF5 library. */
    if (!memmem(data, size, "HDF", 3))
        (void)fuzz_read_raster(scope, &file, size * DEFLATE_MOST_RATIO, &strip);
}
