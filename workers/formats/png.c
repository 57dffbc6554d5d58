/* PNG's chunks around libdeflate's fastest level. */
#include "workers/formats/png.h"

#include "base/scope.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

enum { COLOUR_GREY = 0, COLOUR_RGB = 2, COLOUR_PALETTE = 3 };

static void write_chunk(FILE *stream, const char *type, const void *data, size_t size) {
    uint32_t length = htonl((uint32_t)size);
    uint32_t check = htonl(libdeflate_crc32(libdeflate_crc32(0, type, 4), data, size));
    (void)fwrite(&length, sizeof length, 1, stream);
    (void)fwrite(type, 4, 1, stream);
    (void)fwrite(data, 1, size, stream);
    (void)fwrite(&check, sizeof check, 1, stream);
}

static void free_compressor(void *compressor) {
    libdeflate_free_compressor(compressor);
}

static uint8_t *compress(struct scope *scope, const struct picture *picture, size_t *size,
                         struct error *err) {
    size_t row_bytes = (size_t)picture->width * (size_t)picture->channels;
    size_t bytes = (1 + row_bytes) * (size_t)picture->height;
    /* A photograph would shrink by a quarter, for ten times the time. */
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(picture->palette != NULL);
    if (!compressor)
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory left for a preview.");
    if (!scope_defer(scope, free_compressor, compressor, err))
        return NULL;
    size_t capacity = libdeflate_zlib_compress_bound(compressor, bytes);
    uint8_t *lines = SCOPE_NEW(scope, uint8_t, bytes + capacity, err);
    if (!lines)
        return NULL;
    for (size_t y = 0; y < (size_t)picture->height; y++) /* a line opens with its filter: 0, for none */
        memcpy(lines + y * (1 + row_bytes) + 1, picture->pixels + y * row_bytes, row_bytes);
    *size = libdeflate_zlib_compress(compressor, lines, bytes, lines + bytes, capacity);
    return lines + bytes;
}

bool png_write(const char *path, const struct picture *picture, struct error *err) {
    static const uint8_t zeros[6] = {0};
    SCOPED struct scope local = {0};
    size_t size;
    const uint8_t *data = compress(&local, picture, &size, err);
    if (!data)
        return false;
    uint8_t plain = picture->channels == 3 ? COLOUR_RGB : COLOUR_GREY;
    struct __attribute__((packed)) {
        uint32_t width, height;
        uint8_t depth, colour, compression, filter, interlace;
    } header = {htonl((uint32_t)picture->width),
                htonl((uint32_t)picture->height),
                8,
                picture->palette ? COLOUR_PALETTE : plain,
                0,
                0,
                0};
    FILE *stream = fopen(path, "wbe");
    bool ok = stream != NULL;
    if (stream) {
        (void)fputs("\x89PNG\r\n\x1a\n", stream);
        write_chunk(stream, "IHDR", &header, sizeof header);
        if (picture->palette)
            write_chunk(stream, "PLTE", picture->palette, (size_t)256 * 3);
        /* The alpha of the palette's first entry, or the transparent colour in 16 bits a channel. */
        write_chunk(stream, "tRNS", zeros, picture->palette ? 1 : 2 * (size_t)picture->channels);
        write_chunk(stream, "IDAT", data, size);
        write_chunk(stream, "IEND", zeros, 0);
        ok = !ferror(stream);
        ok &= fclose(stream) == 0;
    }
    return ok || FAIL(err, ERROR_STORAGE, NULL, "The preview could not be written: %s.", strerror(errno));
}
