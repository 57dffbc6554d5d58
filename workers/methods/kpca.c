/* Kernel PCA (Schoelkopf et al. 1998). With landmarks it is Nystrom's method: the exact components of a
 * sample, extended to the other pixels by projection. */
#include "workers/methods/reduction_steps.h"

#include <omp.h>

enum {
    SMALL = 4096,       /* up to so many points, short cuts save nothing */
    GUESS_LEAST = 2048, /* points that a first guess is made from */
    GUESS_STRIDE = 16,
    FEWEST_CHECKED = 512, /* rows */
    MOST_CHECKED = 32768,
    JACOBI_MAX_POINTS = 4096,
    KEPT_LEAST_BANDS = 24,
    MOST_KEPT_TILES = SPARE_MOST_BYTES / sizeof(float) / KPCA_TILE_FLOATS,
};

/* What half precision may do to an eigenvalue and to a residual, as a sample of the rows shows them. */
static const double HALF_ERROR = 5e-5, HALF_RESIDUAL = 3e-3;

/* Below this, gamma times the bands' total variance makes a nearly constant kernel. */
static const double FLAT_SPREAD = 0.01;

struct kpca_limits {
    int exact, landmarks;
};

static struct kpca_limits limits_of(const struct device_info *device) {
    return device->capability == 0        ? (struct kpca_limits){50000, 8192}
           : device->memory >= 64LL << 30 ? (struct kpca_limits){1100000, 65536}
                                          : (struct kpca_limits){250000, 32768};
}

/* Queues the product part by part, each once the last but one is done. */
static bool run_product(struct task *task, struct kpca_product product, const char *stage,
                        struct error *err) {
    struct stream *stream = task->stream;
    double width = product.half ? ROUND_UP(product.vectors.columns, 32) : product.vectors.columns;
    double work = (double)product.rows.count * (double)product.columns.count *
                  (product.rows.values.columns + 64) * (product.half ? width / 32 : 1 + width / 256);
    double core_rate = 7.5e9 * LESSER(omp_get_max_threads(), 8); /* the parts do not change the result */
    product.parts =
        1 + (int)(work / (double)reduction_piece(stream, core_rate, product.half ? 2e12 : 1.2e11));
    struct marker *last = NULL;
    for (product.part = 0; product.part < product.parts; product.part++) {
        stream->backend->kpca_product(stream, &product);
        if (!device_wait_for(stream, last, err) ||
            !task_progress(task, (double)product.part / product.parts, stage, err))
            return false;
        last = product.part + 1 < product.parts ? device_mark(stream) : NULL;
    }
    return true;
}

struct matrix {
    struct kpca_product product; /* with this rank's rows */
    struct sharing rows;
    bool shares_tiles; /* the ranks are all CPUs, which make each tile once for both of its sides */
};

/* Adds what the other ranks' tiles gave this rank's rows. */
static bool add_mirrored(const struct matrix *matrix, const struct kpca_product *made, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t rows = made->rows.count, width = made->vectors.columns, ranks = team_size(matrix->rows.team);
    float *versions = SCOPE_NEW(&scope, float, ranks *rows *width, err);
    if (!versions || !team_scatter(matrix->rows, made->mirrored, sizeof(float) * width, versions, err))
        return false;
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++)
        for (int64_t rank = 0; rank < ranks; rank++)
            for (int64_t k = 0; k < width; k++)
                made->product.data[row * made->product.stride + k] +=
                    versions[(rank * rows + row) * width + k];
    return true;
}

static bool multiply(void *context, struct task *task, struct tall vectors, struct tall product,
                     struct error *err) {
    SCOPED struct scope scope = {0};
    struct matrix *matrix = context;
    struct kpca_product own = matrix->product;
    own.vectors = vectors, own.product = product;
    matrix->product.has_kept = true;
    if (matrix->shares_tiles &&
        !(own.mirrored = SCOPE_NEW(&scope, float, own.columns.count *vectors.columns, err)))
        return false;
    return run_product(task, own, "finding the components", err) &&
           (!own.mirrored || add_mirrored(matrix, &own, err));
}

