/* MSTAR's Phoenix files: `Key= value` lines, any native header, big-endian float32 magnitudes, then phases.
 */
#include "workers/formats/chip_readers.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* `key` begins with its line's newline. Numbers are decimal, leading zeros or not. -1 for none. */
static int64_t number_of(const char *header, const char *end, const char *key) {
    const char *line = memmem(header, (size_t)(end - header), key, strlen(key));
    char *after = NULL;
    long long number = line ? strtoll(line + strlen(key), &after, 10) : -1;
    return line && after > line + strlen(key) && number >= 0 && number <= INT32_MAX ? number : -1;
}

bool phoenix_decode(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                    struct chip *chip, struct error *err) {
    const char *end = strstr(bytes, "[EndofPhoenixHeader]");
    if (!end)
        return FAIL(err, ERROR_FILE, file->field, "%s is cut short within its Phoenix header.",
                    file->address);
    int64_t start = number_of(bytes, end, "\nPhoenixHeaderLength="),
            native = number_of(bytes, end, "\nnative_header_length="),
            width = number_of(bytes, end, "\nNumberOfColumns="),
            height = number_of(bytes, end, "\nNumberOfRows=");
    if (start <= end - bytes || width < 1 || height < 1)
        return FAIL(err, ERROR_FILE, file->field,
                    "The Phoenix header of %s lacks a possible PhoenixHeaderLength, NumberOfColumns or "
                    "NumberOfRows.",
                    file->address);
    if (!chip_allocate(scope, file, width, height, chip, err))
        return false;
    start += native > 0 ? native : 0;
    int64_t needed = start + 2 * width * height * (int64_t)sizeof(float);
    if ((int64_t)size < needed)
        return FAIL(
            err, ERROR_FILE, file->field,
            "%s has %zu bytes, but its float32 magnitudes and phases need %lld: it is cut short, or is "
            "not a target chip.",
            file->address, size, (long long)needed);
    for (int64_t i = 0; i < width * height; i++) {
        uint32_t bits;
        memcpy(&bits, bytes + start + i * (int64_t)sizeof bits, sizeof bits);
        bits = be32toh(bits);
        memcpy(&chip->pixels[i], &bits, sizeof bits);
    }
    return true;
}
