#include "kernels/cuda/cuda.cuh"

/* CUDA's own copy of lines takes steps below 2 GiB. */
void cuda_lines_copy(stream *stream, const lines_copy *args) {
    if (args->count > 1 && GREATER(args->to_step, args->from_step) < INT32_MAX) {
        (void)cuda_check(stream,
                         cudaMemcpy2DAsync(args->to, args->to_step, args->from, args->from_step, args->bytes,
                                           args->count, cudaMemcpyDefault, cuda_of(stream)->handle));
        return;
    }
    for (int64_t line = 0; line < args->count; line++)
        stream->backend->copy(stream, (char *)args->to + line * args->to_step,
                              (const char *)args->from + line * args->from_step, args->bytes);
}