/* The product with an even sample of the columns is nearly as good a start as a whole pass. */
static bool guess(void *context, struct task *task, struct tall vectors, struct tall product,
                  struct error *err) {
    struct kpca_product own = ((const struct matrix *)context)->product;
    int64_t stride = LESSER(GUESS_STRIDE, own.columns.count / GUESS_LEAST);
    own.columns.count /= stride;
    own.columns.values.stride *= stride;
    own.diagonal = -1, own.kept_tiles = 0;
    return multiply(&(struct matrix){.product = own}, task, vectors, product, err);
}

/* Whether one eigenpair holds for the checked rows, whose entries lie `stride` apart. Centring adds a
 * constant. */
static bool pair_holds(double value, const float *vector, int64_t stride, const float *product, int count,
                       int64_t rows, int64_t order, double tolerance) {
    double sum = 0, squares = 0, along = 0, entries = 0, scale = (double)order / rows;
    for (int64_t i = 0; i < rows; i++) {
        double entry = vector[i * stride * count], left = product[i * count] / value - entry;
        sum += left, squares += left * left, along += left * entry, entries += entry;
    }
    return fabs(along - sum * entries / rows) * scale <= HALF_ERROR + tolerance / 10 &&
           (squares - sum * sum / rows) * scale <= pow(HALF_RESIDUAL + tolerance, 2);
}

/* Makes rows `stride` apart of the product again in float32, and says whether every pair holds for them. */
static bool check_rows(struct task *task, const struct eigen_problem *problem, const struct eigenpairs *pairs,
                       int64_t stride, bool *holds, struct error *err) {
    SCOPED struct scope scope = {0};
    struct kpca_product check = ((const struct matrix *)problem->context)->product;
    int count = problem->count;
    int64_t order = check.columns.count, rows = DIVIDE_UP(order, stride);
    struct staging product;
    check.vectors = points_upload(task->stream, &scope, pairs->vectors, order, count, err).values;
    if (!check.vectors.data ||
        !device_staging(task->stream, &scope, sizeof(float) * rows * count, &product, err))
        return false;
    check.rows = points_part(check.columns, 0, rows);
    check.rows.values.stride *= stride;
    check.product = (struct tall){product.device, count, count};
    check.diagonal = -1, check.half = false;
    struct task part = task_part(task, 1, 1);
    if (!run_product(&part, check, "checking the components", err))
        return false;
    device_copy(task->stream, product.host, product.device, sizeof(float) * rows * count);
    if (!device_wait(task->stream, err))
        return false;
    *holds = true;
    for (int k = 0; k < count; k++)
        *holds &= pair_holds(pairs->values[k], pairs->vectors + k, stride, (const float *)product.host + k,
                             count, rows, order, problem->tolerance);
    return true;
}

/* Rounding errors usually average out, but not where spectra repeat or eigenvalues are small. Among many
 * pairs some fail a small sample of the rows by chance, so a larger one overrules it. */
static bool check_half(struct task *task, const struct eigen_problem *problem, const struct eigenpairs *pairs,
                       bool *holds, struct error *err) {
    const struct team *team = problem->rows.team;
    int64_t most = pairs->converged && team_rank(team) == 0 ? LESSER(MOST_CHECKED, problem->rows.items) : 0;
    for (int64_t rows = FEWEST_CHECKED; rows <= most && !*holds; rows *= 8)
        if (!check_rows(task, problem, pairs, problem->rows.items / rows, holds, err))
            return false;
    return team_broadcast(team, holds, sizeof *holds, err);
}

/* A GPU keeps the whole matrix, if that takes a sixteenth of its memory. */
static int64_t tiles_for_gpu(const struct device_info *device, int64_t order) {
    int64_t side = kpca_square_side(order);
    return (int64_t)sizeof(float) * side * side <= device->memory / 16
               ? DIVIDE_UP(side * side, KPCA_TILE_FLOATS)
               : 0;
}

/* A CPU keeps as much as memory can spare. Keeping a small part, or tiles that are cheap to make, would save
 * less than the memory costs. */
static int64_t tiles_for_cpu(const struct stream *stream, struct points points) {
    int64_t tiles = kpca_triangle_tiles(points.count);
    int64_t room = device_spare_host_bytes(stream) / (int64_t)sizeof(float) / KPCA_TILE_FLOATS;
    return 4 * room < tiles || points.values.columns < KEPT_LEAST_BANDS ? 0 : LESSER(room, tiles);
}

