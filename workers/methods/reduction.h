/* Dimensionality reduction: fitting a model to a scene, and projecting scenes with it. Definitions and
 * scaling follow scikit-learn's. All memory here is the host's, and belongs to the task's scope. */
#pragma once
#include "workers/methods/moments.h"

enum reduction_method { REDUCTION_PCA, REDUCTION_MNF, REDUCTION_KPCA, REDUCTION_ISOMAP };

enum {
    REDUCTION_DEFAULT_COMPONENTS = 10,
    REDUCTION_MAX_POINTS = 4000000,
    REDUCTION_MAX_VALUES = 400000000, /* points times bands */
    REDUCTION_MAX_DEGREE = 10,
};

/* A pixel is standardised to x = (band sources[b] - means[b]) * scales[b]. Its score k is then, by method,
 *     PCA, MNF   the sum over bands b of x[b] * weights[b][k]
 *     KPCA       the sum over points j of kernel(x, point j) * vectors[j][k] * gains[k] + offsets[k]
 *     ISOMAP     the same, with the squared length of the path from x to landmark j as the kernel
 * Linear KPCA takes the form of PCA. */
struct reduction {
    enum reduction_method method;
    int bands, components;
    const int32_t *sources;
    const double *means, *scales; /* a constant band's scale is 0 */
    const double *deviations;     /* the root mean square of the fitted pixels about `means` */
    const double *eigenvalues;
    const double *weights; /* NULL unless the form is linear */

    int point_count, landmark_count; /* in KPCA they are equal */
    const float *points;             /* [point_count][bands], standardised */
    const float *vectors;            /* [landmark_count][components] */
    const double *gains, *offsets;

    struct kpca_kernel kernel;
    bool half; /* half precision is accurate enough */

    int neighbours;
    struct graph graph; /* over the points */
    const int32_t *landmarks;
};

struct reduction_request {
    enum reduction_method method;
    const struct team *team;
    const struct cube *cube, *mask;
    const bool *flagged; /* NULL, or the bands to leave out */
    bool standardise;
    /* A count; or below 1, for PCA and MNF, a share of the variance; or 0 for the default or the rank,
     * whichever is less. */
    double components;
    int landmarks; /* 0: none, unless the scene is too large for the device */
    double tolerance;
    int most_passes;
    struct kpca_kernel kernel; /* a gamma of 0 is one over the number of bands that vary */
    bool jacobi, never_half;
    int neighbours;
    bool omits_points; /* from an exact model, which then cannot be saved or projected with */
};

struct reduction_fit {
    struct reduction model;
    int64_t pixels; /* that are valid */
    int constant_bands;
    bool exact;
    double variance;         /* PCA and MNF: the sum of all the eigenvalues */
    const double *residuals; /* KPCA and ISOMAP */
    int passes;
    int graph_components;
    const int64_t *places; /* of the points: row * width + column */
};

bool reduction_fit(struct task *task, const struct reduction_request *request, struct reduction_fit *fit,
                   struct error *err);

/* Rows of scores, from top to bottom, with NaN for pixels that are not valid. */
struct score_rows {
    int first_row, rows;
    const float *planes; /* [components][rows][width] */
};

struct score_sink {
    bool (*take)(void *context, const struct score_rows *rows, struct error *err);
    void *context;
};

/* Projects this rank's share of a scene's rows. `mask` may be NULL. */
bool reduction_project(struct task *task, const struct team *team, const struct reduction *model,
                       const struct cube *cube, const struct cube *mask, struct score_sink sink,
                       struct error *err);

/* Whether the fit has found every pixel's scores already. */
static inline bool reduction_has_scores(const struct reduction_fit *fit) {
    return fit->exact && fit->places;
}

/* Hands over those of this rank's rows. */
bool reduction_scores(struct task *task, const struct team *team, const struct reduction_fit *fit,
                      const struct cube *cube, struct score_sink sink, struct error *err);
