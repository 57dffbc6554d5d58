#include "kernels/cuda/cuda.cuh"

static __global__ void decide_kernel(const decide_classes args) {
    int64_t pixel = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel < (int64_t)args.rows * args.window.width)
        decide_pixel(&args, pixel % args.window.width, pixel / args.window.width);
}

void cuda_decide_classes(stream *stream, const decide_classes *args) {
    int64_t blocks = DIVIDE_UP((int64_t)args->rows * args->window.width, 128);
    decide_kernel<<<blocks, 128, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
