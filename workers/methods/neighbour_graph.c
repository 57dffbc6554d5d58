#include "workers/methods/neighbour_graph.h"

#include "workers/methods/reduction_steps.h"

#include <stdlib.h>

enum {
    MOST_JOINS = 64,
    MOST_SEARCHED = 1024, /* vertices, to fill up one batch */
};

struct edge {
    int32_t a, b;
    float length;
};

struct builder {
    struct task *task;
    struct scope *scope;
    struct points points;
    int vertices;
    struct edge *edges;
    int64_t edge_count;
    struct graph graph;
    int32_t *labels, *visits;
};

bool neighbours_search(struct task *task, struct neighbours_find search, struct error *err) {
    int64_t each = search.points.count * (search.points.values.columns + 64);
    int64_t step = GREATER(reduction_piece(task->stream, 1e11, 1.2e11) / each, 1024),
            total = search.queries.count;
    for (int64_t first = 0; first < total; first += step) {
        if (!task_progress(task, (double)first / (double)total, "finding neighbours", err))
            return false;
        DEVICE_RUN(task->stream, neighbours_find,
                   points_part(search.queries, first, LESSER(step, total - first)), search.points,
                   search.diagonal < 0 ? -1 : search.diagonal + first, search.count,
                   search.nearest + first * search.count);
        if (!device_wait(task->stream, err))
            return false;
    }
    return true;
}

/* Fills host memory with what the search finds. */
static bool search_to_host(struct task *task, struct neighbours_find search, union neighbour *host,
                           struct error *err) {
    SCOPED struct scope scope = {0};
    size_t count = search.queries.count * search.count;
    search.nearest = DEVICE_NEW(task->stream, &scope, union neighbour, count, err);
    if (!search.nearest || !neighbours_search(task, search, err))
        return false;
    device_copy(task->stream, host, search.nearest, sizeof *host * count);
    return device_wait(task->stream, err);
}

/* Whether a point is on another's list, given its own distance to that one. The two distances differ by no
 * more than two devices' rounding, so the list is searched only for a close call. */
static bool is_listed(const union neighbour *list, int count, int32_t point, float square) {
    float last = list[count - 1].is.square;
    if (fabsf(square - last) > 1e-3F * last)
        return square < last;
    for (int i = count - 1; i >= 0; i--)
        if (list[i].is.index == point)
            return true;
    return false;
}

/* A pair that are each other's neighbours make one edge. */
static bool find_edges(struct builder *self, const struct team *team, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    struct sharing rows = {team, self->vertices, 1};
    struct share own = team_share(rows);
    union neighbour *nearest = SCOPE_NEW(&scope, union neighbour, rows.items * count, err);
    self->edges = SCOPE_NEW(self->scope, struct edge, rows.items * count, err);
    struct neighbours_find search = {points_part(self->points, own.first, own.count), self->points, own.first,
                                     .count = count};
    if (!nearest || !self->edges || !search_to_host(self->task, search, nearest + own.first * count, err) ||
        !team_gather(rows, nearest, sizeof *nearest * count, err))
        return false;
    for (int32_t a = 0; a < self->vertices; a++)
        for (int i = 0; i < count; i++) {
            union neighbour found = nearest[(int64_t)a * count + i];
            int32_t b = found.is.index;
            self->edges[self->edge_count] = (struct edge){a, b, sqrtf(found.is.square)};
            self->edge_count += a < b || !is_listed(nearest + (int64_t)b * count, count, a, found.is.square);
        }
    return true;
}

/* Makes the graph from the edges, and returns its number of components, or 0 on failure. */
static int link_edges(struct builder *self, struct error *err) {
    int32_t *starts = SCOPE_NEW(self->scope, int32_t, self->vertices + 2, err);
    struct arc *arcs = SCOPE_NEW(self->scope, struct arc, 2 * self->edge_count, err);
    if (!starts || !arcs)
        return 0;
    for (const struct edge *edge = self->edges; edge < self->edges + self->edge_count; edge++)
        starts[edge->a + 2]++, starts[edge->b + 2]++;
    for (int vertex = 0; vertex < self->vertices; vertex++)
        starts[vertex + 2] += starts[vertex + 1];
    for (const struct edge *edge = self->edges; edge < self->edges + self->edge_count; edge++) {
        arcs[starts[edge->a + 1]++] = (struct arc){edge->b, edge->length};
        arcs[starts[edge->b + 1]++] = (struct arc){edge->a, edge->length};
    }
    self->graph = (struct graph){self->vertices, starts, .arcs = arcs};
    return graph_components(&self->graph, self->labels, self->visits);
}