/* Keeps the float32 matrix between passes, except on ranks, which are on no meter. A guess would then cost
 * more than a pass. The answer must not depend on how much a CPU can spare. */
static bool keep_tiles(struct stream *stream, struct scope *scope, struct eigen_problem *problem,
                       struct error *err) {
    struct kpca_product *product = &((struct matrix *)problem->context)->product;
    struct points points = product->columns;
    bool is_alone = !problem->rows.team, on_gpu = is_alone && stream->device.capability > 0;
    product->has_kept = false;
    product->kept_tiles = on_gpu     ? tiles_for_gpu(&stream->device, points.count)
                          : is_alone ? tiles_for_cpu(stream, points)
                                     : 0;
    problem->has_costly_passes =
        on_gpu ? !product->kept_tiles : kpca_triangle_tiles(points.count) > MOST_KEPT_TILES;
    problem->has_quick_passes &= !problem->has_costly_passes;
    if (is_alone && !problem->has_costly_passes && (on_gpu || points.values.columns >= KEPT_LEAST_BANDS))
        problem->guess = NULL;
    return !product->kept_tiles ||
           (product->kept = DEVICE_NEW(stream, scope, float, product->kept_tiles *KPCA_TILE_FLOATS, err));
}

static bool solve_iteratively(struct task *task, const struct fitting *fitting, struct points points,
                              int count, struct eigenpairs *pairs, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reduction_request *request = fitting->request;
    struct reduction *model = &fitting->fit->model;
    struct sharing rows = {request->team, points.count, KPCA_TILE};
    struct share own = team_share(rows);
    double gpus = task->stream->device.capability > 0;
    if (!team_sum(rows.team, &gpus, 1, err))
        return false;
    struct matrix matrix = {
        {model->kernel, points_part(points, own.first, own.count), points, .diagonal = own.first},
        rows,
        team_size(rows.team) > 1 && gpus == 0};
    struct eigen_problem problem = {rows,
                                    count,
                                    multiply,
                                    points.count > SMALL ? guess : NULL,
                                    &matrix,
                                    .centred = true,
                                    request->tolerance,
                                    .most_passes = request->most_passes,
                                    .has_quick_passes = reduction_has_quick_passes(fitting, points.count)};
    model->half = matrix.product.half = fitting->device.capability > 0 && !request->never_half &&
                                        model->kernel.degree == 0 && points.count > SMALL &&
                                        model->bands <= KPCA_HALF_MAX_BANDS &&
                                        model->kernel.gamma * fitting->variance <= 16;
    if (model->half) {
        /* Eigenvalues near the rounding's own may keep it from converging. */
        struct eigen_problem brief = problem;
        brief.gives_up = true;
        brief.most_passes = LESSER(request->most_passes, 20 + count / 4);
        bool holds = false;
        if (!eigenpairs_find(task, &brief, pairs, err) || !check_half(task, &problem, pairs, &holds, err))
            return false;
        if (holds)
            return true;
        fitting->fit->passes = pairs->passes;
        model->half = matrix.product.half = false;
    }
    /* More passes do not help where the kernel's entries differ by little more than their rounding. */
    double spread = model->kernel.gamma * fitting->variance;
    problem.gives_up = spread < FLAT_SPREAD && model->kernel.degree != 1;
    return keep_tiles(task->stream, &scope, &problem, err) && eigenpairs_find(task, &problem, pairs, err) &&
           (pairs->converged ||
            FAIL(err, ERROR_INPUT, "gamma",
                 "The eigensolver did not converge: with a gamma of %.3g, the kernel finds all pixels nearly "
                 "alike. Bring gamma nearer to %.3g, or leave it unset and set standardize.",
                 model->kernel.gamma, 1 / fitting->variance));
}

