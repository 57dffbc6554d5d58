/* The basis Q is orthonormal, and A Q = Q H holds for all but its newest block. A pass multiplies that block,
 * and makes the product orthonormal to the rest, which gives the next block and a block column of H. The
 * eigenpairs of H then estimate those of A, and the newest rows of H give their residuals.
 *
 * Blocks narrower than the count of pairs take more passes, but half the vectors in all, and an eighth of the
 * work on H. */
#include "workers/methods/eigenpairs.h"

#include "workers/methods/random.h"

#include <cblas.h>

enum {
    LOCKED = 4, /* leading columns: the constant vector of a centred problem, and zeros for alignment */
    NARROW = 32,
    NARROW_LEAST_PASSES = 20,
    MOST_BLOCKS = 8,
    MOST_ROUNDS = 6,
    UNGUESSED = 4, /* vectors that stay random, in case the guess is blind to some eigenvector */
    RANDOM_ROWS = 1021,
};

struct lanczos {
    struct task *task;
    const struct eigen_problem *problem;
    struct share own;
    int width, span, capacity;    /* the span is whole blocks that hold the pairs, and some to spare */
    int used;                     /* columns of the basis, the newest block among them */
    struct tall basis;            /* this rank's rows */
    struct tall whole;            /* every row of one block */
    struct staging sums, weights; /* each [capacity][capacity] */
    double *h;                    /* [capacity][capacity] */
    double *factor, *column;      /* [width][width] and [capacity][width] */
    double *projected, *values, *ritz;
};

static void set_identity(double *matrix, size_t order) {
    memset(matrix, 0, sizeof *matrix * order * order);
    for (size_t i = 0; i < order; i++)
        matrix[i * (order + 1)] = 1;
}

/* out = `in` * the weights in the host's buffer, which must not change before the next wait. */
static void combine(struct lanczos *self, struct tall in, struct tall out) {
    struct stream *stream = self->task->stream;
    device_copy(stream, self->weights.device, self->weights.host, sizeof(double) * in.columns * out.columns);
    DEVICE_RUN(stream, tall_combine, self->own.count, in, out, .weights = self->weights.device);
}

/* With C = Q' W and W' W in `sums`, finds the triangular R of W - Q C = Z R, and says whether Z will be
 * orthonormal to working precision. A column that cancels too far to tell gets a pivot that leaves it short,
 * for the next round. One that is nothing, or is still cancelling in the last round, gets 0, and is dropped.
 */
static bool factorise(struct lanczos *self, bool is_last) {
    int width = self->width;
    const double *c = self->sums.host, *squares = c + (size_t)self->used * width;
    double *r = self->factor;
    bool is_settled = true;
    memcpy(r, squares, sizeof *r * width * width);
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, width, self->used, -1, c, width, 1, r, width);
    for (int i = 0; i < width; i++) {
        double *row = r + (size_t)i * width, whole = squares[i * width + i], left = row[i];
        bool is_dropped = whole < 1e-60 || (is_last && left < 1e-2 * whole), is_lost = left < 1e-6 * whole;
        double pivot = is_dropped ? 0 : sqrt(is_lost ? 1e-6 * whole : left);
        is_settled &= is_dropped || left >= 0.5 * whole;
        for (int j = 0; j < width; j++)
            row[j] = j == i ? pivot : j < i || is_dropped || is_lost ? 0 : row[j] / pivot;
        for (int j = i + 1; j < width; j++)
            for (int k = j; k < width; k++)
                r[j * width + k] -= row[j] * row[k];
    }
    return is_settled;
}

/* Z = [Q W] [-C; I] / R */
static void subtract_and_scale(struct lanczos *self) {
    int width = self->width, used = self->used;
    double *weights = self->weights.host, *r = self->factor;
    for (int i = 0; i < used * width; i++)
        weights[i] = -((const double *)self->sums.host)[i];
    set_identity(weights + (size_t)used * width, width);
    for (int i = 0; i < width; i++)
        if (r[i * width + i] == 0) {
            r[i * width + i] = 1;
            cblas_dscal(used + width, 0, weights + i, width);
            for (int above = 0; above < i; above++)
                r[above * width + i] = 0;
        }
    cblas_dtrsm(CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit, used + width, width, 1, r,
                width, weights, width);
    combine(self, tall_columns(self->basis, 0, used + width), tall_columns(self->basis, used, width));
}

