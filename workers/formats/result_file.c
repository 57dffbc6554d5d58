#include "workers/formats/result_file.h"

#include "base/common.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXTENT_BYTES = 1 << 20, RUN_BYTES = 4 << 20 };

bool result_check(int cause, struct error *err) {
    if (cause == ENOSPC || cause == EDQUOT)
        return FAIL(err, ERROR_STORAGE, NULL,
                    "The server's disk has no room for the result. Delete files or jobs, and try again.");
    return !cause || FAIL(err, cause == ENOMEM ? ERROR_MEMORY : ERROR_STORAGE, NULL,
                          "The result could not be written: %s.", strerror(cause));
}

/* Uses up the pieces. */
static int write_pieces(int file, struct iovec *pieces, int count, int64_t offset) {
    while (count > 0) {
        ssize_t step = pwritev(file, pieces, count, offset);
        if (step < 0 && errno != EINTR)
            return errno;
        size_t done = GREATER(step, 0);
        for (offset += (int64_t)done; count > 0 && done >= pieces->iov_len; count--)
            done -= pieces++->iov_len;
        if (count > 0)
            *pieces = (struct iovec){(char *)pieces->iov_base + done, pieces->iov_len - done};
    }
    return 0;
}

int write_at(int descriptor, const void *data, int64_t size, int64_t offset) {
    return write_pieces(descriptor, &(struct iovec){(void *)data, (size_t)size}, 1, offset);
}

int result_file_create(struct result_file *file, const char *path) {
    file->descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file->descriptor < 0 ? errno : 0;
}

/* Reserving the space finds a full disk before the work is done, and makes the writes cheaper. Where that
 * cannot be done the file still needs its size: past the end, an NFS client pads what it writes with zeros,
 * over the rows of another host. */
int result_file_reserve(struct result_file *file, int64_t size) {
    if (!(file->filled = calloc((size_t)DIVIDE_UP(size, EXTENT_BYTES), sizeof *file->filled)))
        return ENOMEM;
    if (fallocate(file->descriptor, 0, 0, size) == 0)
        return 0;
    return (errno == EOPNOTSUPP || errno == EINTR) && ftruncate(file->descriptor, size) == 0 ? 0 : errno;
}

/* Sends the extents that a write completes on their way to the disk, which leaves little for the job's sync.
 */
static void write_behind(struct result_file *file, int64_t begin, int64_t end) {
    int64_t first = end, last = begin;
    for (int64_t at = begin / EXTENT_BYTES * EXTENT_BYTES; file->filled && at < end; at += EXTENT_BYTES) {
        int32_t added = (int32_t)(LESSER(end, at + EXTENT_BYTES) - GREATER(begin, at));
        int32_t filled = atomic_fetch_add(&file->filled[at / EXTENT_BYTES], added) + added;
        if (filled == EXTENT_BYTES)
            first = LESSER(first, at), last = at + EXTENT_BYTES;
    }
    if (first < last)
        (void)sync_file_range(file->descriptor, first, last - first, SYNC_FILE_RANGE_WRITE);
}

int result_file_flush(struct result_file *file, struct run *run) {
    int cause = write_pieces(file->descriptor, run->pieces, run->count, run->begin);
    write_behind(file, run->begin, run->end);
    run->begin = run->end, run->count = 0;
    return cause;
}

int result_file_add(struct result_file *file, struct run *run, const void *data, int64_t size,
                    int64_t offset) {
    int cause = 0;
    for (int64_t done = 0; !cause && done < size; done += EXTENT_BYTES) {
        if (offset + done != run->end || run->count == RUN_PIECES || run->end - run->begin >= RUN_BYTES) {
            cause = result_file_flush(file, run);
            run->begin = offset + done;
        }
        int64_t piece = LESSER(EXTENT_BYTES, size - done);
        run->pieces[run->count++] = (struct iovec){(char *)data + done, (size_t)piece};
        run->end = offset + done + piece;
    }
    return cause;
}

int result_file_close(struct result_file *file) {
    int cause = file->descriptor < 0 || close(file->descriptor) == 0 ? 0 : errno;
    free(file->filled);
    *file = (struct result_file){-1, NULL};
    return cause;
}
