/* The kernel matrix's product on the CPU, in tiles that stay in a core's cache.
 *
 * In round r, row tile i meets column tile r - i. That pairs the tiles off, so a tile of the matrix can serve
 * its mirror image too, no two threads write the same rows, and the order of the sums is fixed. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"

#include <cblas.h>
#include <stdlib.h>

CPU_CLONES static void apply_kernel(struct kpca_kernel kernel, float *restrict row, int count, float row_norm,
                                    const float *restrict norms) {
    float gamma = (float)kernel.gamma, coef0 = (float)kernel.coef0, bases[KPCA_TILE];
    if (kernel.degree == 0) {
        for (int j = 0; j < count; j++)
            row[j] = gaussian_from_dot(row[j], row_norm + norms[j], gamma);
        return;
    }
    for (int j = 0; j < count; j++)
        row[j] = bases[j] = gamma * row[j] + coef0;
    for (int power = 1; power < kernel.degree; power++)
        for (int j = 0; j < count; j++)
            row[j] *= bases[j];
}

static int padded_width(struct tall vectors) {
    return ROUND_UP(vectors.columns, NARROW_COLUMNS);
}

/* out += the tile, or its transpose, times in. Their rows may lie far apart, where the product would stall on
 * each, so it works on copies in `room`. */
CPU_CLONES static void add_product(const float *tile, bool transposed, struct points in, struct points out,
                                   float *restrict room) {
    int64_t width = in.values.columns, stride = padded_width(in.values);
    float *sums = room + KPCA_TILE * stride;
    for (int64_t i = 0; i < in.count; i++)
        for (int64_t k = 0; k < stride; k++)
            room[i * stride + k] = k < width ? in.values.data[i * in.values.stride + k] : 0;
    NARROW_PRODUCT((int)out.count, (int)stride, (int)in.count, tile, transposed ? 1 : KPCA_TILE_STRIDE,
                   transposed ? KPCA_TILE_STRIDE : 1, room, stride, sums, stride, false);
    for (int64_t i = 0; i < out.count; i++)
        for (int64_t k = 0; k < width; k++)
            out.values.data[i * out.values.stride + k] += sums[i * stride + k];
}

/* `norms` has the rows' and then the columns'. */
static void make_tile(const struct kpca_product *args, const float *norms, int64_t top, int64_t left, int m,
                      int n, float *tile) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, args->rows.values.columns, 1,
                points_row(&args->rows, top), args->rows.values.stride, points_row(&args->columns, left),
                args->columns.values.stride, 0, tile, KPCA_TILE_STRIDE);
    for (int i = 0; i < m; i++)
        apply_kernel(args->kernel, tile + (size_t)i * KPCA_TILE_STRIDE, n, norms[top + i],
                     norms + args->rows.count + left);
}

static void add_tile(const struct kpca_product *args, const float *norms, int64_t top, int64_t left,
                     bool is_mirrored, float *tile) {
    int m = (int)LESSER(KPCA_TILE, args->rows.count - top),
        n = (int)LESSER(KPCA_TILE, args->columns.count - left);
    struct points in = {args->vectors, args->columns.count}, out = {args->product, args->rows.count};
    int64_t number = kpca_triangle_tiles(left) + top / KPCA_TILE;
    bool is_kept = number < args->kept_tiles;
    float *room = tile + KPCA_TILE_FLOATS;
    if (is_kept)
        tile = args->kept + number * KPCA_TILE_FLOATS;
    if (!is_kept || !args->has_kept)
        make_tile(args, norms, top, left, m, n, tile);
    add_product(tile, false, points_part(in, left, n), points_part(out, top, m), room);
    if (!is_mirrored)
        return;
    struct points others = {{args->mirrored, in.values.columns, in.values.columns}, in.count};
    bool is_own = left >= args->diagonal && left < args->diagonal + out.count;
    add_product(tile, true, points_part(in, args->diagonal + top, m),
                is_own ? points_part(out, left - args->diagonal, n) : points_part(others, left, n), room);
}

static void run_rounds(const struct kpca_product *args, const float *norms, float *tile) {
    int64_t down = DIVIDE_UP(args->rows.count, KPCA_TILE), across = DIVIDE_UP(args->columns.count, KPCA_TILE);
    int64_t shift = GREATER(args->diagonal, 0) / KPCA_TILE;
    for (int64_t round = across * args->part / args->parts; round < across * (args->part + 1) / args->parts;
         round++) {
#pragma omp for schedule(dynamic)
        for (int64_t i = 0; i < down; i++) {
            int64_t j = (round + across - (i + shift) % across) % across;
            bool has_mirror =
                args->diagonal >= 0 && j != i + shift && (args->mirrored || (j >= shift && j < shift + down));
            /* Which of the two is made follows a chequerboard, so every row tile gets the same work. */
            bool is_left_out = has_mirror && (j < i + shift) != (args->mirrored && (i + shift + j) % 2);
            if (tile && !is_left_out)
                add_tile(args, norms, i * KPCA_TILE, j * KPCA_TILE, has_mirror, tile);
        }
    }
}

void cpu_kpca_product(struct stream *stream, const struct kpca_product *args) {
    float *norms = cpu_scratch(stream, sizeof *norms * (args->rows.count + args->columns.count));
    if (!norms)
        return;
    if (!args->has_kept || args->kept_tiles < kpca_triangle_tiles(args->rows.count)) {
        DEVICE_RUN(stream, points_norms, args->rows, (float)-args->kernel.gamma, norms);
        DEVICE_RUN(stream, points_norms, args->columns, (float)-args->kernel.gamma, norms + args->rows.count);
    }
    for (int64_t i = 0; args->part == 0 && i < args->rows.count; i++)
        memset(args->product.data + i * args->product.stride, 0, sizeof(float) * args->product.columns);
#pragma omp parallel
    {
        float *tile = cpu_scratch(
            stream, sizeof *tile * (KPCA_TILE_FLOATS + 2 * KPCA_TILE * padded_width(args->vectors)));
        run_rounds(args, norms, tile);
        free(tile);
    }
    free(norms);
}