/* Makes the block W after the basis part of it, and leaves in `column` its coordinates in the new basis. */
static bool extend(struct lanczos *self, struct error *err) {
    struct stream *stream = self->task->stream;
    const struct team *team = self->problem->rows.team;
    int width = self->width, used = self->used, size = (used + width) * width;
    double *remainder = self->column + (size_t)used * width, *sums = self->sums.host;
    memset(self->column, 0, sizeof *remainder * used * width);
    set_identity(remainder, width);
    bool is_settled = false;
    for (int round = 1; !is_settled; round++) {
        DEVICE_RUN(stream, tall_gram, self->own.count, tall_columns(self->basis, 0, used + width),
                   tall_columns(self->basis, used, width), .sums = self->sums.device);
        device_copy(stream, sums, self->sums.device, sizeof *sums * size);
        if (!device_wait(stream, err) || !team_sum(team, sums, size, err))
            return false;
        if (!isfinite(cblas_ddot(size, sums, 1, sums, 1)))
            return FAIL(err, ERROR_INPUT, NULL,
                        "The eigensolver met numbers too large to hold. Scale the data down.");
        is_settled = factorise(self, round == MOST_ROUNDS);
        if (!team_broadcast(team, &is_settled, sizeof is_settled, err) ||
            !team_broadcast(team, self->factor, sizeof(double) * width * width, err))
            return false;
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, used, width, width, 1, sums, width, remainder,
                    width, 1, self->column, width);
        cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans, CblasNonUnit, width, width, 1,
                    self->factor, width, remainder, width);
        subtract_and_scale(self);
    }
    self->used += width;
    return true;
}

static struct tall own_rows(const struct lanczos *self, struct tall whole) {
    return (struct tall){whole.data + self->own.first * whole.stride, whole.columns, whole.stride};
}

/* A short table is repeated down the rows, each time with its columns moved on. */
static bool fill_random(struct lanczos *self, struct scope *scope, struct error *err) {
    struct stream *stream = self->task->stream;
    int64_t total = self->problem->rows.items * self->width;
    int64_t period = LESSER(total, (int64_t)RANDOM_ROWS * self->width + 1);
    struct staging table;
    if (!device_staging(stream, scope, sizeof(float) * period, &table, err))
        return false;
    struct random random = random_start(0, "eigenpairs");
    for (int64_t i = 0; i < period; i++)
        ((float *)table.host)[i] = random_signed(&random);
    device_copy(stream, self->whole.data, table.host, sizeof(float) * period);
    for (int64_t done = period; done < total; done *= 2)
        device_copy(stream, self->whole.data + done, self->whole.data,
                    sizeof(float) * LESSER(done, total - done));
    return true;
}

static void copy_block(struct lanczos *self, struct tall in, struct tall out) {
    set_identity(self->weights.host, in.columns);
    combine(self, in, out);
}

static bool start(struct lanczos *self, struct scope *scope, struct error *err) {
    const struct eigen_problem *problem = self->problem;
    struct stream *stream = self->task->stream;
    struct tall first = tall_columns(self->basis, LOCKED, self->width);
    float *constants = SCOPE_NEW(scope, float, self->own.count, err);
    if (!constants)
        return false;
    for (int64_t row = 0; row < self->own.count; row++)
        constants[row] = 1;
    struct tall ones = {device_upload(stream, scope, constants, self->own.count, sizeof(float), err), 1, 1};
    const double lengths[LOCKED] = {problem->centred ? 1 / sqrt((double)problem->rows.items) : 0};
    const double *scales = device_upload(stream, scope, lengths, LOCKED, sizeof *lengths, err);
    if (!ones.data || !scales || !fill_random(self, scope, err))
        return false;
    DEVICE_RUN(stream, tall_combine, self->own.count, ones, tall_columns(self->basis, 0, LOCKED),
               .weights = scales);
    struct task part = task_part(self->task, 0, 0);
    if (problem->guess && !problem->guess(problem->context, &part, self->whole, first, err))
        return false;
    int random = problem->guess ? UNGUESSED : self->width;
    copy_block(self, tall_columns(own_rows(self, self->whole), 0, random),
               tall_columns(first, self->width - random, random));
    self->used = LOCKED;
    return extend(self, err);
}

