/* The CUDA back end's memory: the device's stream-ordered pool, and a cache of pinned host buffers. */
#pragma once
#include "kernels/cuda/cuda.cuh"

/* Once, before any allocation. */
cudaError_t memory_start(size_t device_bytes);

/* As in struct backend. */
void *memory_allocate(struct stream *stream, size_t bytes, bool pinned, struct error *err);
void memory_release(struct stream *stream, void *memory, bool pinned);
int64_t memory_trim(void);
int64_t memory_free_bytes(void);

/* Whether so little is free that a library may fail for it, whatever cause it gives. */
bool memory_is_scarce(void);
