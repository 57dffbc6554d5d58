/* What the two back ends have in common: a stream's first failure, and how each is found. */
#pragma once
#include "kernels/device.h"

/* The CUDA module's one exported symbol, a `const struct backend *`. */
#define BACKEND_SYMBOL "swathd_backend"

enum { FAILURE_NONE, FAILURE_CLAIMED, FAILURE_WRITTEN };

/* Keeps the failure if it is the stream's first. Safe from any thread. */
static inline void stream_fail(struct stream *stream, const struct error *failure) {
    int expected = FAILURE_NONE;
    if (!__atomic_compare_exchange_n(&stream->failure_state, &expected, FAILURE_CLAIMED, false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return;
    stream->failure = *failure;
    __atomic_store_n(&stream->failure_state, FAILURE_WRITTEN, __ATOMIC_RELEASE);
}

/* Only while no other thread uses the stream. */
static inline void stream_forget_failure(struct stream *stream) {
    stream->failure_state = FAILURE_NONE;
}

/* False, with the first failure in `err`, once there has been one. */
static inline bool stream_is_sound(struct stream *stream, struct error *err) {
    int state = FAILURE_CLAIMED;
    while (state == FAILURE_CLAIMED)
        state = __atomic_load_n(&stream->failure_state, __ATOMIC_ACQUIRE);
    if (state == FAILURE_WRITTEN)
        *err = stream->failure;
    return state == FAILURE_NONE;
}