static bool pass(struct lanczos *self, int number, struct error *err) {
    const struct eigen_problem *problem = self->problem;
    int width = self->width, newest = self->used - width;
    struct tall block = tall_columns(self->basis, newest, width);
    if (team_size(problem->rows.team) > 1) {
        if (!device_wait(self->task->stream, err))
            return false;
        copy_block(self, block, own_rows(self, self->whole));
        block = self->whole;
        if (!team_gather_device(problem->rows, self->task->stream, block.data, sizeof(float) * width, err))
            return false;
    }
    /* The number of passes is not known, so each takes a share of what is left. */
    struct task part = task_part(self->task, 1 - pow(0.7, number - 1), 1 - pow(0.7, number));
    if (!task_progress(&part, 0, "finding the components", err) ||
        !problem->multiply(problem->context, &part, block, tall_columns(self->basis, self->used, width),
                           err) ||
        !extend(self, err))
        return false;
    for (size_t row = 0; row < (size_t)self->used; row++)
        memcpy(self->h + row * self->capacity + newest, self->column + row * width, sizeof(double) * width);
    return true;
}

/* The columns whose products are known. */
static int known(const struct lanczos *self) {
    return self->used - self->width - LOCKED;
}

/* Estimate k's part in a column of the basis, once multiplied. */
static double part_in(const struct lanczos *self, int column, int k) {
    const double *row = self->h + (size_t)column * self->capacity + LOCKED;
    return cblas_ddot(known(self), row, 1, self->ritz + (size_t)k * known(self), 1);
}

/* The same for column i of the newest block. */
static double coupling(const struct lanczos *self, int i, int k) {
    return part_in(self, self->used - self->width + i, k);
}

/* Finds `count` estimates. Averaging H with its transpose cancels most of an inexact product's error. */
static bool estimate(struct lanczos *self, int count, struct eigenpairs *pairs, struct error *err) {
    size_t order = known(self), capacity = self->capacity;
    const double *h = self->h + LOCKED * capacity + LOCKED;
    for (size_t i = 0; i < order; i++)
        for (size_t j = 0; j < order; j++)
            self->projected[i * order + j] = (h[i * capacity + j] + h[j * capacity + i]) / 2;
    if (!eigenpairs_dense_agreed(self->problem->rows.team, self->projected, (int)order, count, self->values,
                                 self->ritz, err))
        return false;
    for (int k = 0; k < self->problem->count; k++) {
        double squares = 0, largest = fabs(self->values[0]);
        double scale = self->values[k] > EIGEN_FLOOR * largest ? self->values[k] : largest;
        for (int i = 0; i < self->width; i++)
            squares += pow(coupling(self, i, k), 2);
        pairs->values[k] = self->values[k];
        pairs->means[k] = part_in(self, 0, k) / sqrt((double)self->problem->rows.items);
        pairs->residuals[k] = scale > 0 ? sqrt(squares) / scale : 0;
    }
    return team_broadcast(self->problem->rows.team, pairs->residuals, sizeof(double) * self->problem->count,
                          err);
}

/* out = the first `count` estimates, then as much of the newest block as there is room for. */
static bool form_estimates(struct lanczos *self, int count, struct tall out, struct error *err) {
    int order = known(self), rows = order + out.columns - count;
    double *weights = self->weights.host;
    if (!device_wait(self->task->stream, err))
        return false;
    for (int i = 0; i < rows; i++)
        for (int k = 0; k < out.columns; k++)
            weights[i * out.columns + k] =
                i < order && k < count ? self->ritz[k * order + i] : i >= order && i - order == k - count;
    combine(self, tall_columns(self->basis, LOCKED, rows), out);
    return true;
}

static bool restart(struct lanczos *self, int kept, struct error *err) {
    size_t width = self->width, capacity = self->capacity;
    if (!form_estimates(self, kept, tall_columns(self->basis, LOCKED, kept + self->width), err))
        return false;
    for (size_t i = 0; i <= width; i++)
        for (int k = 0; k < kept; k++)
            self->projected[i * kept + k] = i < width ? coupling(self, (int)i, k) : part_in(self, 0, k);
    memset(self->h, 0, sizeof *self->h * capacity * capacity);
    memcpy(self->h + LOCKED, self->projected + width * kept, sizeof(double) * kept);
    for (size_t k = 0; k < (size_t)kept; k++)
        self->h[(LOCKED + k) * (capacity + 1)] = self->values[k];
    for (size_t i = 0; i < width; i++)
        memcpy(self->h + (LOCKED + kept + i) * capacity + LOCKED, self->projected + i * kept,
               sizeof(double) * kept);
    self->used = LOCKED + kept + self->width;
    return true;
}

