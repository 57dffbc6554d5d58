#include "api/multipart.h"

#include "api/reply.h"
#include "api/transfer.h"

#include <sodium.h>
#include <string.h>

enum { BOUNDARY_BYTES = 16 };

static struct piece text_piece(const char *text) {
    return (struct piece){text, -1, 0, text ? strlen(text) : 0};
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
                      ? (struct piece){NULL, part->file->descriptor, 0, (uint64_t)part->file->status.st_size}
                      : text_piece(part->text);
    }
    *next++ = text_piece(closing);
    return transfer_reply(request, MHD_HTTP_OK, media, pieces, (int)(next - pieces), err);
}