/* The linear kernel's components are the principal components, which need no limit on the pixels. */
static bool fit_linear(struct task *task, const struct fitting *fitting, struct error *err) {
    struct reduction_fit *fit = fitting->fit;
    struct reduction *model = &fit->model;
    if (!pca_fit(task, fitting, err))
        return false;
    size_t bands = model->bands, count = model->components;
    double *values = SCOPE_NEW(task->scope, double, 2 * count, err);
    for (size_t k = 0; values && k < count; k++) {
        for (size_t i = 0; i < bands; i++) {
            double left = -model->eigenvalues[k] * model->weights[i * count + k];
            for (size_t j = 0; j < bands; j++)
                left += fitting->moments.covariance[i * bands + j] * model->scales[i] * model->scales[j] *
                        model->weights[j * count + k];
            values[count + k] = hypot(values[count + k], left / model->eigenvalues[k]);
        }
        values[k] = model->eigenvalues[k] * (double)(fit->pixels - 1);
    }
    model->eigenvalues = values;
    fit->residuals = values ? values + count : NULL;
    return values;
}

/* A polynomial kernel can pass float32's range even where the pixels do not. */
static bool check_range(const struct fitting *fitting, struct error *err) {
    const struct kpca_kernel *kernel = &fitting->fit->model.kernel;
    double square = fitting->request->standardise ? fitting->variance : fitting->mean_square;
    return pow(kernel->gamma * square + fabs(kernel->coef0), kernel->degree) < 1e28 ||
           FAIL(err, ERROR_INPUT, "degree",
                "The polynomial kernel's values are too large to hold. Lower degree or gamma, or set "
                "standardize.");
}

bool kpca_fit(struct task *task, const struct fitting *fitting, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct reduction_request *request = fitting->request;
    struct reduction_fit *fit = fitting->fit;
    struct reduction *model = &fit->model;
    model->kernel = request->kernel;
    if (model->kernel.gamma == 0)
        model->kernel.gamma = 1. / (model->bands - fit->constant_bands);
    if (model->kernel.degree == 1 && model->kernel.gamma == 1 && !request->jacobi && !request->landmarks)
        return fit_linear(task, fitting, err);
    struct kpca_limits limits = limits_of(&fitting->device);
    bool fits = fit->pixels <= LESSER(limits.exact, REDUCTION_MAX_VALUES / model->bands) || request->jacobi;
    int64_t order = request->landmarks ? request->landmarks : fits ? fit->pixels : limits.landmarks;
    order = LESSER(order, fit->pixels);
    if (request->jacobi && order > JACOBI_MAX_POINTS)
        return FAIL(err, ERROR_TOO_LARGE, "solver",
                    "The Jacobi solver takes at most %d pixels, and this job has %lld. Set landmarks, or use "
                    "the Lanczos solver.",
                    JACOBI_MAX_POINTS, (long long)order);
    fit->exact = order == fit->pixels;
    model->landmark_count = (int)order;
    int count;
    struct points points;
    struct eigenpairs pairs;
    struct task reading = task_part(task, 0, 0.05), solving = task_part(task, 0.05, 1);
    /* What float32 leaves of a Gaussian kernel's entries, as an eigenvalue. */
    double noise = model->kernel.degree ? 0 : 1e-6 * sqrt((double)order);
    return check_range(fitting, err) && reduction_count(fitting, order, &count, err) &&
           reduction_collect(&reading, &scope, fitting, order, &points, err) &&
           (request->jacobi ? kpca_solve_densely(&solving, fitting, points, count, &pairs, err)
                            : solve_iteratively(&solving, fitting, points, count, &pairs, err)) &&
           reduction_adopt(task, fitting, points, &pairs, count, 1, noise, err);
}

static bool score(void *context, struct task *task, struct points pixels, struct tall sums,
                  struct error *err) {
    struct kpca_product own = *(const struct kpca_product *)context;
    own.rows = pixels, own.product = sums;
    return run_product(task, own, "projecting", err);
}

bool kpca_scorer(struct task *task, struct scope *scope, const struct reduction *model, struct scorer *scorer,
                 struct error *err) {
    struct kpca_product *product = SCOPE_NEW(scope, struct kpca_product, 1, err);
    if (!product)
        return false;
    *product = (struct kpca_product){
        model->kernel,
        .columns = points_upload(task->stream, scope, model->points, model->point_count, model->bands, err),
        .vectors =
            points_upload(task->stream, scope, model->vectors, model->point_count, model->components, err)
                .values,
        .diagonal = -1, .half = model->half};
    *scorer = (struct scorer){score, product};
    return product->columns.values.data && product->vectors.data;
}
