/* Shortest paths on the CPU. A thread takes a batch of sources, which lie along its vector registers. */
#include "kernels/cpu/cpu.h"

#include <stdlib.h>

struct batch {
    float (*distances)[PATHS_BATCH];
    float *due;       /* when each vertex should be taken; infinite if it need not be */
    int32_t *waiting; /* the vertices that are due */
    int32_t *taken;
    int waiting_count;
};

EVERYWHERE void make_due(struct batch *batch, int32_t vertex, float when) {
    if (batch->due[vertex] == INFINITY)
        batch->waiting[batch->waiting_count++] = vertex;
    batch->due[vertex] = LESSER(batch->due[vertex], LESSER(when, 0x1p127F));
}

CPU_CLONES static void relax(const struct graph *graph, struct batch *batch, int32_t vertex) {
    float own[PATHS_BATCH];
    int32_t farthest = 0; /* floats of one sign order as their bits do */
    memcpy(own, batch->distances[vertex], sizeof own);
    batch->due[vertex] = INFINITY;
#pragma omp simd reduction(max : farthest)
    for (int s = 0; s < PATHS_BATCH; s++)
        farthest = GREATER(farthest, own[s] < INFINITY ? (int32_t)float_to_bits(own[s]) : 0);
    for (int32_t at = graph->starts[vertex]; at < graph->starts[vertex + 1]; at++) {
        struct arc arc = graph->arcs[at];
        float *restrict other = batch->distances[arc.to];
        int fell = 0;
#pragma omp simd reduction(| : fell)
        for (int s = 0; s < PATHS_BATCH; s++) {
            float through = own[s] + arc.length, before = other[s];
            fell |= through < before;
            other[s] = through < before ? through : before;
        }
        if (fell)
            make_due(batch, arc.to, float_from_bits(farthest) + arc.length);
    }
}

static void travel(const struct graph *graph, struct batch *batch) {
    for (float horizon = 0; batch->waiting_count > 0;) {
        int kept = 0, taken = 0;
        float soonest = INFINITY;
        for (int i = 0; i < batch->waiting_count; i++) {
            int32_t vertex = batch->waiting[i];
            soonest = LESSER(soonest, batch->due[vertex]);
            if (batch->due[vertex] <= horizon)
                batch->taken[taken++] = vertex;
            else
                batch->waiting[kept++] = vertex;
        }
        batch->waiting_count = kept;
        for (int i = 0; i < taken; i++)
            relax(graph, batch, batch->taken[i]);
        horizon = GREATER(horizon, soonest) + graph->step;
    }
}

static void run_batch(const struct paths_find *args, int first, void *memory) {
    size_t vertices = args->graph.vertices;
    int count = LESSER(PATHS_BATCH, args->source_count - first);
    struct batch batch = {memory, .due = (float *)memory + vertices * PATHS_BATCH};
    batch.waiting = (int32_t *)(batch.due + vertices);
    batch.taken = batch.waiting + vertices;
    for (size_t i = 0; i < vertices * (PATHS_BATCH + 1); i++)
        ((float *)memory)[i] = INFINITY;
    for (int s = 0; s < count; s++) {
        batch.distances[args->sources[first + s]][s] = 0;
        make_due(&batch, args->sources[first + s], 0);
    }
    travel(&args->graph, &batch);
    for (int64_t start = 0; start < args->target_count; start += 64)
        for (int s = 0; s < count; s++)
            for (int64_t t = start; t < LESSER(start + 64, args->target_count); t++) {
                float distance = batch.distances[args->targets ? args->targets[t] : t][s];
                args->distances[(first + s) * args->source_stride + t * args->target_stride] =
                    args->squared ? distance * distance : distance;
            }
}

void cpu_paths_find(struct stream *stream, const struct paths_find *args) {
#pragma omp parallel
    {
        void *memory = cpu_scratch(stream, sizeof(float) * (PATHS_BATCH + 3) * args->graph.vertices);
#pragma omp for schedule(dynamic)
        for (int first = 0; first < args->source_count; first += PATHS_BATCH)
            if (memory)
                run_batch(args, first, memory);
        free(memory);
    }
}

CPU_CLONES static void extend_point(const struct paths_extend *args, int64_t point) {
    float *restrict out = args->squares.values.data + point * args->squares.values.stride;
    int sources = args->squares.values.columns;
    for (int s = 0; s < sources; s++)
        out[s] = INFINITY;
    for (int i = 0; i < args->neighbours; i++) {
        union neighbour neighbour = args->nearest[point * args->neighbours + i];
        const float *restrict row = args->distances.data + neighbour.is.index * args->distances.stride;
        float length = sqrtf(neighbour.is.square);
        for (int s = 0; s < sources; s++)
            out[s] = LESSER(row[s] + length, out[s]);
    }
    for (int s = 0; s < sources; s++)
        out[s] *= out[s];
}

void cpu_paths_extend(struct stream *stream, const struct paths_extend *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic, 8)
    for (int64_t point = 0; point < args->squares.count; point++)
        extend_point(args, point);
}
