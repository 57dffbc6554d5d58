/* Large bodies, in and out. Whatever might wait for a disk is done off the loop, a block at a time, while the
 * connection is suspended. */
#pragma once
#include "api/request.h"

/* Takes a part of the request's upload, and may suspend the request; a failed write becomes its error.
 * Returns how much it took. */
size_t transfer_take(struct request *request, const char *data, size_t size);

/* Writes what transfer_take still holds, and then the request goes on. False when there is nothing. */
bool transfer_flush(struct request *request);

/* A stretch of a reply's body: a text or, when that is NULL, a part of a file. */
struct piece {
    const char *text;
    int descriptor;
    uint64_t offset, size;
};

/* The pieces are copied; their texts and files must last as long as the request. */
bool transfer_reply(struct request *request, unsigned status, const char *media, const struct piece *pieces,
                    int count, struct error *err);
