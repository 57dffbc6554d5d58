/* The graph that joins each point to its nearest neighbours, made connected and numbered for shortest paths.
 */
#pragma once
#include "workers/methods/team.h"

struct neighbour_graph {
    struct graph graph; /* on the host, in the task's scope; every arc has its reverse */
    const int32_t
        *order;     /* the point that each vertex is. Runs of PATHS_BATCH vertices are close together. */
    int components; /* before they were joined */
};

/* The points are on the device. Each component is joined by its closest pair of points to every larger one
 * or, where there are more than 64 of those, to the nearest 64. */
bool neighbour_graph_build(struct task *task, const struct team *team, struct points points, int neighbours,
                           struct neighbour_graph *result, struct error *err);

/* Runs neighbours_find in pieces, between which the job can stop. */
bool neighbours_search(struct task *task, struct neighbours_find search, struct error *err);

/* Gives each vertex the number of its component, and returns how many there are.
 * `visits` gets the vertices component by component, each in order of hops from its first. */
int graph_components(const struct graph *graph, int32_t *labels, int32_t *visits);

/* A value for the graph's `step`. */
float graph_step(const struct graph *graph);