/* The fewest passes in which a residual is likely to reach the tolerance: at best it falls a hundredfold in
 * each, or tenfold with narrow blocks. */
static int passes_needed(const struct lanczos *self, double residual) {
    const struct eigen_problem *problem = self->problem;
    double digits = log10(residual / problem->tolerance);
    return problem->fixed_passes ? problem->fixed_passes
                                 : (int)CLAMP(ceil(self->width < self->span ? digits : digits / 2), 1, 4);
}

/* Passes that are nearly sure to be enough: the more blocks the pairs fill, the slower the residual falls. */
static int passes_ample(const struct lanczos *self, double residual) {
    double digits = log10(residual / self->problem->tolerance);
    return (int)CLAMP(ceil(digits * (0.3 + 0.7 * self->span / self->width)), 1, 2 * MOST_BLOCKS);
}

static int most_passes(const struct eigen_problem *problem) {
    return problem->fixed_passes ? problem->fixed_passes : problem->most_passes ? problem->most_passes : 100;
}

static bool iterate(struct lanczos *self, struct eigenpairs *pairs, struct error *err) {
    const struct eigen_problem *problem = self->problem;
    int most = most_passes(problem), kept = self->span + self->width;
    int next_check = 1 + passes_needed(self, 1) + 3 * (self->span / self->width - 1);
    for (pairs->passes = 1;; pairs->passes++) {
        if (!pass(self, pairs->passes, err))
            return false;
        bool is_full = self->used + self->width > self->capacity, is_last = pairs->passes == most;
        if (!is_full && !is_last && pairs->passes < next_check)
            continue;
        if (!estimate(self, is_full ? kept : problem->count, pairs, err))
            return false;
        double worst = pairs->residuals[cblas_idamax(problem->count, pairs->residuals, 1)];
        next_check = pairs->passes + (problem->has_quick_passes ? passes_ample : passes_needed)(self, worst);
        pairs->converged = worst <= problem->tolerance;
        if (problem->fixed_passes
                ? is_last
                : pairs->converged || (is_last && (problem->gives_up || self->width < self->span)))
            return true;
        if (is_last)
            return FAIL(err, ERROR_INPUT, "tolerance",
                        "The eigensolver did not converge: at pass %d its residual is %.2g, above the "
                        "tolerance of %.2g. Allow more passes, a larger tolerance or fewer components.",
                        most, worst, problem->tolerance);
        if (is_full && !restart(self, kept, err))
            return false;
    }
}

bool eigenpairs_alloc(struct scope *scope, int count, struct eigenpairs *pairs, struct error *err) {
    double *figures = SCOPE_NEW(scope, double, 3 * (size_t)count, err);
    if (figures)
        *pairs = (struct eigenpairs){figures, figures + count, .means = figures + 2 * (size_t)count};
    return figures;
}

/* Many rows are taken as one, so that the loops vectorise whatever the count. */
bool eigenpairs_fix_signs(struct eigenpairs *pairs, int64_t order, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t run = 32 * (int64_t)count, total = order * count;
    float *restrict highest = SCOPE_NEW(&scope, float, run, err), *restrict lowest =
                                                                      SCOPE_NEW(&scope, float, run, err);
    float *restrict signs = SCOPE_NEW(&scope, float, run, err), *restrict vectors = pairs->vectors;
    if (!highest || !lowest || !signs)
        return false;
    for (int64_t first = 0; first < total; first += run)
        for (int64_t i = 0, end = LESSER(run, total - first); i < end; i++) {
            highest[i] = GREATER(highest[i], vectors[first + i]);
            lowest[i] = LESSER(lowest[i], vectors[first + i]);
        }
    for (int k = 0; k < count; k++) {
        float sign = highest[k + count * cblas_isamax(32, highest + k, count)] <
                             -lowest[k + count * cblas_isamax(32, lowest + k, count)]
                         ? -1
                         : 1;
        for (int64_t i = k; i < run; i += count)
            signs[i] = sign;
        pairs->means[k] *= sign;
    }
    for (int64_t first = 0; first < total; first += run)
        for (int64_t i = 0, end = LESSER(run, total - first); i < end; i++)
            vectors[first + i] *= signs[i];
    return true;
}

