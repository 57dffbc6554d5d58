/* What the CPU bodies of the operations share. */
#pragma once
#include "kernels/device.h"

extern const struct backend cpu_backend;

#define X(name) void cpu_##name(struct stream *stream, const struct name *args);
DEVICE_OPERATIONS(X)
#undef X

/* Compiles a static function for AVX-512, for AVX2 with FMA and for any x86-64; the loader picks one.
 * Only EVERYWHERE functions are sure to be inlined into it, and so to share its instruction set.
 * ThreadSanitizer is not yet running when the loader picks, and clang 14 lacks these levels. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define CPU_CLONES __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define CPU_CLONES
#endif

/* Records a failure for device_wait to report, unless there is an earlier one. Safe from any thread. */
void cpu_fail(struct stream *stream, enum error_kind kind, const char *text);

/* Uninitialised memory, aligned to 64 bytes, for the caller to free(). NULL fails the stream. */
void *cpu_scratch(struct stream *stream, size_t bytes);

/* The processor's name, and the cores and memory that affinity and control groups leave this process. */
void cpu_describe(struct device_info *info);
