#include "workers/methods/basis.h"

#include "workers/methods/eigenpairs.h"
#include "workers/methods/random.h"

enum { FITTING_SWEEPS = 2, SCORING_SWEEPS = 40 };

static const float *constants(struct stream *stream, struct scope *scope, int count, float value,
                              struct error *err) {
    float *host = SCOPE_NEW(scope, float, count, err);
    for (int i = 0; host && i < count; i++)
        host[i] = value;
    return host ? device_view(stream, scope, host, count, sizeof *host, err) : NULL;
}

static bool subtract_mean(struct stream *stream, struct vectors vectors, const float *mean,
                          struct error *err) {
    SCOPED struct scope scope = {0};
    const float *ones = constants(stream, &scope, vectors.count, 1, err);
    if (ones)
        DEVICE_RUN(stream, gemm, PRECISION_F32, vectors.count, vectors.length, 1, -1, 1, ones, mean,
                   .c = vectors.data);
    return ones;
}

bool basis_refuse_alike(struct error *err) {
    return FAIL(err, ERROR_INPUT, "chips",
                "The chips are all alike, so there is nothing to learn from them.");
}

struct covariance {
    struct vectors vectors;
    float *scores;
};

/* `out` may be `in`. */
static void apply(struct stream *stream, const struct covariance *self, enum precision precision,
                  struct tall in, struct tall out) {
    const struct vectors *x = &self->vectors;
    DEVICE_RUN(stream, gemm, precision, x->count, in.columns, x->length, 1, 0, x->data, in.data, self->scores,
               .b_stride = in.stride);
    DEVICE_RUN(stream, gemm, precision, x->length, in.columns, x->count, 1.0 / x->count, 0, x->data,
               self->scores, out.data, .c_stride = out.stride, .a_transposed = true);
}

static bool multiply(void *context, struct task *task, struct tall in, struct tall out, struct error *err) {
    (void)err;
    apply(task->stream, context, PRECISION_TF32, in, out);
    return true;
}

/* Two steps of the power method. After the second, the lesser components lie in the low bits. */
static bool guess(void *context, struct task *task, struct tall in, struct tall out, struct error *err) {
    (void)err;
    apply(task->stream, context, PRECISION_TF32, in, out);
    apply(task->stream, context, PRECISION_F32, out, out);
    return true;
}

/* Keeps the columns whose scale is not 0, and scales them. */
static void keep_columns(float *vectors, const double *scales, struct basis *basis) {
    int kept = 0;
    float *out = vectors;
    for (int k = 0; k < basis->components; k++)
        kept += scales[k] != 0;
    for (size_t i = 0; i < (size_t)basis->length; i++)
        for (int k = 0; k < basis->components; k++)
            if (scales[k] != 0)
                *out++ = (float)(vectors[i * basis->components + k] * scales[k]);
    basis->vectors = vectors;
    basis->components = kept;
}

bool basis_by_pca(struct task *task, struct vectors vectors, int components, int passes, struct basis *basis,
                  struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    int width = ROUND_UP(components + 8, 16), length = vectors.length;
    struct covariance covariance = {vectors,
                                    DEVICE_NEW(stream, &scope, float, (size_t)vectors.count *width, err)};
    const float *shares = constants(stream, &scope, vectors.count, 1.F / (float)vectors.count, err);
    struct staging mean;
    if (!covariance.scores || !shares ||
        !device_staging(stream, task->scope, sizeof(float) * length, &mean, err))
        return false;
    DEVICE_RUN(stream, gemm, PRECISION_F32, 1, length, vectors.count, 1, 0, shares, vectors.data,
               .c = mean.device);
    device_copy(stream, mean.host, mean.device, sizeof(float) * length);
    struct eigen_problem problem = {
        {NULL, length, 1}, components, multiply, guess, &covariance, .width = width, .fixed_passes = passes};
    struct eigenpairs pairs;
    if (!subtract_mean(stream, vectors, mean.device, err) || !eigenpairs_find(task, &problem, &pairs, err))
        return false;
    *basis = (struct basis){length, components, pairs.vectors, mean.host};
    /* Below this lie the rounding errors of the products, and of the mean. */
    double least = 0;
    for (int i = 0; i < length; i++)
        least += 1e-10 * basis->mean[i] * basis->mean[i];
    least = GREATER(least, EIGEN_FLOOR * pairs.values[0]);
    if (pairs.values[components - 1] > least)
        return true;
    for (int k = 0; k < components; k++)
        pairs.values[k] = pairs.values[k] > least;
    keep_columns(pairs.vectors, pairs.values, basis);
    return basis->components || basis_refuse_alike(err);
}

/* Improves `factors`, [rows][components], against the other side's. */
struct descent {
    struct vectors vectors;
    int components;
    enum precision precision;
    float *gram, *products;
};

