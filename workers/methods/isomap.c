/* ISOMAP (Tenenbaum et al. 2000): classical scaling of the shortest paths through the neighbour graph.
 * Landmark ISOMAP (de Silva and Tenenbaum 2003) scales only the landmarks, and places the rest by their paths
 * to them. */
#include "workers/methods/neighbour_graph.h"
#include "workers/methods/reduction_steps.h"

enum {
    DEFAULT_LANDMARKS = 2048,
    SCORE_VALUES = 1 << 25, /* squared paths at a time */
};

/* The most pixels whose paths take about half of the device's memory. */
static int exact_limit(const struct device_info *device) {
    int64_t gigabytes = device->capability ? device->memory >> 30 : 0;
    return gigabytes >= 64 ? 105000 : gigabytes >= 20 ? 50000 : 25000;
}

/* On the device: the graph, and its landmarks as the sources. */
static bool upload_graph(struct stream *stream, struct scope *scope, const struct reduction *model,
                         struct paths_find *paths, struct error *err) {
    const struct graph *host = &model->graph;
    struct graph graph = {
        host->vertices, device_upload(stream, scope, host->starts, host->vertices + 1, sizeof(int32_t), err),
        device_upload(stream, scope, host->arcs, host->starts[host->vertices], sizeof(struct arc), err),
        host->step};
    *paths = (struct paths_find){
        graph, device_upload(stream, scope, model->landmarks, model->landmark_count, sizeof(int32_t), err),
        .source_count = model->landmark_count, .target_count = host->vertices};
    return graph.starts && graph.arcs && paths->sources;
}

/* In pieces of whole waves: two batches to a multiprocessor, or to a core. */
static bool find_paths(struct task *task, const struct reduction *model, struct paths_find paths,
                       struct error *err) {
    struct stream *stream = task->stream;
    int64_t arcs = model->graph.starts[model->graph.vertices], wave = 2 * (int64_t)stream->device.processors;
    int64_t batches = GREATER(reduction_piece(stream, 5e7, 1.3e8) / arcs / wave, 1) * wave;
    int64_t room = stream->device.memory / 16 / ((int64_t)sizeof(float) * PATHS_BATCH * paths.graph.vertices);
    int step = (int)CLAMP(room, 1, batches) * PATHS_BATCH, total = paths.source_count;
    for (int first = 0; first < total; first += step) {
        struct paths_find piece = paths;
        piece.sources += first;
        piece.source_count = LESSER(step, total - first);
        piece.distances += first * paths.source_stride;
        if (!task_progress(task, (double)first / total, "finding shortest paths", err))
            return false;
        stream->backend->paths_find(stream, &piece);
        if (!device_wait(stream, err))
            return false;
    }
    return true;
}

/* `context` is this rank's rows of the squared paths. */
static bool multiply(void *context, struct task *task, struct tall vectors, struct tall product,
                     struct error *err) {
    const struct points *squares = context;
    int64_t order = squares->values.columns;
    int64_t step = GREATER(reduction_piece(task->stream, 2e10, 1e11) / order / vectors.columns, 4096);
    for (int64_t first = 0; first < squares->count; first += step) {
        if (first > 0 &&
            (!device_wait(task->stream, err) ||
             !task_progress(task, (double)first / (double)squares->count, "finding the components", err)))
            return false;
        DEVICE_RUN(task->stream, gemm, PRECISION_F32, LESSER(step, squares->count - first), vectors.columns,
                   order, .alpha = -0.5, .a = points_row(squares, first), vectors.data,
                   product.data + first * product.stride, squares->values.stride, vectors.stride,
                   product.stride);
    }
    return true;
}

