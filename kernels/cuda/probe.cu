/* The probe on CUDA. */
#include "kernels/cuda/cuda.cuh"

static __global__ void probe_kernel(struct probe args) {
    int64_t step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < args.count; i += step)
        args.squares[i] = i * i;
}

void cuda_probe(struct stream *stream, const struct probe *args) {
    probe_kernel<<<cuda_of(stream)->processors, 256, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
