/* GEMM and the dense eigenproblem on the CPU. Single-threaded BLAS runs on tiles that the shape alone
 * decides, so the result is the same with any number of threads. */
#include "kernels/cpu/cpu.h"

#include <cblas.h>
#include <lapack.h>
#include <stdlib.h>

enum { TILE = 256, TILES_WANTED = 32, LEAST_DEPTH = 1024 };

static size_t element_size(const struct gemm *args) {
    return args->precision == PRECISION_F64 ? sizeof(double) : sizeof(float);
}

/* The tile of c at (row, column), from the terms `first` to `first + depth`. */
static void multiply_tile(const struct gemm *args, int item, int64_t row, int64_t column, int64_t first,
                          int64_t depth) {
    int64_t a_at = args->a_transposed ? first * args->a_stride + row : row * args->a_stride + first;
    int64_t b_at = args->b_transposed ? column * args->b_stride + first : first * args->b_stride + column;
    size_t size = element_size(args);
    const void *a = (const char *)args->a + size * (item * args->a_step + a_at);
    const void *b = (const char *)args->b + size * (item * args->b_step + b_at);
    void *c = (char *)args->c + size * (item * args->c_step + row * args->c_stride + column);
    int m = (int)LESSER(TILE, args->m - row), n = (int)LESSER(TILE, args->n - column);
    enum CBLAS_TRANSPOSE a_form = args->a_transposed ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE b_form = args->b_transposed ? CblasTrans : CblasNoTrans;
    if (args->precision == PRECISION_F64)
        cblas_dgemm(CblasRowMajor, a_form, b_form, m, n, depth, args->alpha, a, args->a_stride, b,
                    args->b_stride, args->beta, c, args->c_stride);
    else
        cblas_sgemm(CblasRowMajor, a_form, b_form, m, n, depth, (float)args->alpha, a, args->a_stride, b,
                    args->b_stride, (float)args->beta, c, args->c_stride);
}

static void add_slices(const struct gemm *args, const void *partial, int slices) {
    enum sample_type type = args->precision == PRECISION_F64 ? SAMPLE_F64 : SAMPLE_F32;
#pragma omp parallel for if (args->m * args->n > 4096)
    for (int64_t row = 0; row < args->m; row++)
        for (int64_t column = 0; column < args->n; column++) {
            int64_t at = row * args->c_stride + column;
            double sum = args->beta == 0 ? 0 : args->beta * sample_at(args->c, type, at);
            for (int slice = 0; slice < slices; slice++)
                sum += sample_at(partial, type, (slice * args->m + row) * args->n + column);
            if (type == SAMPLE_F64)
                ((double *)args->c)[at] = sum;
            else
                ((float *)args->c)[at] = (float)sum;
        }
}

/* A product of few tiles is also cut along k, into slices that are added up afterwards. */
void cpu_gemm(struct stream *stream, const struct gemm *given) {
    const struct gemm args = gemm_complete(*given);
    int64_t across = DIVIDE_UP(args.n, TILE), tiles = DIVIDE_UP(args.m, TILE) * across;
    if (tiles == 0)
        return;
    int slices = args.batch > 1 ? 1 : (int)GREATER(1, LESSER(TILES_WANTED / tiles, args.k / LEAST_DEPTH));
    struct gemm sliced = args;
    if (slices > 1) {
        sliced.c = cpu_scratch(stream, element_size(&args) * slices * args.m * args.n);
        sliced.beta = 0, sliced.a_step = sliced.b_step = 0;
        sliced.c_stride = args.n, sliced.c_step = args.m * args.n, sliced.batch = slices;
        if (!sliced.c)
            return;
    }
#pragma omp parallel for collapse(2) schedule(dynamic) if (tiles * sliced.batch > 1)
    for (int item = 0; item < sliced.batch; item++)
        for (int64_t tile = 0; tile < tiles; tile++) {
            int64_t slice = item % slices, first = args.k * slice / slices;
            multiply_tile(&sliced, item, tile / across * TILE, tile % across * TILE, first,
                          args.k * (slice + 1) / slices - first);
        }
    if (slices > 1) {
        add_slices(&args, sliced.c, slices);
        free(sliced.c);
    }
}

void cpu_symmetric_eigen(struct stream *stream, const struct symmetric_eigen *args) {
    int order = args->order, info = 0;
    int work_size = 1 + 64 * order + 2 * order * order, integer_size = 3 + 5 * order;
    double *work = cpu_scratch(stream, sizeof *work * ((size_t)work_size + integer_size));
    if (!work)
        return;
    LAPACK_dsyevd("V", "L", &order, args->matrix, &order, args->values, work, &work_size,
                  (int *)(work + work_size), &integer_size, &info);
    free(work);
    if (info)
        cpu_fail(stream, ERROR_INPUT, SYMMETRIC_EIGEN_FAILURE);
}
