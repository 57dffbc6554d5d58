/* MSTAR's Phoenix chips. */
#include "base/common.h"
#include "tests/fuzz/fuzz.h"
#include "workers/formats/chip_readers.h"

/* Whether the pixels are the big-endian floats at `bytes`, bit for bit. */
static bool pixels_lie_at(const struct chip *chip, const uint8_t *bytes) {
    const uint8_t *pixels = (const uint8_t *)chip->pixels;
    for (size_t i = 0; i < sizeof(float) * chip->width * chip->height; i++)
        if (pixels[i] != bytes[i ^ 3])
            return false;
    return true;
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    const struct file file = {.field = "input", .address = "/files/chip.000"};
    const char *text = fuzz_text(scope, data, size), mark[] = "[EndofPhoenixHeader]";
    struct chip chip;
    struct error err;
    if (!phoenix_decode(scope, &file, text, size, &chip, &err)) {
        fuzz_check_refusal(&err, "input");
        return;
    }
    REQUIRE(LESSER(chip.width, chip.height) > 0 && GREATER(chip.width, chip.height) <= CHIP_MAX_SIDE);
    /* The magnitudes follow the header, and the phases end within a row or a column of the file's end. */
    int64_t last = (int64_t)size - INT64_C(8) * chip.width * chip.height;
    int64_t first =
        GREATER(last - 8 * LESSER(chip.width, chip.height) + 1, strstr(text, mark) + strlen(mark) - text);
    while (first <= last && !pixels_lie_at(&chip, data + first))
        first++;
    REQUIRE(first <= last);
}
