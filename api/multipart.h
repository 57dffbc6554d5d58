/* A multipart/related reply, streamed from the parts' files. */
#pragma once
#include "api/request.h"
#include "storage/address.h"

/* The content is the file, or else the text, or else lies at the URL. All must last as long as the request.
 */
struct part {
    const char *name, *media;
    const struct place *file;
    const char *text, *url;
};

bool multipart_reply(struct request *request, const struct part *parts, int count, struct error *err);
