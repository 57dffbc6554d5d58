#include "workers/processes/common/reduction_file.h"

#include "base/json.h"
#include "workers/formats/model.h"
#include "workers/methods/neighbour_graph.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

static const char KIND[] = "reduction";
enum { FORMAT_VERSION = 1, MOST_TENSORS = 14 };

const char *const reduction_names[] = {[REDUCTION_PCA] = "pca",
                                       [REDUCTION_MNF] = "mnf",
                                       [REDUCTION_KPCA] = "kpca",
                                       [REDUCTION_ISOMAP] = "isomap",
                                       NULL};

/* The file keeps an arc's two members in separate tensors. */
struct arc_lists {
    int count;
    int32_t *ends;
    float *lengths;
};

/* A tensor, and the model's pointer to its data. */
struct binding {
    struct tensor tensor;
    void *pointer;
};

static int bind_tensors(struct reduction *model, struct arc_lists *arcs,
                        struct binding bindings[MOST_TENSORS]) {
    int64_t bands = model->bands, components = model->components, points = model->point_count;
    bool has_graph = model->method == REDUCTION_ISOMAP;
    const struct {
        bool is_present;
        struct binding binding;
    } all[] = {
        {true, {{"bands.source", SAMPLE_I32, 1, .shape = {bands}}, &model->sources}},
        {true, {{"bands.mean", SAMPLE_F64, 1, .shape = {bands}}, &model->means}},
        {true, {{"bands.scale", SAMPLE_F64, 1, .shape = {bands}}, &model->scales}},
        {true, {{"bands.deviation", SAMPLE_F64, 1, .shape = {bands}}, &model->deviations}},
        {true, {{"eigenvalues", SAMPLE_F64, 1, .shape = {components}}, &model->eigenvalues}},
        {!points, {{"weights", SAMPLE_F64, 2, .shape = {bands, components}}, &model->weights}},
        {points, {{"points", SAMPLE_F32, 2, .shape = {points, bands}}, &model->points}},
        {points, {{"vectors", SAMPLE_F32, 2, .shape = {model->landmark_count, components}}, &model->vectors}},
        {points, {{"gains", SAMPLE_F64, 1, .shape = {components}}, &model->gains}},
        {points, {{"offsets", SAMPLE_F64, 1, .shape = {components}}, &model->offsets}},
        {has_graph, {{"landmarks", SAMPLE_I32, 1, .shape = {model->landmark_count}}, &model->landmarks}},
        {has_graph, {{"graph.starts", SAMPLE_I32, 1, .shape = {points + 1}}, &model->graph.starts}},
        {has_graph, {{"graph.ends", SAMPLE_I32, 1, .shape = {arcs->count}}, &arcs->ends}},
        {has_graph, {{"graph.lengths", SAMPLE_F32, 1, .shape = {arcs->count}}, &arcs->lengths}},
    };
    int count = 0;
    for (int i = 0; i < COUNT_OF(all); i++)
        if (all[i].is_present)
            bindings[count++] = all[i].binding;
    return count;
}

/* The hash of its pieces' hashes, which threads can share: one would take longer than a GPU does to fit. */
static bool hash_file(const char *path, struct reduction_file *stored, struct error *err) {
    enum { PIECE = 128 << 10, DIGEST = 32 };
    SCOPED struct scope scope = {0};
    if (sodium_init() < 0) /* which picks the vectorised hash */
        return FAIL(err, ERROR_INTERNAL, NULL, "libsodium did not start.");
    int file = open(path, O_RDONLY | O_CLOEXEC);
    int64_t size = lseek(file, 0, SEEK_END), pieces = DIVIDE_UP(size, PIECE);
    uint8_t digest[DIGEST], *digests = size > 0 ? scope_alloc(&scope, pieces, DIGEST, err) : NULL;
    bool is_whole = digests;
#pragma omp parallel for reduction(&& : is_whole) if (pieces > 1)
    for (int64_t i = 0; i < (digests ? pieces : 0); i++) {
        uint8_t bytes[PIECE];
        int64_t length = LESSER(PIECE, size - i * PIECE);
        is_whole = is_whole && pread(file, bytes, length, i * PIECE) == length &&
                   crypto_generichash(digests + i * DIGEST, DIGEST, bytes, length, NULL, 0) == 0;
    }
    if (file >= 0)
        (void)close(file);
    if (!is_whole)
        return FAIL(err, ERROR_STORAGE, NULL, "The model could not be read back from the disk.");
    (void)crypto_generichash(digest, DIGEST, digests, pieces * DIGEST, NULL, 0);
    (void)sodium_bin2hex(stored->hash, sizeof stored->hash, digest, DIGEST);
    return true;
}

bool reduction_file_write(const char *path, struct reduction_file *stored, struct error *err) {
    SCOPED struct scope scope = {0};
    struct reduction *model = &stored->model;
    int arc_count = model->method == REDUCTION_ISOMAP ? model->graph.starts[model->point_count] : 0;
    struct arc_lists arcs = {arc_count, SCOPE_NEW(&scope, int32_t, arc_count, err),
                             SCOPE_NEW(&scope, float, arc_count, err)};
    if (!arcs.ends || !arcs.lengths)
        return false;
    for (int at = 0; at < arc_count; at++)
        arcs.ends[at] = model->graph.arcs[at].to, arcs.lengths[at] = model->graph.arcs[at].length;
    struct binding bindings[MOST_TENSORS];
    struct tensor tensors[MOST_TENSORS];
    int count = bind_tensors(model, &arcs, bindings);
    for (int i = 0; i < count; i++) {
        tensors[i] = bindings[i].tensor;
        memcpy(&tensors[i].data, bindings[i].pointer, sizeof tensors[i].data);
    }
    json_t *settings = json_keep(
        &scope,
        json_pack("{ss si si si si si si sf sf si sb sO}", "method", reduction_names[model->method], "bands",
                  model->bands, "components", model->components, "points", model->point_count, "landmarks",
                  model->landmark_count, "neighbors", model->neighbours, "arcs", arc_count, "gamma",
                  model->kernel.gamma, "coef0", model->kernel.coef0, "degree", model->kernel.degree, "half",
                  model->half, "image", stored->signature),
        err);
    struct model file = {.kind = KIND, FORMAT_VERSION, settings, tensors, count};
    return settings && model_write(path, &file, err) && hash_file(path, stored, err);
}

