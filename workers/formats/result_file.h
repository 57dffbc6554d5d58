/* Writes a result's bytes at known places, megabytes at a time, and sends them on their way to the disk.
 * Where a function returns an int, that is an errno value, or 0 for success. */
#pragma once
#include "base/error.h"

#include <stdint.h>
#include <sys/uio.h>

struct result_file {
    int descriptor;          /* -1 while it is not open */
    _Atomic int32_t *filled; /* once it is reserved, the bytes written of each extent */
};

/* Pieces that follow one another, and wait to be written together. It starts zeroed. */
enum { RUN_PIECES = 256 };
struct run {
    int64_t begin, end;
    int count;
    struct iovec pieces[RUN_PIECES];
};

int result_file_create(struct result_file *file, const char *path);
int result_file_reserve(struct result_file *file, int64_t size);

/* The data must last until the run is flushed. Several threads may write, each with its own run. */
int result_file_add(struct result_file *file, struct run *run, const void *data, int64_t size,
                    int64_t offset);
int result_file_flush(struct result_file *file, struct run *run);

/* A network file system shows other hosts what was written, and reports its errors, at the close. */
int result_file_close(struct result_file *file);

int write_at(int descriptor, const void *data, int64_t size, int64_t offset);

/* True for 0. Any other cause becomes the job's error. */
bool result_check(int cause, struct error *err);
