/* Classic netCDF. The input follows the letters of the signature. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rasters.h"

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    struct file file = fuzz_file_after(scope, "cube.nc", "CDF", 3, data, size);
    struct strip strip;
    /* netCDF-4 is parsed by the HDF5 library. */
    if (!memmem(data, size, "HDF", 3))
        (void)fuzz_read_raster(scope, &file, size + 3, &strip);
}