int graph_components(const struct graph *graph, int32_t *labels, int32_t *visits) {
    int components = 0, visited = 0, queued = 0;
    memset(labels, -1, sizeof *labels * graph->vertices);
    for (int32_t seed = 0; seed < graph->vertices; seed++) {
        if (labels[seed] >= 0)
            continue;
        labels[visits[queued++] = seed] = components;
        for (; visited < queued; visited++)
            for (int32_t at = graph->starts[visits[visited]]; at < graph->starts[visits[visited] + 1]; at++)
                if (labels[graph->arcs[at].to] < 0)
                    labels[visits[queued++] = graph->arcs[at].to] = components;
        components++;
    }
    return components;
}

float graph_step(const struct graph *graph) {
    double sum = 0;
    int32_t arcs = graph->starts[graph->vertices];
    for (int32_t at = 0; at < arcs; at++)
        sum += graph->arcs[at].length;
    return (float)(sum / GREATER(arcs, 1) / 2);
}

struct component {
    int32_t first, count; /* among the visits; later, among the sorted points */
    int joins;
    struct edge closest[MOST_JOINS];
};

static int by_size(const void *a, const void *b) {
    const struct component *left = a, *right = b;
    return left->count != right->count ? right->count - left->count : left->first - right->first;
}

/* Sorts the components by size, and lists their points in that order. */
static void sort_components(const struct builder *self, struct component *components, int count,
                            int32_t *order) {
    for (int32_t at = self->vertices - 1; at >= 0; at--) {
        components[self->labels[self->visits[at]]].first = at;
        components[self->labels[self->visits[at]]].count++;
    }
    qsort(components, count, sizeof *components, by_size);
    for (int32_t c = 0, at = 0; c < count; at += components[c++].count) {
        memcpy(order + at, self->visits + components[c].first, sizeof *order * components[c].count);
        components[c].first = at;
    }
}

/* `nearest` has each sorted point's nearest in `larger`. */
static void offer_join(struct component *own, const struct component *larger, const union neighbour *nearest,
                       const int32_t *order) {
    int32_t best = own->first;
    for (int32_t at = own->first; at < own->first + own->count; at++)
        best = nearest[at].rank < nearest[best].rank ? at : best;
    struct edge edge = {order[best], order[larger->first + nearest[best].is.index],
                        sqrtf(nearest[best].is.square)};
    int at = own->joins;
    own->joins = LESSER(at + 1, MOST_JOINS);
    for (; at > 0 && own->closest[at - 1].length > edge.length; at--)
        if (at < MOST_JOINS)
            own->closest[at] = own->closest[at - 1];
    if (at < MOST_JOINS)
        own->closest[at] = edge;
}

