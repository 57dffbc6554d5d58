#include "kernels/backend.h"
#include "kernels/cuda/library.cuh"
#include "kernels/cuda/memory.cuh"

#include <dlfcn.h>

/* A library stays loaded for the life of the worker. */
void *library_symbol(struct stream *stream, const char *file, const char *name) {
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol) {
        struct error failure;
        error_set(&failure, ERROR_UNAVAILABLE, NULL,
                  "The CUDA library %s did not load. Install it, add its folder to the server's "
                  "LD_LIBRARY_PATH, or run the job on the CPU.",
                  file);
        stream_fail(stream, &failure);
    }
    return symbol;
}

bool library_check(struct stream *stream, const char *library, int status, bool is_out_of_memory) {
    if (status == 0)
        return true;
    /* A fault of the GPU, which the library only passes on, is the better explanation. */
    (void)cuda_check(stream,
                     is_out_of_memory || memory_is_scarce() ? cudaErrorMemoryAllocation : cuda_fault(stream));
    struct error failure;
    error_set(&failure, ERROR_INTERNAL, NULL, "%s refused some work, with status %d.", library, status);
    stream_fail(stream, &failure);
    return false;
}
