/* What the CUDA bodies of the operations share. Launch on cuda_of(stream)->handle, follow each launch with
 * cuda_check(stream, cudaGetLastError()), and never synchronise the whole device. */
#pragma once
#include "kernels/device.h"

#include <cuda_runtime.h>
#include <pthread.h>

struct cuda_stream {
    struct stream base;
    cudaStream_t handle;
    int processors, capability; /* as in struct device_info */
    size_t shared_limit;        /* bytes of shared memory that a block may opt in to */
    pthread_mutex_t marker_lock;
    struct marker *markers, *idle_markers;
    pthread_mutex_t library_lock; /* over the handles, which are made on first use */
    struct cublasContext *blas;
    struct cusolverDnContext *solver;
};

static inline struct cuda_stream *cuda_of(struct stream *stream) {
    return (struct cuda_stream *)stream;
}

#define X(name) void cuda_##name(struct stream *stream, const struct name *args);
DEVICE_OPERATIONS(X)
#undef X

/* dots[i * stride + j] = a's point i . b's point j, in float32. */
void cuda_dots(struct stream *stream, struct points a, struct points b, float *dots, int64_t stride);

/* Destroys the stream's cuBLAS and cuSOLVER handles. */
void cuda_algebra_close(struct stream *stream);

/* True for cudaSuccess. Anything else is kept for device_wait to report, unless there is an earlier failure.
 * Safe from any thread. */
bool cuda_check(struct stream *stream, cudaError_t status);

/* The fault that has ruined the context, and so fails every call; or cudaSuccess. */
cudaError_t cuda_fault(struct stream *stream);

/* Device memory for an operation's own use; NULL fails the stream. Give it back with cuda_scratch_free as
 * soon as the work that uses it is queued. */
void *cuda_scratch(struct stream *stream, size_t bytes);
void cuda_scratch_free(struct stream *stream, void *memory);
