/* Tall matrices on the CPU: runs of rows are multiplied in the cache, as a rule widened to float64. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"
#include "kernels/cpu/whole_gram.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

enum { RUN = WHOLE_GRAM_ROWS, MOST_SLICES = 32, PARTIAL_BYTES = 256 << 20, GAP = 4 };

/* Rows with little between them are widened as one. */
static int64_t wide_stride(struct tall tall) {
    return tall.stride <= tall.columns + GAP ? tall.stride : tall.columns;
}

static size_t wide_size(struct tall tall) {
    return RUN * wide_stride(tall) + NARROW_DOUBLES;
}

/* The zeros at the end are for a product to read past the last row. */
CPU_CLONES static void widen(struct tall tall, int64_t first, int rows, double *restrict out) {
    int64_t stride = wide_stride(tall), size = (rows - 1) * stride + tall.columns;
    bool as_one = stride == tall.stride;
    for (int64_t row = 0; row < (as_one ? 1 : rows); row++)
        for (int64_t i = 0; i < (as_one ? size : tall.columns); i++)
            out[row * stride + i] = tall.data[(first + row) * tall.stride + i];
    memset(out + size, 0, sizeof *out * NARROW_DOUBLES);
}

static bool is_symmetric(const struct tall_gram *args) {
    return args->a.data == args->b.data && args->a.columns == args->b.columns;
}

/* sums[a.columns][b.columns, rounded up]. Of a symmetric result, only the upper triangle is sure to be there.
 */
static void gram_slice(const struct tall_gram *args, int64_t first, int64_t end, double *wide, double *sums) {
    int64_t a = args->a.columns, b = ROUND_UP(args->b.columns, NARROW_DOUBLES);
    double *other = is_symmetric(args) ? wide : wide + wide_size(args->a);
    memset(sums, 0, sizeof *sums * a * b);
    for (int64_t row = first; row < end;) {
        int rows = (int)LESSER(RUN, end - row);
        struct tall run = {args->a.data + row * args->a.stride, args->a.columns, args->a.stride};
        int taken = other == wide ? whole_gram_add(run, rows, wide, sums, b) : 0;
        if (taken) {
            row += taken;
            continue;
        }
        widen(args->a, row, rows, wide);
        if (other != wide)
            widen(args->b, row, rows, other);
        for (int64_t i = 0; i < a; i += NARROW_ROWS) {
            int64_t j = other == wide ? i - i % NARROW_DOUBLES : 0;
            NARROW_PRODUCT((int)LESSER(NARROW_ROWS, a - i), (int)(b - j), rows, wide + i, 1,
                           wide_stride(args->a), other + j, wide_stride(args->b), sums + i * b + j, b, true,
                           NARROW_F64);
        }
        row += rows;
    }
}

CPU_CLONES static void add_slices(double *restrict sums, int64_t count, int64_t slices, int64_t step) {
    for (int64_t slice = 1; slice < slices; slice++)
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] += sums[slice * step + i];
}

void cpu_tall_gram(struct stream *stream, const struct tall_gram *args) {
    int64_t a = args->a.columns, b = args->b.columns, stride = ROUND_UP(b, NARROW_DOUBLES), each = a * stride;
    int64_t slices = CLAMP(LESSER(args->rows / RUN, PARTIAL_BYTES / 8 / each), 1, MOST_SLICES);
    double *partial = cpu_scratch(stream, sizeof *partial * slices * each);
    if (!partial)
        return;
#pragma omp parallel if (slices > 1)
    {
        double *wide = cpu_scratch(stream, GREATER(sizeof *wide * (wide_size(args->a) + wide_size(args->b)),
                                                   whole_gram_room(args->a.columns)));
#pragma omp for schedule(dynamic)
        for (int64_t slice = 0; slice < slices; slice++)
            if (wide)
                gram_slice(args, args->rows * slice / slices, args->rows * (slice + 1) / slices, wide,
                           partial + slice * each);
        free(wide);
#pragma omp for schedule(dynamic, 4)
        for (int64_t i = 0; i < a; i++) {
            int64_t j = is_symmetric(args) ? i : 0;
            add_slices(partial + i * stride + j, b - j, slices, each);
        }
    }
    for (int64_t i = 0; i < a; i++)
        for (int64_t j = 0; j < b; j++)
            args->sums[i * b + j] = (args->accumulate ? args->sums[i * b + j] : 0) +
                                    partial[is_symmetric(args) && j < i ? j * stride + i : i * stride + j];
    free(partial);
}

CPU_CLONES static void narrow(const double *restrict wide, int64_t first, int rows, struct tall tall) {
    bool as_one = tall.stride == tall.columns;
    for (int64_t row = 0; row < (as_one ? 1 : rows); row++)
        for (int64_t i = 0; i < (as_one ? rows * tall.stride : tall.columns); i++)
            tall.data[(first + row) * tall.stride + i] = (float)wide[row * tall.columns + i];
}

/* Without fused multiplication, products that overflow both ways sum to NaN, which would pass for no-data. */
CPU_CLONES static void take_columns(const float *restrict from, int pitch, int rows, struct tall to) {
    for (int64_t row = 0; row < rows; row++)
#pragma omp simd
        for (int column = 0; column < to.columns; column++) {
            float sum = from[row * pitch + column];
            to.data[row * to.stride + column] = sum == sum ? sum : INFINITY;
        }
}

static void combine_floats(struct stream *stream, const struct tall_combine *args) {
    enum { ROWS = 4 * NARROW_ROWS };
    int in = args->in.columns, out = args->out.columns, pitch = ROUND_UP(out, NARROW_COLUMNS);
    float *weights = cpu_scratch(stream, sizeof *weights * in * pitch);
    if (!weights)
        return;
    for (int64_t k = 0; k < in; k++)
        for (int j = 0; j < pitch; j++)
            weights[k * pitch + j] = j < out ? (float)args->weights[k * out + j] : 0;
#pragma omp parallel if (args->rows > RUN)
    {
        float *result = cpu_scratch(stream, sizeof *result * ROWS * pitch);
#pragma omp for schedule(guided)
        for (int64_t first = 0; first < args->rows; first += ROWS) {
            if (!result)
                continue;
            int rows = (int)LESSER(ROWS, args->rows - first);
            NARROW_PRODUCT(rows, pitch, in, args->in.data + first * args->in.stride, args->in.stride, 1,
                           weights, pitch, result, pitch);
            take_columns(result, pitch, rows,
                         (struct tall){args->out.data + first * args->out.stride, out, args->out.stride});
        }
        free(result);
    }
    free(weights);
}

static void combine_doubles(struct stream *stream, const struct tall_combine *args) {
    int in = args->in.columns, out = args->out.columns;
#pragma omp parallel if (args->rows > RUN)
    {
        double *wide = cpu_scratch(stream, sizeof *wide * (wide_size(args->in) + (size_t)RUN * out));
#pragma omp for schedule(guided)
        for (int64_t first = 0; first < args->rows; first += RUN) {
            if (!wide)
                continue;
            int rows = (int)LESSER(RUN, args->rows - first);
            double *result = wide + wide_size(args->in);
            widen(args->in, first, rows, wide);
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, out, in, 1, wide,
                        wide_stride(args->in), args->weights, out, 0, result, out);
            narrow(result, first, rows, args->out);
        }
        free(wide);
    }
}

void cpu_tall_combine(struct stream *stream, const struct tall_combine *args) {
    (args->may_round ? combine_floats : combine_doubles)(stream, args);
}