static bool join_components(struct builder *self, const struct team *team, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = self->task->stream;
    struct component *components = SCOPE_NEW(&scope, struct component, count, err);
    int32_t *order = SCOPE_NEW(&scope, int32_t, self->vertices, err);
    union neighbour *nearest = SCOPE_NEW(&scope, union neighbour, self->vertices, err);
    struct edge *edges =
        SCOPE_NEW(self->scope, struct edge, self->edge_count + (int64_t)count * MOST_JOINS, err);
    struct points sorted = points_alloc(stream, &scope, self->vertices, self->points.values.columns, err);
    if (!components || !order || !nearest || !edges || !sorted.values.data)
        return false;
    sort_components(self, components, count, order);
    const int32_t *indices = device_upload(stream, &scope, order, self->vertices, sizeof *order, err);
    if (!indices)
        return false;
    DEVICE_RUN(stream, points_gather, self->points.values, indices, sorted);
    self->edges = memcpy(edges, self->edges, sizeof *edges * self->edge_count);
    struct task part = task_part(self->task, 1, 1);
    int64_t unjoined = self->edge_count;
    for (struct component *larger = components; larger + 1 < components + count; larger++) {
        int32_t rest = larger[1].first;
        struct neighbours_find search = {points_part(sorted, rest, self->vertices - rest),
                                         points_part(sorted, larger->first, larger->count), -1, .count = 1};
        if (!search_to_host(&part, search, nearest + rest, err))
            return false;
        for (struct component *own = larger + 1; own < components + count; own++)
            offer_join(own, larger, nearest, order);
        memcpy(edges + self->edge_count, larger[1].closest, sizeof *edges * larger[1].joins);
        self->edge_count += larger[1].joins;
    }
    return team_broadcast(team, edges + unjoined, sizeof *edges * (self->edge_count - unjoined), err) &&
           link_edges(self, err);
}

/* Each batch grows outward from the first vertex of `visits` that has no number, so few are left stranded. */
static bool number_vertices(const struct builder *self, int32_t *order, int32_t *numbers, struct error *err) {
    const struct graph *graph = &self->graph;
    int32_t *searched_by = SCOPE_NEW(self->scope, int32_t, self->vertices, err), queue[MOST_SEARCHED];
    memset(numbers, -1, sizeof *numbers * self->vertices);
    for (int32_t seed = 0, count = 0; searched_by && seed < self->vertices; seed++) {
        queue[0] = self->visits[seed];
        if (numbers[queue[0]] >= 0)
            continue;
        searched_by[queue[0]] = seed + 1;
        for (int visited = 0, queued = 1; visited < queued; visited++) {
            int32_t vertex = queue[visited];
            if (numbers[vertex] < 0) {
                order[numbers[vertex] = count++] = vertex;
                if (count % PATHS_BATCH == 0)
                    break;
            }
            for (int32_t at = graph->starts[vertex]; at < graph->starts[vertex + 1] && queued < MOST_SEARCHED;
                 at++) {
                int32_t to = queue[queued] = graph->arcs[at].to; /* with no branch to mispredict */
                queued += searched_by[to] != seed + 1;
                searched_by[to] = seed + 1;
            }
        }
    }
    return searched_by;
}

static bool renumber(const struct builder *self, struct neighbour_graph *result, struct error *err) {
    struct scope *scope = self->task->scope;
    const struct graph *old = &self->graph;
    int32_t *order = SCOPE_NEW(scope, int32_t, self->vertices, err), *numbers = self->labels;
    int32_t *starts = SCOPE_NEW(scope, int32_t, self->vertices + 1, err);
    struct arc *arcs = SCOPE_NEW(scope, struct arc, 2 * self->edge_count, err);
    if (!order || !starts || !arcs || !number_vertices(self, order, numbers, err))
        return false;
    for (int32_t vertex = 0, count = 0; vertex < self->vertices; starts[++vertex] = count)
        for (int32_t at = old->starts[order[vertex]]; at < old->starts[order[vertex] + 1]; at++)
            arcs[count++] = (struct arc){numbers[old->arcs[at].to], old->arcs[at].length};
    result->graph = (struct graph){self->vertices, starts, arcs, graph_step(old)};
    result->order = order;
    return true;
}

bool neighbour_graph_build(struct task *task, const struct team *team, struct points points, int neighbours,
                           struct neighbour_graph *result, struct error *err) {
    SCOPED struct scope scope = {0};
    struct builder self = {task,
                           &scope,
                           points,
                           (int)points.count,
                           .labels = SCOPE_NEW(&scope, int32_t, points.count, err),
                           .visits = SCOPE_NEW(&scope, int32_t, points.count, err)};
    return self.labels && self.visits && find_edges(&self, team, neighbours, err) &&
           (result->components = link_edges(&self, err)) &&
           (result->components == 1 || join_components(&self, team, result->components, err)) &&
           renumber(&self, result, err);
}
