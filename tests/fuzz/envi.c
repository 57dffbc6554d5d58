/* ENVI headers. The input follows the header's first line; the data file is always the same. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rasters.h"

enum { DATA_BYTES = 241 }; /* a prime, so that a header that leaves some over is not refused for that */

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    uint8_t samples[DATA_BYTES];
    for (int i = 0; i < DATA_BYTES; i++)
        samples[i] = (uint8_t)i;
    (void)fuzz_file(scope, "cube.img", samples, sizeof samples);
    struct file file = fuzz_file_after(scope, "cube.hdr", "ENVI\n", 5, data, size);
    struct strip strip;
    if (!fuzz_read_raster(scope, &file, sizeof samples, &strip))
        return;
    /* No byte of the data is read twice, or made up. */
    bool seen[UINT8_MAX + 1] = {0};
    for (int64_t i = 0; i < strip.width * strip.rows * strip.bands * sample_size(strip.type); i++) {
        uint8_t byte = ((const uint8_t *)strip.data)[i];
        REQUIRE(byte < DATA_BYTES && !seen[byte]);
        seen[byte] = true;
    }
}