static bool scale_classically(struct task *task, const struct fitting *fitting, const double *weights,
                              int count, struct eigenpairs *pairs, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reduction_request *request = fitting->request;
    const struct reduction *model = &fitting->fit->model;
    struct team team = request->team ? *request->team : (struct team){.size = 1};
    team.weights = weights;
    struct sharing rows = {&team, model->landmark_count, PATHS_BATCH};
    struct share own = team_share(rows);
    struct paths_find paths;
    struct points squares =
        points_alloc(task->stream, &scope, own.count, ROUND_UP(model->landmark_count, 32), err);
    if (!squares.values.data || !upload_graph(task->stream, &scope, model, &paths, err))
        return false;
    squares.values.columns = model->landmark_count;
    paths = (struct paths_find){
        paths.graph,           paths.sources + own.first, paths.sources,         (int)own.count,
        model->landmark_count, squares.values.data,       squares.values.stride, 1,
        .squared = true};
    struct eigen_problem problem = {rows,
                                    count,
                                    multiply,
                                    .context = &squares,
                                    .centred = true,
                                    request->tolerance,
                                    .most_passes = request->most_passes,
                                    .has_quick_passes = reduction_has_quick_passes(fitting, rows.items)};
    struct task travelling = task_part(task, 0, 0.7), solving = task_part(task, 0.7, 1);
    return find_paths(&travelling, model, paths, err) && eigenpairs_find(&solving, &problem, pairs, err);
}

/* Builds the graph, and puts the points and their places in the order of its vertices. */
static bool make_graph(struct task *task, struct scope *scope, const struct fitting *fitting,
                       struct points *points, struct error *err) {
    struct reduction_fit *fit = fitting->fit;
    struct reduction *model = &fit->model;
    struct neighbour_graph built;
    if (!neighbour_graph_build(task, fitting->request->team, *points, model->neighbours, &built, err))
        return false;
    int64_t *places = SCOPE_NEW(task->scope, int64_t, points->count, err);
    int32_t *landmarks = SCOPE_NEW(task->scope, int32_t, model->landmark_count, err);
    const int32_t *order = device_upload(task->stream, scope, built.order, points->count, sizeof *order, err);
    struct points ordered = points_alloc(task->stream, scope, points->count, model->bands, err);
    if (!places || !landmarks || !order || !ordered.values.data)
        return false;
    DEVICE_RUN(task->stream, points_gather, points->values, order, ordered);
    for (int64_t vertex = 0; vertex < points->count; vertex++)
        places[vertex] = fit->places[built.order[vertex]];
    for (int i = 0; i < model->landmark_count; i++)
        landmarks[i] = (int32_t)reduction_sample(i, model->landmark_count, points->count);
    *points = ordered;
    fit->places = places;
    fit->graph_components = built.components;
    model->graph = built.graph;
    model->landmarks = landmarks;
    return true;
}

static bool check_neighbours(const struct reduction_request *request, int64_t vertices, struct error *err) {
    return request->neighbours < vertices ||
           FAIL(err, ERROR_INPUT, "neighbors",
                "%d neighbors are too many: the image has only %lld valid pixels. Ask for at most %lld.",
                request->neighbours, (long long)vertices, (long long)vertices - 1);
}

/* Each rank holds its own rows of the paths. One that is fast but small gets only what fits. */
static const double *share_paths(const struct stream *stream, struct scope *scope, const struct team *team,
                                 double landmarks, struct error *err) {
    double room = 0.8 * (double)stream->device.memory * team_device_part(team), held = 0;
    const double *weights = team_cap_weights(scope, team, room / (4 * landmarks * landmarks), &held, err);
    if (!weights || held >= 1)
        return weights;
    return FAIL_NULL(err, ERROR_TOO_LARGE, "landmarks",
                     "The paths between %.0f pixels do not fit in %s memory. Set landmarks to at most %.0f.",
                     landmarks, team_size(team) > 1 ? "the ranks'" : "this device's",
                     floor(landmarks * sqrt(held)));
}

bool isomap_fit(struct task *task, const struct fitting *fitting, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reduction_request *request = fitting->request;
    struct reduction_fit *fit = fitting->fit;
    int limit = LESSER(exact_limit(&fitting->device), REDUCTION_MAX_VALUES / fit->model.bands), count;
    int64_t landmarks = request->landmarks     ? request->landmarks
                        : fit->pixels <= limit ? limit
                                               : DEFAULT_LANDMARKS;
    int64_t vertices = LESSER(GREATER(landmarks, limit), fit->pixels);
    landmarks = LESSER(landmarks, vertices);
    fit->exact = landmarks == fit->pixels;
    fit->model.landmark_count = (int)landmarks;
    fit->model.neighbours = request->neighbours;
    struct points points;
    struct eigenpairs pairs;
    struct task reading = task_part(task, 0, 0.05), linking = task_part(task, 0.05, 0.25);
    struct task scaling = task_part(task, 0.25, 1);
    const double *weights = share_paths(task->stream, &scope, request->team, (double)landmarks, err);
    return weights && check_neighbours(request, vertices, err) &&
           reduction_count(fitting, landmarks, &count, err) &&
           reduction_collect(&reading, &scope, fitting, vertices, &points, err) &&
           make_graph(&linking, &scope, fitting, &points, err) &&
           scale_classically(&scaling, fitting, weights, count, &pairs, err) &&
           reduction_adopt(task, fitting, points, &pairs, count, -0.5, 0, err);
}

