/* A warp to a sample. */
#include "kernels/cuda/cuda.cuh"
#include "kernels/cuda/tensor_core.cuh"

enum { WARPS = 4 };

static __global__ void sample_kernel(const chips_sample args) {
    const chip_form &form = args.form;
    int64_t index = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    int copies = chip_copies(&form), side = chip_side(&form), count = form.crop * form.crop;
    int lane = threadIdx.x % WARP;
    if (index >= (int64_t)args.count * copies)
        return;
    const float *__restrict__ corner =
        args.windows + index / copies * args.step * side * side + chip_copy_start(&form, index % copies);
    float *__restrict__ sample = args.samples + index * count;
    auto value = [&](int i) { return corner[i + i / form.crop * 2 * form.shift]; };
    float mean = 0, squares = 0;
    if (form.normalisation == CHIP_STANDARD) {
        for (int i = lane; i < count; i += WARP)
            mean += value(i);
        mean = lanes_sum<WARP>(mean) / count;
    }
#pragma unroll 8
    for (int i = lane; i < count; i += WARP)
        squares += (value(i) - mean) * (value(i) - mean);
    float scale = chip_scale(&form, lanes_sum<WARP>(squares));
#pragma unroll 8
    for (int i = lane; i < count; i += WARP)
        sample[i] = (value(i) - mean) * scale;
}

void cuda_chips_sample(stream *stream, const chips_sample *args) {
    int64_t blocks = DIVIDE_UP((int64_t)args->count * chip_copies(&args->form), WARPS);
    sample_kernel<<<blocks, WARPS * WARP, 0, cuda_of(stream)->handle>>>(*args);
    (void)cuda_check(stream, cudaGetLastError());
}
