/* The operations of KPCA and ISOMAP, against plain float64 loops. */
#include "tests/unit/trial.h"

static struct points random_points(struct trial *trial, int count, int columns, double size, float **host) {
    int stride = columns + 3;
    *host = trial_random(trial, SAMPLE_F32, (int64_t)count * stride, -size, size);
    return (struct points){{trial_input(trial, *host, sizeof(float) * count * stride), columns, stride},
                           count};
}

static double squared_distance(const float *points, struct tall layout, int64_t i, int64_t j) {
    double sum = 0;
    for (int band = 0; band < layout.columns; band++)
        sum += pow(points[i * layout.stride + band] - points[j * layout.stride + band], 2);
    return sum;
}

/* Gathers the points backwards, and turns them into planes in which every seventh is not valid. */
static void points_case(struct trial *trial, const void *parameters) {
    enum { COUNT = 1301, COLUMNS = 35 };
    (void)parameters;
    float *x;
    struct points points = random_points(trial, COUNT, COLUMNS, 1, &x);
    struct points gathered = {
        {trial_output(trial, SAMPLE_F32, COUNT * COLUMNS, NULL, EXACTLY), COLUMNS, COLUMNS}, COUNT};
    int32_t indices[COUNT];
    uint8_t valid[COUNT];
    for (int i = 0; i < COUNT; i++)
        indices[i] = COUNT - 1 - i, valid[i] = i % 7 != 0;
    const double *terms = trial_random(trial, SAMPLE_F64, 2 * COLUMNS, -1, 1),
                 *on_device = trial_input(trial, terms, sizeof *terms * 2 * COLUMNS);
    float *planes = trial_output(trial, SAMPLE_F32, COUNT * COLUMNS, NULL, (struct tolerance){1e-6, 0});
    DEVICE_RUN(trial->stream, points_gather, points.values, trial_input(trial, indices, sizeof indices),
               gathered);
    DEVICE_RUN(trial->stream, points_planes, gathered, on_device, on_device + COLUMNS,
               trial_input(trial, valid, sizeof valid), planes);
    const float *found = trial_read(trial, planes);
    for (int at = 0; at < COUNT * COLUMNS; at++) {
        int k = at / COUNT, i = at % COUNT;
        assert_true(valid[i] ? fabs(found[at] - x[indices[i] * points.values.stride + k] * terms[k] -
                                    terms[COLUMNS + k]) < 1e-6
                             : isnan(found[at]));
    }
}

static void test_points(void **state) {
    (void)state;
    assert_backends_agree(points_case, NULL);
}

struct product_case {
    int count, bands, width, first, rows, degree, parts;
    bool half, keeps; /* one that keeps its tiles is run twice */
};

static void product_case(struct trial *trial, const void *parameters) {
    const struct product_case *shape = parameters;
    float *x, *v;
    struct points points = random_points(trial, shape->count, shape->bands, 1, &x);
    struct tall vectors = random_points(trial, shape->count, shape->width, 1 / sqrt(shape->count), &v).values;
    double gamma = 1. / shape->bands, tolerance = shape->half ? 1e-3 : 1e-5;
    float *out =
        trial_output(trial, SAMPLE_F32, shape->rows * shape->width, NULL, (struct tolerance){tolerance, 0});
    struct error err;
    int64_t side = kpca_square_side(shape->count),
            tiles = shape->keeps ? DIVIDE_UP(side * side, KPCA_TILE_FLOATS) : 0;
    float *kept = DEVICE_NEW(trial->stream, trial->scope, float, tiles *KPCA_TILE_FLOATS, &err);
    for (int call = 0; call < shape->parts * (1 + shape->keeps); call++) {
        if (call == shape->parts)
            device_zero(trial->stream, out, sizeof *out * shape->rows * shape->width);
        DEVICE_RUN(trial->stream, kpca_product, {gamma, 0.5, shape->degree},
                   points_part(points, shape->first, shape->rows), points, vectors,
                   {out, shape->width, shape->width}, shape->first % KPCA_TILE ? -1 : shape->first,
                   shape->half, call % shape->parts, shape->parts, NULL, kept, tiles, call >= shape->parts);
    }
    const float *result = trial_read(trial, out);
    for (int64_t i = 0; i < shape->rows; i += 1 + shape->rows / 100) {
        double sums[64] = {0};
        for (int64_t j = 0, own = shape->first + i; j < shape->count; j++) {
            double dot = 0;
            for (int band = 0; band < shape->bands; band++)
                dot += x[own * points.values.stride + band] * x[j * points.values.stride + band];
            double value = shape->degree ? pow(gamma * dot + 0.5, shape->degree)
                                         : exp(-gamma * squared_distance(x, points.values, own, j));
            for (int k = 0; k < shape->width; k++)
                sums[k] += value * v[j * vectors.stride + k];
        }
        for (int k = 0; k < shape->width; k++)
            assert_true(fabs(result[i * shape->width + k] - sums[k]) < tolerance);
    }
}

