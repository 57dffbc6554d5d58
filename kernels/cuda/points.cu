/* Gathering, measuring and transposing points on CUDA. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { THREADS = 256, WARPS = THREADS / WARP };

static __global__ void gather_kernel(const points_gather args) {
    int64_t i = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    const tall &out = args.out.values;
    if (i >= args.out.count)
        return;
    const float *in = args.in.data + args.indices[i] * args.in.stride;
    for (int band = threadIdx.x % WARP; band < out.columns; band += WARP)
        out.data[i * out.stride + band] = __ldg(in + band);
}

void cuda_points_gather(stream *stream, const points_gather *args) {
    gather_kernel<<<args->out.count / WARPS + 1, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

static __global__ void norms_kernel(const points_norms args) {
    int64_t i = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    if (i >= args.points.count)
        return;
    const float *point = points_row(&args.points, i);
    float sum = 0;
    for (int band = threadIdx.x % WARP; band < args.points.values.columns; band += WARP)
        sum += point[band] * point[band];
    sum = lanes_sum<WARP>(sum);
    if (threadIdx.x % WARP == 0)
        args.norms[i] = args.scale * sum;
}

void cuda_points_norms(stream *stream, const points_norms *args) {
    norms_kernel<<<args->points.count / WARPS + 1, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}

static __global__ void planes_kernel(const points_planes args) {
    int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    for (int k = 0; i < args.scores.count && k < args.scores.values.columns; k++)
        args.planes[k * args.scores.count + i] = points_plane_value(&args, i, k);
}

void cuda_points_planes(stream *stream, const points_planes *args) {
    planes_kernel<<<args->scores.count / THREADS + 1, THREADS, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