static bool finish(struct lanczos *self, struct eigenpairs *pairs, struct error *err) {
    const struct eigen_problem *problem = self->problem;
    struct stream *stream = self->task->stream;
    size_t row_bytes = sizeof(float) * problem->count;
    struct staging vectors;
    if (!device_staging(stream, self->task->scope, row_bytes * problem->rows.items, &vectors, err))
        return false;
    struct tall own = own_rows(self, (struct tall){vectors.device, problem->count, problem->count});
    if (!form_estimates(self, problem->count, own, err))
        return false;
    pairs->vectors = vectors.host;
    device_copy(stream, pairs->vectors + self->own.first * problem->count, own.data,
                row_bytes * self->own.count);
    return device_wait(stream, err) && team_gather(problem->rows, pairs->vectors, row_bytes, err) &&
           eigenpairs_fix_signs(pairs, problem->rows.items, problem->count, err);
}

/* A block finds no more copies of an eigenvalue than it has vectors. */
static bool may_lack_copies(const struct eigen_problem *problem, const double *values) {
    for (int k = 0; k + NARROW / 2 < problem->count && values[k] > EIGEN_FLOOR * values[0]; k++)
        if (values[k] - values[k + NARROW / 2] <= 4 * problem->tolerance * values[k])
            return true;
    return false;
}

/* With narrow blocks, it may leave `pairs` without vectors, for wide blocks to try. */
static bool solve(struct task *task, const struct eigen_problem *problem, int width, int span,
                  struct eigenpairs *pairs, struct error *err) {
    SCOPED struct scope scope = {0};
    int blocks = CLAMP(1024 / width, 5, MOST_BLOCKS);
    int capacity = LOCKED + 3 * (span - width) +
                   width * (problem->fixed_passes ? LESSER(blocks, problem->fixed_passes + 2) : blocks);
    size_t square = (size_t)capacity * capacity;
    struct lanczos self = {task, problem, team_share(problem->rows), width, span, .capacity = capacity};
    self.basis = (struct tall){DEVICE_NEW(task->stream, &scope, float, self.own.count *capacity, err),
                               capacity, capacity};
    self.whole =
        (struct tall){DEVICE_NEW(task->stream, &scope, float, problem->rows.items *width, err), width, width};
    self.h = device_pinned(task->stream, &scope, 3 * square + capacity + (size_t)(capacity + width) * width,
                           sizeof(double), err);
    if (!self.basis.data || !self.whole.data || !self.h ||
        !eigenpairs_alloc(task->scope, problem->count, pairs, err) ||
        !device_staging(task->stream, &scope, sizeof(double) * square, &self.sums, err) ||
        !device_staging(task->stream, &scope, sizeof(double) * square, &self.weights, err))
        return false;
    memset(self.h, 0, sizeof(double) * square);
    self.projected = self.h + square;
    self.ritz = self.projected + square;
    self.values = self.ritz + square;
    self.column = self.values + capacity;
    self.factor = self.column + (size_t)capacity * width;
    if (!start(&self, &scope, err) || !iterate(&self, pairs, err))
        return false;
    bool is_in_doubt = pairs->converged ? may_lack_copies(problem, pairs->values) : !problem->gives_up;
    return (width < span && is_in_doubt) || finish(&self, pairs, err);
}

bool eigenpairs_find(struct task *task, const struct eigen_problem *problem, struct eigenpairs *pairs,
                     struct error *err) {
    int span = problem->width ? problem->width : ROUND_UP(problem->count + 12, NARROW);
    bool is_narrow = !problem->width && !problem->has_costly_passes &&
                     most_passes(problem) >= NARROW_LEAST_PASSES + problem->count / 4;
    if (!solve(task, problem, is_narrow ? NARROW : span, span, pairs, err))
        return false;
    if (pairs->vectors)
        return true;
    int spent = pairs->passes;
    if (!solve(task, problem, span, span, pairs, err))
        return false;
    pairs->passes += spent;
    return true;
}
