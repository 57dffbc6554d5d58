#include "api/transfer.h"

#include "api/reply.h"
#include "base/common.h"
#include "storage/upload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { INWARD_BYTES = 512 << 10, OUTWARD_BYTES = 128 << 10 };

/* The bytes on their way between a connection and a disk. */
struct block {
    char *bytes;
    size_t size;
};

static bool allocate(struct request *request, struct block *block, size_t room, struct error *err) {
    if (block->bytes)
        return true;
    block->bytes = malloc(room);
    if (block->bytes && scope_defer(&request->scope, free, block->bytes, err))
        return true;
    block->bytes = NULL;
    return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for the transfer.");
}

static void write_block(void *context) {
    struct request *request = context;
    struct block *block = request->inward;
    struct error err;
    if (!upload_write(request->upload, block->bytes, block->size, &err))
        request->error = err;
    block->size = 0;
}

bool transfer_flush(struct request *request) {
    if (!request->inward || request->inward->size == 0 || request->error.kind != ERROR_NONE)
        return false;
    request_pause(request);
    loop_offload(&request->chore, write_block, request_resume, request);
    return true;
}

size_t transfer_take(struct request *request, const char *data, size_t size) {
    if (!request->inward)
        request->inward = SCOPE_NEW(&request->scope, struct block, 1, &request->error);
    struct block *block = request->inward;
    if (!block || !allocate(request, block, INWARD_BYTES, &request->error))
        return size;
    size = LESSER(size, INWARD_BYTES - block->size);
    memcpy(block->bytes + block->size, data, size);
    block->size += size;
    if (block->size == INWARD_BYTES)
        (void)transfer_flush(request);
    return size;
}

struct outflow {
    struct request *request;
    struct piece *pieces;
    struct piece wanted; /* what is being read into the block */
    struct block block;
    bool was_read;
};

static void read_block(void *context) {
    struct outflow *flow = context;
    ssize_t got =
        pread(flow->wanted.descriptor, flow->block.bytes, flow->wanted.size, (off_t)flow->wanted.offset);
    flow->block.size = (size_t)GREATER(got, 0);
}

static void on_block_read(void *context) {
    struct outflow *flow = context;
    flow->was_read = true;
    request_resume(flow->request);
}

/* libmicrohttpd asks only for positions below the total size, and for the same one again after a 0. */
static ssize_t give_pieces(void *context, uint64_t position, char *buffer, size_t room) {
    struct outflow *flow = context;
    flow->request->api->barren_turns = 0;
    const struct piece *piece = flow->pieces;
    for (; position >= piece->size; piece++)
        position -= piece->size;
    size_t size = LESSER(LESSER(room, OUTWARD_BYTES), piece->size - position);
    if (piece->text || flow->was_read) {
        size = piece->text ? size : LESSER(size, flow->block.size);
        memcpy(buffer, piece->text ? piece->text + position : flow->block.bytes, size);
        flow->was_read = false;
        return size ? (ssize_t)size : MHD_CONTENT_READER_END_WITH_ERROR;
    }
    /* What is already in memory needs no other thread. */
    flow->wanted = (struct piece){NULL, piece->descriptor, piece->offset + position, size};
    ssize_t got =
        preadv2(piece->descriptor, &(struct iovec){buffer, size}, 1, (off_t)flow->wanted.offset, RWF_NOWAIT);
    if (got > 0)
        return got;
    struct error ignored;
    if (flow->request->api->stopping || !allocate(flow->request, &flow->block, OUTWARD_BYTES, &ignored)) {
        got = pread(piece->descriptor, buffer, size, (off_t)flow->wanted.offset);
        return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
    }
    request_pause(flow->request);
    loop_offload(&flow->request->chore, read_block, on_block_read, flow);
    return 0;
}

bool transfer_reply(struct request *request, unsigned status, const char *media, const struct piece *pieces,
                    int count, struct error *err) {
    struct outflow *flow = SCOPE_NEW(&request->scope, struct outflow, 1, err);
    struct piece *kept = SCOPE_NEW(&request->scope, struct piece, count, err);
    if (!flow || !kept)
        return false;
    *flow = (struct outflow){.request = request, .pieces = memcpy(kept, pieces, count * sizeof *pieces)};
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].size;
    return reply_response(
        request, status, media,
        MHD_create_response_from_callback(size, CLAMP(size, 1, OUTWARD_BYTES), give_pieces, flow, NULL), err);
}