static bool damaged(const struct file *file, const char *part, struct error *err) {
    return FAIL(err, ERROR_FILE, file->field,
                "%s is not a whole reduction model: its %s are missing or impossible.", file->address, part);
}

static bool is_within(int64_t value, int64_t lowest, int64_t highest) {
    return value >= lowest && value <= highest;
}

static bool is_possible(const struct reduction *model, int arcs) {
    const struct kpca_kernel *kernel = &model->kernel;
    if (!is_within(model->bands, 1, MOMENTS_MAX_BANDS) ||
        !is_within(model->components, 1, MOMENTS_MAX_BANDS) ||
        !is_within(model->point_count, 0, model->method <= REDUCTION_MNF ? 0 : REDUCTION_MAX_POINTS))
        return false;
    if (model->method == REDUCTION_ISOMAP)
        return arcs > 0 && is_within(model->landmark_count, 1, model->point_count) &&
               is_within(model->neighbours, 1, LESSER(model->point_count, NEIGHBOURS_MAX));
    return model->neighbours == 0 && model->landmark_count == model->point_count && kernel->gamma >= 0 &&
           is_within(kernel->degree, 0, REDUCTION_MAX_DEGREE) &&
           (!model->half || (kernel->degree == 0 && model->bands <= KPCA_HALF_MAX_BANDS));
}

static bool read_settings(const struct model *file, struct reduction_file *stored, int *arcs,
                          struct error *err) {
    struct reduction *model = &stored->model;
    const char *method = "";
    int half = 0;
    bool is_whole =
        json_unpack(file->settings, "{ss si si si si si si sF sF si sb so}", "method", &method, "bands",
                    &model->bands, "components", &model->components, "points", &model->point_count,
                    "landmarks", &model->landmark_count, "neighbors", &model->neighbours, "arcs", arcs,
                    "gamma", &model->kernel.gamma, "coef0", &model->kernel.coef0, "degree",
                    &model->kernel.degree, "half", &half, "image", &stored->signature) == 0;
    model->half = half;
    while (reduction_names[model->method] && strcmp(method, reduction_names[model->method]) != 0)
        model->method++;
    return (is_whole && reduction_names[model->method] && is_possible(model, *arcs)) ||
           damaged(&file->file, "settings", err);
}

static bool all_within(const int32_t *values, int count, int64_t end) {
    for (int i = 0; i < count; i++)
        if (!is_within(values[i], 0, end - 1))
            return false;
    return true;
}

static bool read_graph(struct scope *scope, const struct file *file, const struct arc_lists *lists,
                       struct reduction *model, struct error *err) {
    int vertices = model->point_count;
    const int32_t *starts = model->graph.starts;
    struct arc *arcs = SCOPE_NEW(scope, struct arc, lists->count, err);
    int32_t *work = SCOPE_NEW(scope, int32_t, 2 * (size_t)vertices, err);
    if (!arcs || !work)
        return false;
    bool is_sound = starts[0] == 0 && starts[vertices] == lists->count &&
                    all_within(lists->ends, lists->count, vertices) &&
                    all_within(model->landmarks, model->landmark_count, vertices);
    for (int vertex = 0; vertex < vertices; vertex++)
        is_sound &= starts[vertex] <= starts[vertex + 1];
    for (int at = 0; at < lists->count; at++) {
        arcs[at] = (struct arc){lists->ends[at], lists->lengths[at]};
        is_sound &= !signbit(arcs[at].length);
    }
    model->graph = (struct graph){vertices, starts, .arcs = arcs};
    if (!is_sound || graph_components(&model->graph, work, work + vertices) != 1)
        return damaged(file, "graph's arcs", err);
    model->graph.step = graph_step(&model->graph);
    return true;
}

bool reduction_file_read(struct scope *scope, const struct file *file, struct reduction_file *stored,
                         struct error *err) {
    struct model read;
    struct arc_lists arcs = {0};
    struct binding bindings[MOST_TENSORS];
    struct reduction *model = &stored->model;
    *stored = (struct reduction_file){0};
    if (!model_read(scope, file, KIND, FORMAT_VERSION, &read, err) ||
        !read_settings(&read, stored, &arcs.count, err))
        return false;
    for (int i = 0, count = bind_tensors(model, &arcs, bindings); i < count; i++) {
        const void *data = model_tensor(&read, &bindings[i].tensor, err);
        if (!data)
            return false;
        memcpy(bindings[i].pointer, &data, sizeof data);
    }
    if (!all_within(model->sources, model->bands,
                    json_integer_value(json_object_get(stored->signature, "bands"))))
        return damaged(file, "bands", err);
    return (model->method != REDUCTION_ISOMAP || read_graph(scope, file, &arcs, model, err)) &&
           hash_file(file->path, stored, err);
}