/* The paths from the landmarks to every vertex are found again rather than stored in the model. Where they do
 * not all fit, the table holds some of the landmarks at a time. */
struct triangulation {
    const struct reduction *model;
    struct points points, vectors, table, squares;
    struct paths_find paths;
    int first_in_table; /* landmark, or -1 */
};

static bool add_landmarks(struct task *task, struct triangulation *self, int first,
                          const struct neighbours_find *search, struct tall sums, struct error *err) {
    struct task travelling = task_part(task, 0, 0);
    struct paths_find paths = self->paths;
    paths.sources += first;
    paths.source_count = LESSER(self->table.values.columns, paths.source_count - first);
    if (self->first_in_table != first && !find_paths(&travelling, self->model, paths, err))
        return false;
    self->first_in_table = first;
    for (int64_t top = 0, total = search->queries.count; top < total; top += self->squares.count) {
        struct points squares = points_part(self->squares, 0, LESSER(self->squares.count, total - top));
        squares.values.columns = paths.source_count;
        DEVICE_RUN(task->stream, paths_extend, search->nearest + top * search->count, search->count,
                   self->table.values, squares);
        DEVICE_RUN(task->stream, gemm, PRECISION_F32, squares.count, sums.columns, paths.source_count, 1,
                   first ? 1 : 0, squares.values.data, points_row(&self->vectors, first),
                   sums.data + top * sums.stride, squares.values.stride, .c_stride = sums.stride);
        if (!device_wait(task->stream, err) ||
            !task_progress(task, (double)top / (double)total, "projecting", err))
            return false;
    }
    return true;
}

static bool score(void *context, struct task *task, struct points pixels, struct tall sums,
                  struct error *err) {
    SCOPED struct scope scope = {0};
    struct triangulation *self = context;
    int count = self->model->neighbours, landmarks = self->model->landmark_count,
        step = self->table.values.columns;
    struct neighbours_find search = {
        pixels, self->points, -1, count,
        DEVICE_NEW(task->stream, &scope, union neighbour, pixels.count * count, err)};
    struct task searching = task_part(task, 0, 0.5), summing = task_part(task, 0.5, 1);
    if (!search.nearest || !neighbours_search(&searching, search, err))
        return false;
    for (int first = 0; first < landmarks; first += step) {
        struct task part = task_step(&summing, first / step, DIVIDE_UP(landmarks, step));
        if (!add_landmarks(&part, self, first, &search, sums, err))
            return false;
    }
    return true;
}

bool isomap_scorer(struct task *task, const struct team *team, struct scope *scope,
                   const struct reduction *model, struct scorer *scorer, struct error *err) {
    struct stream *stream = task->stream;
    struct triangulation *self = SCOPE_NEW(scope, struct triangulation, 1, err);
    if (!self)
        return false;
    int64_t limit = exact_limit(&stream->device),
            room = (int64_t)(team_device_part(team) * (double)(limit * limit)) / model->point_count + 1;
    int held = (int)LESSER(model->landmark_count, ROUND_UP(room, PATHS_BATCH));
    *self = (struct triangulation){
        model,
        points_upload(stream, scope, model->points, model->point_count, model->bands, err),
        points_upload(stream, scope, model->vectors, model->landmark_count, model->components, err),
        points_alloc(stream, scope, model->point_count, held, err),
        points_alloc(stream, scope, LESSER(SCORE_VALUES / held, 65536), held, err),
        .first_in_table = -1};
    if (!self->points.values.data || !self->vectors.values.data || !self->table.values.data ||
        !self->squares.values.data || !upload_graph(stream, scope, model, &self->paths, err))
        return false;
    self->paths.distances = self->table.values.data;
    self->paths.source_stride = 1;
    self->paths.target_stride = held;
    *scorer = (struct scorer){score, self};
    return true;
}
