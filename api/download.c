#include "api/download.h"

#include "api/range.h"
#include "api/reply.h"
#include "api/transfer.h"
#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No type that a browser would run: users' files must stay data. */
static const char *media_of(const struct place *place) {
    static const struct {
        const char *ending, *media;
    } known[] = {{".tif", "image/tiff"},      {".tiff", "image/tiff"}, {".png", "image/png"},
                 {".jpg", "image/jpeg"},      {".jp2", "image/jp2"},   {".json", MEDIA_JSON},
                 {".zip", "application/zip"}, {".txt", "text/plain"},  {".hdr", "text/plain"},
                 {".csv", "text/csv"}};
    const char *ending = strrchr(place->path, '.');
    for (int i = 0; !place->media && ending && i < COUNT_OF(known); i++)
        if (strcasecmp(ending, known[i].ending) == 0)
            return known[i].media;
    return place->media ? place->media : MEDIA_BYTES;
}

static bool reply_span(struct request *request, unsigned status, const struct place *place, uint64_t first,
                       uint64_t end, struct error *err) {
    struct piece piece = {NULL, place->descriptor, first, end - first};
    return transfer_reply(request, status, media_of(place), &piece, 1, err);
}

bool download_reply(struct request *request, const struct place *place, struct error *err) {
    const struct stat *file = &place->status;
    uint64_t size = (uint64_t)file->st_size, first = 0, end = size;
    char tag[80];
    (void)snprintf(tag, sizeof tag, "\"%jx-%" PRIx64 "-%jx.%lx\"", (uintmax_t)file->st_ino, size,
                   (uintmax_t)file->st_mtim.tv_sec, (unsigned long)file->st_mtim.tv_nsec);
    if (!reply_header(request, err, MHD_HTTP_HEADER_ETAG, "%s", tag) ||
        !reply_header(request, err, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes") ||
        !reply_header(request, err, "X-Content-Type-Options", "nosniff"))
        return false;
    if (!request->reading)
        return reply_span(request, MHD_HTTP_OK, place, 0, size, err);
    const char *known = request_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH);
    if (known && (strstr(known, tag) || strcmp(known, "*") == 0))
        return reply_span(request, MHD_HTTP_NOT_MODIFIED, place, 0, size, err);
    const char *range = request_header(request, MHD_HTTP_HEADER_RANGE);
    const char *condition = request_header(request, MHD_HTTP_HEADER_IF_RANGE);
    if (!range || (condition && strcmp(condition, tag) != 0) || !range_parse(range, size, &first, &end))
        return reply_span(request, MHD_HTTP_OK, place, 0, size, err);
    if (first == end)
        return reply_header(request, err, MHD_HTTP_HEADER_CONTENT_RANGE, "bytes */%" PRIu64, size) &&
               FAIL(err, ERROR_RANGE, "Range",
                    "The range lies outside the file, which has %" PRIu64 " bytes.", size);
    return reply_header(request, err, MHD_HTTP_HEADER_CONTENT_RANGE, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                        first, end - 1, size) &&
           reply_span(request, MHD_HTTP_PARTIAL_CONTENT, place, first, end, err);
}
