/* The kernel matrix's product on CUDA. A part is a range of rows. In float32, tiles go through cuBLAS. */
#include "kernels/cuda/kpca_fused.cuh"

enum { THREADS = 256, TILE_ROWS = 8192, TILE_SIZE = TILE_ROWS * 4096, EACH = 8 };

static __global__ void apply_kernel(kpca_kernel kernel, float *tile, int rows, int columns, int stride,
                                    const float *row_norms, const float *column_norms) {
    int j = blockIdx.x * THREADS + threadIdx.x, top = blockIdx.y * EACH;
    if (j >= columns)
        return;
    float gamma = (float)kernel.gamma, dots[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++)
        dots[i] = top + i < rows ? tile[(top + i) * stride + j] : 0;
#pragma unroll
    for (int i = 0; i < EACH && top + i < rows; i++) {
        float base = gamma * dots[i] + (float)kernel.coef0;
        float value =
            kernel.degree ? base : gaussian_from_dot(dots[i], row_norms[top + i] + column_norms[j], gamma);
        for (int power = 1; power < kernel.degree; power++)
            value *= base;
        tile[(top + i) * stride + j] = value;
    }
}

/* Fewer rows make wider tiles. Kept ones are whole rows. */
static int tile_columns(const kpca_product &args) {
    int64_t most = TILE_SIZE / LESSER(args.rows.count, (int64_t)TILE_ROWS);
    return (int)(args.kept_tiles ? kpca_square_side(args.columns.count)
                                 : ROUND_UP(LESSER(most, args.columns.count), 32));
}

static void add_tile(stream *stream, const kpca_product &args, const float *norms, int64_t top, int64_t left,
                     float *tile) {
    int m = (int)LESSER((int64_t)TILE_ROWS, args.rows.count - top);
    int stride = tile_columns(args), n = (int)LESSER((int64_t)stride, args.columns.count - left);
    const tall &in = args.vectors, &out = args.product;
    if (args.kept_tiles)
        tile = args.kept + top * stride;
    if (!args.kept_tiles || !args.has_kept) {
        cuda_dots(stream, points_part(args.rows, top, m), points_part(args.columns, left, n), tile, stride);
        apply_kernel<<<dim3(DIVIDE_UP(n, THREADS), DIVIDE_UP(m, EACH)), THREADS, 0,
                       cuda_of(stream)->handle>>>(args.kernel, tile, m, n, stride, norms + top,
                                                  norms + args.rows.count + left);
        (void)cuda_check(stream, cudaGetLastError());
    }
    gemm sum = {PRECISION_F32,
                m,
                in.columns,
                n,
                1,
                left ? 1. : 0.,
                tile,
                in.data + left * in.stride,
                out.data + top * out.stride,
                stride,
                in.stride,
                out.stride};
    cuda_gemm(stream, &sum);
}

static void multiply_in_tiles(stream *stream, const kpca_product &args) {
    size_t tile_size = args.kept_tiles ? 0 : LESSER(args.rows.count, (int64_t)TILE_ROWS) * tile_columns(args);
    float *tile =
        (float *)cuda_scratch(stream, sizeof *tile * (tile_size + args.rows.count + args.columns.count));
    if (!tile)
        return;
    float *norms = tile + tile_size, scale = (float)-args.kernel.gamma;
    points_norms of_rows = {args.rows, scale, norms},
                 of_columns = {args.columns, scale, norms + args.rows.count};
    cuda_points_norms(stream, &of_rows);
    cuda_points_norms(stream, &of_columns);
    for (int64_t top = 0; top < args.rows.count; top += TILE_ROWS)
        for (int64_t left = 0; left < args.columns.count; left += tile_columns(args))
            add_tile(stream, args, norms, top, left, tile);
    cuda_scratch_free(stream, tile);
}

void cuda_kpca_product(stream *stream, const kpca_product *args) {
    int64_t tiles = DIVIDE_UP(args->rows.count, KPCA_TILE),
            first = tiles * args->part / args->parts * KPCA_TILE;
    int64_t end = LESSER(tiles * (args->part + 1) / args->parts * KPCA_TILE, args->rows.count);
    if (end <= first)
        return;
    kpca_product own = *args;
    own.rows = points_part(args->rows, first, end - first);
    own.product.data += first * own.product.stride;
    if (args->kept_tiles)
        own.kept += first * kpca_square_side(args->columns.count);
    if (args->half)
        kpca_fused(stream, own);
    else
        multiply_in_tiles(stream, own);
}
