/* Training on CUDA. A step is two kernels, for any shape and any number of networks: in the first, each block
 * takes a few samples forward and back; in the second, each warp finds one tile's gradient and updates it.
 * Nothing spins on another block, so jobs can share the GPU, and every sum has a fixed order.
 *
 * From compute capability 9.0 each kernel starts while the one before it still runs, and does what it can
 * before waiting for that one's results. */
#pragma once
#include "kernels/cuda/cnn_packed.cuh"

enum { RECORDS_AT_ONCE = 128 };
static constexpr float ERROR_SCALE = 64; /* keeps small errors within a half's normal range */

/* The halves that a sample leaves for the update: its features, then these. */
struct record {
    int hidden, hidden_errors, score_errors;
    int size;
};

/* What the two kernels share. */
struct training {
    cnn_train args;
    cnn_plan plan;
    struct record record;
    int blocks; /* of the first kernel, per network */
    int rows;   /* the batch, rounded up to RECORDS_AT_ONCE with records of zeros */
    uint4 *packed;
    __half *records;         /* [networks][rows][record.size] */
    float *losses;           /* [networks][rows] */
    float *filter_gradients; /* [networks][blocks][filters][stride] */
};

/* Queues the second kernel. */
bool cnn_update(stream *stream, const training &t, int step, bool overlaps);

static __device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

static __device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* With `overlaps`, the kernel may start when the one before lets it. */
template <typename Kernel, typename... Arguments>
static bool launch(stream *stream, Kernel kernel, dim3 blocks, int threads, size_t shared_bytes,
                   bool overlaps, const Arguments &...arguments) {
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {blocks,   dim3(threads), shared_bytes, cuda_of(stream)->handle,
                                 &overlap, overlaps};
    return cuda_check(stream, cudaLaunchKernelEx(&config, kernel, arguments...));
}
