/* Exact nearest neighbours, and shortest paths over their graph. */
#pragma once
#include "kernels/arithmetic.h"
#include "kernels/points.h"

enum {
    NEIGHBOURS_MAX = 512,
    PATHS_BATCH = 32, /* sources that travel together. Paths are found fastest when they are close. */
};

/* As an integer, it orders by distance and then by index. */
union neighbour {
    uint64_t rank;
    struct {
        int32_t index;
        float square; /* of the distance */
    } is;
};

/* Each query's nearest points, nearest first. Products of matrices rule most points out, with a margin for
 * their rounding, and the rest are measured by their differences. */
struct neighbours_find {
    struct points queries, points;
    int64_t diagonal; /* where the queries lie among the points, so that none finds itself; or -1 */
    int count;
    union neighbour *nearest; /* [queries.count][count] */
};

/* Squared norms are scaled by this, so that a squared distance made from them is never too large. */
EVERYWHERE float neighbours_margin(int bands) {
    return 1 - (float)(bands + 8) * 0x1p-23F;
}

struct arc {
    int32_t to;
    float length;
};

/* Vertex v's arcs are those from starts[v] to starts[v + 1]. */
struct graph {
    int vertices;
    const int32_t *starts;
    const struct arc *arcs;
    float step; /* about half a typical arc. Any value gives the same paths, but not as soon. */
};

/* distances[s * source_stride + t * target_stride] = the length of the shortest path from sources[s] to
 * targets[t], or its square.
 *
 * A vertex holds its distance from each source of a batch, and is due once any of them falls. Rounds take
 * the due vertices up to a horizon that advances by `step`, judged by their farthest source, so that most are
 * taken only once. The result is the same to the bit in any order. */
struct paths_find {
    struct graph graph;
    const int32_t *sources, *targets; /* NULL targets are all the vertices */
    int source_count, target_count;
    float *distances;
    int64_t source_stride, target_stride;
    bool squared;
};

/* squares[i][s] = the square of the shortest path from source s to a new point i, through its neighbours. */
struct paths_extend {
    const union neighbour *nearest; /* [squares.count][neighbours] */
    int neighbours;
    struct tall distances; /* [vertices][sources] */
    struct points squares;
};
