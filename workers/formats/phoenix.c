/* MSTAR's Phoenix files: `Key= value` lines, any native header, big-endian float32 magnitudes, then phases.
 */
#include "base/common.h"
#include "workers/formats/chip_readers.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

static const char HEADER_END[] = "[EndofPhoenixHeader]";

/* `key` begins with its line's newline. -1 unless the rest of the line is one decimal number. */
static int64_t number_of(const char *header, const char *end, const char *key, int64_t absent) {
    const char *line = memmem(header, (size_t)(end - header), key, strlen(key));
    if (!line)
        return absent;
    const char *digits = line + strlen(key) + strspn(line + strlen(key), " \t");
    char *after = NULL;
    long long number = strtoll(digits, &after, 10);
    return isdigit((unsigned char)*digits) && after[strspn(after, " \t\r")] == '\n' && number <= INT32_MAX
               ? number
               : -1;
}

bool phoenix_decode(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                    struct chip *chip, struct error *err) {
    const char *end = strstr(bytes, HEADER_END);
    if (!end)
        return FAIL(err, ERROR_FILE, file->field, "%s is cut short within its Phoenix header.",
                    file->address);
    int64_t start = number_of(bytes, end, "\nPhoenixHeaderLength=", -1),
            native = number_of(bytes, end, "\nnative_header_length=", 0),
            width = number_of(bytes, end, "\nNumberOfColumns=", -1),
            height = number_of(bytes, end, "\nNumberOfRows=", -1);
    if (start < end + strlen(HEADER_END) - bytes || native < 0 || width < 1 || height < 1)
        return FAIL(err, ERROR_FILE, file->field,
                    "The Phoenix header of %s lacks a possible PhoenixHeaderLength, native_header_length, "
                    "NumberOfColumns or NumberOfRows.",
                    file->address);
    if (!chip_check_size(file, width, height, err))
        return false;
    start += native;
    /* A surplus that would hold another row or column means that the header describes some other layout. */
    int64_t pair = 2 * sizeof(float), needed = start + width * height * pair,
            surplus = (int64_t)size - needed;
    if (surplus < 0 || surplus >= LESSER(width, height) * pair)
        return FAIL(
            err, ERROR_FILE, file->field,
            "%s has %zu bytes, but its float32 magnitudes and phases need %lld: %s, or is not a target chip.",
            file->address, size, (long long)needed,
            surplus < 0 ? "it is cut short" : "it has a wrong header");
    if (!chip_allocate(scope, file, width, height, chip, err))
        return false;
    for (int64_t i = 0; i < width * height; i++) {
        uint32_t bits;
        memcpy(&bits, bytes + start + i * (int64_t)sizeof bits, sizeof bits);
        bits = be32toh(bits);
        memcpy(&chip->pixels[i], &bits, sizeof bits);
    }
    return true;
}
