/* NVIDIA's libraries are loaded on first use, since each costs start-up time and hundreds of megabytes.
 *
 *     auto create = LIBRARY_FUNCTION(stream, "libcufft.so." LIBRARY_TEXT(CUFFT_VER_MAJOR), cufftCreate); */
#pragma once
#include "kernels/cuda/cuda.cuh"

/* NULL fails the stream. */
void *library_symbol(struct stream *stream, const char *file, const char *name);

#define LIBRARY_QUOTE(text) #text
#define LIBRARY_TEXT(macro) LIBRARY_QUOTE(macro)
#define LIBRARY_FUNCTION(stream, file, name) \
    ((decltype(&name))library_symbol(stream, file, LIBRARY_TEXT(name)))

/* True for a status of 0. Anything else fails the stream. */
bool library_check(struct stream *stream, const char *library, int status, bool is_out_of_memory);
