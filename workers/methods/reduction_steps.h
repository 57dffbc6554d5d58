/* What the methods of reduction share. */
#pragma once
#include "workers/methods/eigenpairs.h"
#include "workers/methods/reduction.h"

/* A fit whose bands have been surveyed and scaled. */
struct fitting {
    const struct reduction_request *request;
    struct reduction_fit *fit;
    struct device_info device;           /* the first rank's, so that all make the same choices */
    struct moments moments, differences; /* the latter for MNF only */
    double variance, mean_square;        /* summed over the standardised bands */
};

bool pca_fit(struct task *task, const struct fitting *fitting, struct error *err);
bool kpca_fit(struct task *task, const struct fitting *fitting, struct error *err);
bool isomap_fit(struct task *task, const struct fitting *fitting, struct error *err);

/* A scene as the model's standardised pixels. */
bool reduction_source(struct scope *scope, const struct reduction *model, const struct cube *cube,
                      const struct cube *mask, struct pixel_source *source, struct error *err);

/* Index i of `count` that are spread evenly, with a fixed jitter, over `total`. They ascend. */
int64_t reduction_sample(int64_t i, int64_t count, int64_t total);

/* Puts `count` of the valid pixels on the device, standardised, and notes their places in the fit. Each rank
 * reads its own rows, and gets them all. */
bool reduction_collect(struct task *task, struct scope *scope, const struct fitting *fitting, int64_t count,
                       struct points *points, struct error *err);

/* How many eigenpairs of a centred matrix of that order to look for. */
bool reduction_count(const struct fitting *fitting, int64_t order, int *count, struct error *err);

/* Sets the model's number of components, given that only `rank` of them mean anything. */
bool reduction_settle(const struct fitting *fitting, int count, int rank, struct error *err);

/* Completes the model from the eigenpairs of `factor` times the landmarks' centred kernel, of which those up
 * to `noise` are past the rank. The pairs' means are those of the kernel's products, with the factor. */
bool reduction_adopt(struct task *task, const struct fitting *fitting, struct points points,
                     const struct eigenpairs *pairs, int count, double factor, double noise,
                     struct error *err);

/* As in struct eigen_problem: a GPU's pass takes a few milliseconds. */
static inline bool reduction_has_quick_passes(const struct fitting *fitting, int64_t order) {
    return !fitting->request->team && fitting->device.capability > 0 && order <= 40000;
}

/* The size of a piece of work that takes the device about 50 ms, given a rate for a CPU core, and one for a
 * multiprocessor of an H100. A CPU counts as 8 cores. */
int64_t reduction_piece(const struct stream *stream, double core_rate, double multiprocessor_rate);

/* Turns standardised pixels into the sums in a model's scores. Both are on the device. */
struct scorer {
    bool (*score)(void *context, struct task *task, struct points pixels, struct tall sums,
                  struct error *err);
    void *context;
};

bool kpca_scorer(struct task *task, struct scope *scope, const struct reduction *model, struct scorer *scorer,
                 struct error *err);
bool isomap_scorer(struct task *task, const struct team *team, struct scope *scope,
                   const struct reduction *model, struct scorer *scorer, struct error *err);

/* A device copy of host[count][columns]. Its data is NULL on failure. */
static inline struct points points_upload(struct stream *stream, struct scope *scope, const float *host,
                                          int64_t count, int columns, struct error *err) {
    return (struct points){
        {device_upload(stream, scope, host, count, sizeof *host * columns, err), columns, columns}, count};
}

static inline struct points points_alloc(struct stream *stream, struct scope *scope, int64_t count,
                                         int columns, struct error *err) {
    return (struct points){
        {device_alloc(stream, scope, count, sizeof(float) * columns, err), columns, columns}, count};
}

/* KPCA's dense problem is not shared out: the first rank solves it for all. */
bool kpca_solve_densely(struct task *task, const struct fitting *fitting, struct points points, int count,
                        struct eigenpairs *pairs, struct error *err);
