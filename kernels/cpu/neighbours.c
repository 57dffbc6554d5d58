/* Exact nearest neighbours on the CPU. A thread takes a tile of queries past all the points. */
#include "kernels/cpu/cpu.h"

#include <cblas.h>
#include <stdlib.h>

enum { QUERIES = 128, POINTS = 512, RUN = 32 };

EVERYWHERE void offer(const struct neighbours_find *args, int64_t query, int64_t point) {
    const float *a = points_row(&args->queries, query), *b = points_row(&args->points, point);
    union neighbour *nearest = args->nearest + query * args->count;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int band = 0; band < args->points.values.columns; band++)
        sum += (double)(a[band] - b[band]) * (a[band] - b[band]);
    union neighbour found = {.is = {(int32_t)point, (float)sum}};
    int at = args->count - 1;
    if (found.rank >= nearest[at].rank || (args->diagonal >= 0 && point == args->diagonal + query))
        return;
    for (; at > 0 && nearest[at - 1].rank > found.rank; at--)
        nearest[at] = nearest[at - 1];
    nearest[at] = found;
}

/* The worst of an unfilled list is NaN, which nothing exceeds. */
CPU_CLONES static void scan(const struct neighbours_find *args, int64_t query, int64_t first, int count,
                            const float *dots, const float *norms, float own_norm) {
    const union neighbour *worst = args->nearest + (query + 1) * args->count - 1;
    for (int start = 0; start < count; start += RUN) {
        int end = LESSER(start + RUN, count), hopeful = 0;
        float limit = worst->is.square;
        for (int j = start; j < end; j++)
            hopeful += !(own_norm + norms[j] - 2 * dots[j] > limit);
        for (int j = start; hopeful && j < end; j++)
            if (!(own_norm + norms[j] - 2 * dots[j] > worst->is.square))
                offer(args, query, first + j);
    }
}

/* Nearby pixels are alike, so starting among them rules the others out sooner. */
static void search(const struct neighbours_find *args, int64_t top, const float *norms, float *dots) {
    int rows = (int)LESSER(QUERIES, args->queries.count - top);
    int64_t tiles = DIVIDE_UP(args->points.count, POINTS), home = (GREATER(args->diagonal, 0) + top) / POINTS;
    memset(args->nearest + top * args->count, 0xff, sizeof *args->nearest * rows * args->count);
    for (int64_t tile = 0; tile < tiles; tile++) {
        int64_t first = (home + tile) % tiles * POINTS;
        int count = (int)LESSER(POINTS, args->points.count - first);
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, count, args->points.values.columns, 1,
                    points_row(&args->queries, top), args->queries.values.stride,
                    points_row(&args->points, first), args->points.values.stride, 0, dots, POINTS);
        for (int64_t i = 0; i < rows; i++)
            scan(args, top + i, first, count, dots + i * POINTS, norms + first,
                 norms[args->points.count + top + i]);
    }
}

void cpu_neighbours_find(struct stream *stream, const struct neighbours_find *args) {
    float margin = neighbours_margin(args->points.values.columns);
    float *norms = cpu_scratch(stream, sizeof *norms * (args->points.count + args->queries.count));
    if (!norms)
        return;
    DEVICE_RUN(stream, points_norms, args->points, margin, norms);
    DEVICE_RUN(stream, points_norms, args->queries, margin, norms + args->points.count);
#pragma omp parallel
    {
        float *dots = cpu_scratch(stream, sizeof *dots * QUERIES * POINTS);
#pragma omp for schedule(dynamic)
        for (int64_t top = 0; top < args->queries.count; top += QUERIES)
            if (dots)
                search(args, top, norms, dots);
        free(dots);
    }
    free(norms);
}
