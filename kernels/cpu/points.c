/* Gathering, measuring and transposing points on the CPU. */
#include "kernels/cpu/cpu.h"

enum { RUN = 1024 };

void cpu_points_gather(struct stream *stream, const struct points_gather *args) {
    (void)stream;
    struct tall out = args->out.values;
#pragma omp parallel for schedule(dynamic, RUN)
    for (int64_t i = 0; i < args->out.count; i++)
        memcpy(out.data + i * out.stride, args->in.data + args->indices[i] * args->in.stride,
               sizeof(float) * out.columns);
}

void cpu_points_norms(struct stream *stream, const struct points_norms *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic, RUN)
    for (int64_t i = 0; i < args->points.count; i++) {
        const float *point = points_row(&args->points, i);
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int band = 0; band < args->points.values.columns; band++)
            sum += (double)point[band] * point[band];
        args->norms[i] = (float)(args->scale * sum);
    }
}

CPU_CLONES static void fill_planes(const struct points_planes args, int64_t first, int64_t end) {
    for (int k = 0; k < args.scores.values.columns; k++)
#pragma omp simd
        for (int64_t i = first; i < end; i++)
            args.planes[k * args.scores.count + i] = points_plane_value(&args, i, k);
}

void cpu_points_planes(struct stream *stream, const struct points_planes *args) {
    (void)stream;
#pragma omp parallel for schedule(guided)
    for (int64_t first = 0; first < args->scores.count; first += RUN)
        fill_planes(*args, first, LESSER(first + RUN, args->scores.count));
}
