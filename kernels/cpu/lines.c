#include "kernels/cpu/cpu.h"

#include <string.h>

enum { PIECE_BYTES = 256 << 10 };

void cpu_lines_copy(struct stream *stream, const struct lines_copy *args) {
    (void)stream;
#pragma omp parallel for collapse(2) if (args->count * args->bytes > PIECE_BYTES)
    for (int64_t line = 0; line < args->count; line++)
        for (int64_t at = 0; at < args->bytes; at += PIECE_BYTES)
            memcpy((char *)args->to + line * args->to_step + at,
                   (const char *)args->from + line * args->from_step + at,
                   LESSER(PIECE_BYTES, args->bytes - at));
}
