/* NumPy's .npy. The input follows the signature. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rasters.h"

static const char SIGNATURE[] = "\x93NUMPY";

/* Whether the samples are those at `stored`, in that order of axes and of bytes. */
static bool has_layout(const struct strip *strip, const uint8_t *stored, bool fortran, bool swapped) {
    int size = sample_size(strip->type);
    for (int64_t y = 0; y < strip->rows; y++)
        for (int64_t x = 0; x < strip->width; x++)
            for (int64_t band = 0; band < strip->bands; band++) {
                int64_t index = fortran ? (band * strip->width + x) * strip->rows + y
                                        : (y * strip->width + x) * strip->bands + band;
                for (int i = 0; i < size; i++)
                    if (fuzz_sample(strip, x, y, band)[i] !=
                        stored[index * size + (swapped ? size - 1 - i : i)])
                        return false;
            }
    return true;
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    struct file file = fuzz_file_after(scope, "cube.npy", SIGNATURE, strlen(SIGNATURE), data, size);
    struct strip strip;
    if (!fuzz_read_raster(scope, &file, size, &strip))
        return;
    size_t begin = data[0] == 1 ? 4 : 6, length = data[2] | (size_t)data[3] << 8;
    const char *header = fuzz_text(scope, data + begin, length);
    bool found = false;
    for (int fortran = 0; fortran < 2; fortran++)
        for (int swapped = 0; swapped < 2; swapped++)
            found |= strstr(header, fortran ? "True" : "False") && strpbrk(header, swapped ? ">" : "<|=") &&
                     has_layout(&strip, data + begin + length, fortran, swapped);
    REQUIRE(found);
}
