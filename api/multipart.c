#include "api/multipart.h"

#include "api/reply.h"
#include "base/common.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_BYTES = 256 << 10, BOUNDARY_BYTES = 16 };

/* The body is a run of these, each a text or a whole file. */
struct piece {
    const char *text;
    int descriptor;
    uint64_t size;
};

/* libmicrohttpd asks only for positions below the total size. */
static ssize_t read_pieces(void *pieces, uint64_t position, char *buffer, size_t room) {
    const struct piece *piece = pieces;
    for (; position >= piece->size; piece++)
        position -= piece->size;
    size_t size = LESSER(room, piece->size - position);
    if (piece->text) {
        memcpy(buffer, piece->text + position, size);
        return (ssize_t)size;
    }
    ssize_t got = pread(piece->descriptor, buffer, size, (off_t)position);
    return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
}

static struct piece text_piece(const char *text) {
    return (struct piece){text, -1, text ? strlen(text) : 0};
}

bool multipart_reply(struct request *request, const struct part *parts, int count, struct error *err) {
    struct scope *scope = &request->scope;
    unsigned char random[BOUNDARY_BYTES];
    char boundary[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    (void)sodium_bin2hex(boundary, sizeof boundary, random, sizeof random);
    struct piece *pieces = SCOPE_NEW(scope, struct piece, 2 * count + 1, err), *next = pieces;
    const char *closing = scope_printf(scope, err, "\r\n--%s--\r\n", boundary);
    const char *media = scope_printf(scope, err, "multipart/related; boundary=%s; type=\"%.*s\"", boundary,
                                     (int)strcspn(parts->media, ";"), parts->media);
    if (!pieces || !closing || !media)
        return false;
    for (const struct part *part = parts; part < parts + count; part++) {
        const char *head =
            scope_printf(scope, err, "%s--%s\r\nContent-ID: %s\r\nContent-Type: %s%s%s\r\n\r\n",
                         part == parts ? "" : "\r\n", boundary, part->name, part->media,
                         part->url ? "\r\nContent-Location: " : "", part->url ? part->url : "");
        if (!head)
            return false;
        *next++ = text_piece(head);
        *next++ = part->file
                      ? (struct piece){NULL, part->file->descriptor, (uint64_t)part->file->status.st_size}
                      : text_piece(part->text);
    }
    *next++ = text_piece(closing);
    uint64_t size = 0;
    for (const struct piece *piece = pieces; piece < next; piece++)
        size += piece->size;
    return reply_response(request, MHD_HTTP_OK, media,
                          MHD_create_response_from_callback(size, BLOCK_BYTES, read_pieces, pieces, NULL),
                          err);
}