static bool descent_open(struct stream *stream, struct scope *scope, struct descent *self,
                         struct error *err) {
    size_t rows = GREATER(self->vectors.count, self->vectors.length), components = self->components;
    self->gram = DEVICE_NEW(stream, scope, float, components *components, err);
    self->products = DEVICE_NEW(stream, scope, float, rows *components, err);
    return self->gram && self->products;
}

/* Improves the scores against the basis or, `of_basis`, the other way round. */
static void descend(struct stream *stream, const struct descent *self, bool of_basis, const float *fixed,
                    float *moving, int sweeps) {
    const struct vectors *x = &self->vectors;
    int rows = of_basis ? x->length : x->count, depth = of_basis ? x->count : x->length, k = self->components;
    DEVICE_RUN(stream, gemm, self->precision, k, k, depth, 1, 0, fixed, fixed, self->gram,
               .a_transposed = true);
    DEVICE_RUN(stream, gemm, self->precision, rows, k, depth, 1, 0, x->data, fixed, self->products,
               .a_transposed = of_basis);
    DEVICE_RUN(stream, nmf_descend, rows, k, sweeps, self->gram, self->products, moving);
}

/* Starts each component as the pixels nearest to a random point. Such patches are orthogonal, and the factors
 * stay local: they classify better, and settle sooner, than from noise or from singular vectors. */
static void draw_patches(int length, int components, uint64_t seed, float *vectors) {
    struct random random = random_start(seed, "nmf");
    int side = (int)sqrt(length);
    float xs[BASIS_MAX_COMPONENTS], ys[BASIS_MAX_COMPONENTS];
    for (int k = 0; k < components; k++) {
        xs[k] = (random_signed(&random) + 1) * (float)(side - 1) / 2;
        ys[k] = (random_signed(&random) + 1) * (float)(side - 1) / 2;
    }
    memset(vectors, 0, sizeof *vectors * length * components);
    for (int i = 0; i < length; i++) {
        int x = i % side, y = i / side, nearest = 0;
        float least = INFINITY;
        for (int k = 0; k < components; k++) {
            float distance = (xs[k] - x) * (xs[k] - x) + (ys[k] - y) * (ys[k] - y);
            nearest = distance < least ? k : nearest;
            least = LESSER(distance, least);
        }
        vectors[(size_t)i * components + nearest] = 1;
    }
}

bool basis_by_nmf(struct task *task, struct vectors vectors, int components, int iterations, uint64_t seed,
                  struct basis *basis, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    size_t size = (size_t)vectors.length * components;
    struct descent descent = {vectors, components, .precision = PRECISION_TF32};
    float *scores = DEVICE_NEW(stream, &scope, float, (size_t)vectors.count *components, err);
    double *scales = SCOPE_NEW(&scope, double, components, err);
    struct staging parts;
    if (!scores || !scales || !descent_open(stream, &scope, &descent, err) ||
        !device_staging(stream, task->scope, sizeof(float) * size, &parts, err))
        return false;
    float *host = parts.host;
    draw_patches(vectors.length, components, seed, host);
    device_copy(stream, parts.device, host, sizeof *host * size);
    device_zero(stream, scores, sizeof *scores * vectors.count * components);
    for (int done = 0; done < iterations; done++) {
        if ((done % 16 == 15 && !device_wait(stream, err)) ||
            !task_progress(task, (double)done / iterations, "factorising", err))
            return false;
        descend(stream, &descent, false, parts.device, scores, FITTING_SWEEPS);
        descend(stream, &descent, true, scores, parts.device, FITTING_SWEEPS);
    }
    device_copy(stream, host, parts.device, sizeof *host * size);
    if (!device_wait(stream, err))
        return false;
    for (const float *row = host; row < host + size; row += components)
        for (int k = 0; k < components; k++)
            scales[k] += (double)row[k] * row[k];
    for (int k = 0; k < components; k++)
        scales[k] = scales[k] > 0 ? 1 / sqrt(scales[k]) : 0;
    *basis = (struct basis){vectors.length, components, .mean = NULL};
    keep_columns(host, scales, basis);
    return basis->components || basis_refuse_alike(err);
}

bool basis_score(struct task *task, const struct basis *basis, struct vectors vectors, bool centred,
                 float *scores, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    size_t length = basis->length;
    const float *parts =
        device_view(stream, &scope, basis->vectors, length * basis->components, sizeof(float), err);
    if (!parts)
        return false;
    if (!basis->mean) {
        struct descent descent = {vectors, basis->components, .precision = PRECISION_F32};
        if (!descent_open(stream, &scope, &descent, err))
            return false;
        device_zero(stream, scores, sizeof *scores * vectors.count * basis->components);
        descend(stream, &descent, false, parts, scores, SCORING_SWEEPS);
        return true;
    }
    const float *mean = centred ? NULL : device_view(stream, &scope, basis->mean, length, sizeof(float), err);
    if (!centred && (!mean || !subtract_mean(stream, vectors, mean, err)))
        return false;
    DEVICE_RUN(stream, gemm, PRECISION_F32, vectors.count, basis->components, length, 1, 0, vectors.data,
               parts, .c = scores);
    return true;
}
