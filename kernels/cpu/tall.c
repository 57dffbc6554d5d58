/* Tall matrices on the CPU: runs of rows are widened to float64 and given to BLAS. */
#include "kernels/cpu/cpu.h"

#include <cblas.h>
#include <stdlib.h>

enum { RUN = 256, MOST_SLICES = 32, PARTIAL_BYTES = 256 << 20 };

CPU_CLONES static void widen(struct tall tall, int64_t first, int rows, double *restrict out) {
    for (int64_t row = 0; row < rows; row++)
        for (int column = 0; column < tall.columns; column++)
            out[row * tall.columns + column] = tall.data[(first + row) * tall.stride + column];
}

static bool is_symmetric(const struct tall_gram *args) {
    return args->a.data == args->b.data && args->a.columns == args->b.columns;
}

/* Only the upper triangle of a symmetric result is written. */
static void gram_slice(const struct tall_gram *args, int64_t first, int64_t end, double *wide, double *sums) {
    int a = args->a.columns, b = args->b.columns;
    memset(sums, 0, sizeof *sums * a * b);
    for (; first < end; first += RUN) {
        int rows = (int)LESSER(RUN, end - first);
        widen(args->a, first, rows, wide);
        if (is_symmetric(args)) {
            cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, a, rows, 1, wide, a, 1, sums, a);
        } else {
            double *other = wide + (size_t)RUN * a;
            widen(args->b, first, rows, other);
            cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, a, b, rows, 1, wide, a, other, b, 1, sums,
                        b);
        }
    }
}

void cpu_tall_gram(struct stream *stream, const struct tall_gram *args) {
    int64_t a = args->a.columns, b = args->b.columns, each = a * b;
    int64_t slices = CLAMP(LESSER(args->rows / RUN, PARTIAL_BYTES / 8 / each), 1, MOST_SLICES);
    double *partial = cpu_scratch(stream, sizeof *partial * slices * each);
    if (!partial)
        return;
#pragma omp parallel if (slices > 1)
    {
        double *wide = cpu_scratch(stream, sizeof *wide * RUN * (a + b));
#pragma omp for schedule(dynamic)
        for (int64_t slice = 0; slice < slices; slice++)
            if (wide)
                gram_slice(args, args->rows * slice / slices, args->rows * (slice + 1) / slices, wide,
                           partial + slice * each);
        free(wide);
#pragma omp for schedule(dynamic, 4)
        for (int64_t i = 0; i < a; i++)
            for (int64_t slice = 1; slice < slices; slice++)
                for (int64_t j = 0; j < b; j++)
                    partial[i * b + j] += partial[slice * each + i * b + j];
    }
    for (int64_t i = 0; i < a; i++)
        for (int64_t j = 0; j < b; j++)
            args->sums[i * b + j] = (args->accumulate ? args->sums[i * b + j] : 0) +
                                    partial[is_symmetric(args) && j < i ? j * b + i : i * b + j];
    free(partial);
}

void cpu_tall_combine(struct stream *stream, const struct tall_combine *args) {
    int in = args->in.columns, out = args->out.columns;
#pragma omp parallel if (args->rows > RUN)
    {
        double *wide = cpu_scratch(stream, sizeof *wide * RUN * (in + out));
#pragma omp for schedule(dynamic)
        for (int64_t first = 0; first < args->rows; first += RUN) {
            if (!wide)
                continue;
            int rows = (int)LESSER(RUN, args->rows - first);
            double *result = wide + (size_t)RUN * in;
            widen(args->in, first, rows, wide);
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, out, in, 1, wide, in, args->weights,
                        out, 0, result, out);
            for (int64_t row = 0; row < rows; row++)
                for (int column = 0; column < out; column++)
                    args->out.data[(first + row) * args->out.stride + column] =
                        (float)result[row * out + column];
        }
        free(wide);
    }
}