static void test_kernel_product(void **state) {
    (void)state;
    const struct product_case cases[] = {
        {1, 1, 1, 0, 1, 0, 1, .half = true},         {900, 200, 32, 0, 900, 0, 1, .half = true},
        {1100, 7, 10, 256, 512, 0, 3, .half = true}, {700, 224, 64, 5, 333, 0, 2, .half = true},
        {300, 256, 33, 0, 300, 0, 1, .half = true},  {300, 101, 4, 256, 44, 0, 5, .half = true},
        {300, 150, 4, 0, 300, 0, 1, .half = true},   {4300, 9, 32, 1024, 768, 0, 2, .half = false},
        {8300, 2, 4, 0, 8300, 0, 1, .half = false},  {600, 300, 12, 0, 600, 3, 1, .half = false},
        {300, 257, 33, 0, 300, 0, 1, .half = true},  {700, 425, 16, 5, 333, 0, 2, .half = true},
        {200, 512, 4, 0, 129, 0, 1, .half = true},   {777, 30, 8, 0, 777, 0, 2, .keeps = true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_backends_agree(product_case, &cases[i]);
}

/* Parameters: points, bands, neighbours. The points lie far from the origin, where products lose the most,
 * and every tenth repeats the one before. */
static void neighbours_case(struct trial *trial, const void *parameters) {
    const int *shape = parameters;
    int count = shape[0], bands = shape[1], wanted = shape[2], first = count / 3, queries = count - first;
    float *x = trial_random(trial, SAMPLE_F32, count * bands, 1000, 1001);
    for (int i = 9 * bands; i < count * bands; i++)
        x[i] = i / bands % 10 == 9 ? x[i - bands] : x[i];
    struct points points = {{trial_input(trial, x, sizeof *x * count * bands), bands, bands}, count};
    union neighbour *nearest = trial_output(trial, SAMPLE_U32, 2 * queries * wanted, NULL, EXACTLY);
    DEVICE_RUN(trial->stream, neighbours_find, points_part(points, first, queries), points, first, wanted,
               nearest);
    const union neighbour *found = trial_read(trial, nearest);
    for (int i = first; i < count; i++, found += wanted) {
        int no_worse = 0;
        for (int j = 0; j < count; j++) {
            union neighbour own = {.is = {j, (float)squared_distance(x, points.values, i, j)}};
            no_worse += j != i && own.rank <= found[wanted - 1].rank;
        }
        assert_int_equal(no_worse, wanted);
        for (int k = 0; k < wanted; k++) {
            assert_true(found[k].is.square ==
                        (float)squared_distance(x, points.values, i, found[k].is.index));
            assert_true(found[k].is.index != i && (k == 0 || found[k - 1].rank < found[k].rank));
        }
    }
}

static void test_neighbours(void **state) {
    (void)state;
    const int shapes[][3] = {{2, 1, 1}, {700, 3, 15}, {300, 37, 70}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_backends_agree(neighbours_case, shapes[i]);
}

/* A ring with random chords, some of no length, and a hub at vertex 0. */
static struct graph random_graph(struct trial *trial, int vertices) {
    int hub = vertices / 2, total = 3 * vertices + hub;
    int32_t *starts = trial_random(trial, SAMPLE_I32, vertices + 1, 0, 0);
    struct arc *arcs = trial_random(trial, SAMPLE_I64, total, 0, 0);
    const int32_t *ends = trial_random(trial, SAMPLE_I32, total, 0, vertices - 1);
    const float *lengths = trial_random(trial, SAMPLE_F32, total, -0.2, 2);
    for (int at = 0; at < total; at++)
        arcs[at] = (struct arc){ends[at], lengths[at] > 0 ? lengths[at] : 0};
    for (int vertex = 0; vertex < vertices; vertex++) {
        starts[vertex + 1] = hub + 3 * (vertex + 1);
        arcs[starts[vertex]].to = (vertex + 1) % vertices;
    }
    return (struct graph){vertices, starts, arcs, 0.5F};
}

static void bellman_ford(const struct graph *graph, int source, float *distances) {
    for (int vertex = 0; vertex < graph->vertices; vertex++)
        distances[vertex] = vertex == source ? 0 : INFINITY;
    for (bool fell = true; fell;) {
        fell = false;
        for (int vertex = 0; vertex < graph->vertices; vertex++)
            for (const struct arc *arc = graph->arcs + graph->starts[vertex];
                 arc < graph->arcs + graph->starts[vertex + 1]; arc++)
                if (distances[vertex] + arc->length < distances[arc->to])
                    distances[arc->to] = distances[vertex] + arc->length, fell = true;
    }
}

/* Parameters: vertices, sources, and the step in halves. */
static void paths_case(struct trial *trial, const void *parameters) {
    const int *shape = parameters;
    int vertices = shape[0], count = shape[1];
    struct graph host = random_graph(trial, vertices);
    struct graph graph = {vertices, trial_input(trial, host.starts, sizeof(int32_t) * (vertices + 1)),
                          trial_input(trial, host.arcs, sizeof(struct arc) * host.starts[vertices]),
                          host.step * (float)shape[2]};
    const int32_t *sources = trial_random(trial, SAMPLE_I32, count, 0, vertices - 1);
    const int32_t *on_device = trial_input(trial, sources, sizeof *sources * count);
    const union neighbour nearest[2] = {{.is = {0, 4}}, {.is = {vertices - 1, 0.25F}}};
    float *table = trial_output(trial, SAMPLE_F32, vertices * count, NULL, EXACTLY);
    float *among = trial_output(trial, SAMPLE_F32, count * count, NULL, EXACTLY);
    float *extended = trial_output(trial, SAMPLE_F32, count, NULL, EXACTLY);
    DEVICE_RUN(trial->stream, paths_find, graph, on_device, NULL, count, vertices, table, 1, count, false);
    DEVICE_RUN(trial->stream, paths_find, graph, on_device, on_device, count, count, among, count, 1, true);
    DEVICE_RUN(trial->stream, paths_extend, trial_input(trial, nearest, sizeof nearest), 2,
               {table, count, count}, {{extended, count, count}, 1});
    const float *paths = trial_read(trial, table), *squares = trial_read(trial, among);
    const float *beyond = trial_read(trial, extended);
    float *expected = trial_random(trial, SAMPLE_F32, vertices, 0, 0);
    for (int s = 0; s < count; s++) {
        bellman_ford(&host, sources[s], expected);
        for (int vertex = 0; vertex < vertices; vertex++)
            assert_true(paths[vertex * count + s] == expected[vertex]);
        for (int t = 0; t < count; t++)
            assert_true(squares[s * count + t] == expected[sources[t]] * expected[sources[t]]);
        float shortest = fminf(expected[0] + 2, expected[vertices - 1] + 0.5F);
        assert_true(beyond[s] == shortest * shortest);
    }
}

static void test_paths(void **state) {
    (void)state;
    const int shapes[][3] = {{2, 1, 1}, {333, 70, 0}, {1000, 33, 1}, {20000, 5, 100}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_backends_agree(paths_case, shapes[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_points), cmocka_unit_test(test_kernel_product),
                                       cmocka_unit_test(test_neighbours), cmocka_unit_test(test_paths)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
