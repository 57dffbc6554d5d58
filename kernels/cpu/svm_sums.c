/* A panel of queries meets the vectors a few at a time. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"
#include "kernels/cpu/svm_panel.h"

#include <stdlib.h>

enum { BLOCK = 2 * NARROW_ROWS * PANEL_OTHERS }; /* vectors whose kernel values are held at once */

/* The last vector before `end` repeats. */
EVERYWHERE void meet(const struct svm_kernel *kernel, const float *panel, const struct svm_rows *vectors,
                     int first, int end, float *terms) {
    const float *others[PANEL_OTHERS];
    for (int i = 0; i < PANEL_OTHERS; i++)
        others[i] = svm_row(vectors, LESSER(first + i, end - 1));
    panel_terms(kernel, panel, others, PANEL_OTHERS, terms);
}

/* values[count][PANEL]. The panel's last row holds its squared lengths. */
EVERYWHERE void find_values(const struct svm_sums *args, const float *panel, int first, int count,
                            double *values) {
    float terms[BLOCK * PANEL] __attribute__((aligned(64))), gamma = args->kernel.gamma;
    int features = args->kernel.features;
    if (count <= 0)
        return;
    if (args->squares) {
        NARROW_PRODUCT(count, PANEL, features, svm_row(&args->vectors, first), args->vectors.stride, 1, panel,
                       PANEL, terms, PANEL, false, NARROW_F32);
        for (int i = 0; i < count; i++)
#pragma omp simd
            for (int lane = 0; lane < PANEL; lane++)
                terms[i * PANEL + lane] = gaussian_from_dot(
                    terms[i * PANEL + lane],
                    -gamma * (args->squares[first + i] + panel[features * PANEL + lane]), gamma);
    } else {
        for (int done = 0; done < count; done += PANEL_OTHERS)
            meet(&args->kernel, panel, &args->vectors, first + done, first + count, terms + done * PANEL);
        terms_to_values(args->kernel, terms, count * PANEL);
    }
    for (int i = 0; i < count * PANEL; i++)
        values[i] = terms[i];
}

/* Fills sums[outputs][PANEL], whose rows lie `stride` apart. */
CPU_CLONES static void sum_group(const struct svm_sums *args, const float *panel, int group, double *sums,
                                 size_t stride) {
    int begin = svm_group_start(args, group), end = svm_group_start(args, group + 1);
    for (int first = begin; first == begin || first < end; first += BLOCK) {
        int count = LESSER(BLOCK, end - first);
        double values[BLOCK * PANEL] __attribute__((aligned(64)));
        find_values(args, panel, first, count, values);
        NARROW_PRODUCT(args->outputs, PANEL, count, args->weights + first, args->vectors.count, 1, values,
                       PANEL, sums, stride, first > begin, NARROW_F64);
    }
}

/* A panel that the queries do not fill goes by way of `spare`. */
CPU_CLONES static void sum_panel(const struct svm_sums *args, int first, float *panel, double *spare) {
    int64_t count = args->queries.count, lanes = LESSER(PANEL, count - first);
    panel_load(&args->queries, args->kernel.features, first, panel);
    float *squares = memset(panel + args->kernel.features * PANEL, 0, sizeof *panel * PANEL);
    for (int i = 0; args->squares && i < args->kernel.features * PANEL; i += PANEL)
#pragma omp simd
        for (int lane = 0; lane < PANEL; lane++)
            squares[lane] += panel[i + lane] * panel[i + lane];
    for (int64_t group = 0; group < args->groups; group++) {
        double *sums = args->sums + group * args->outputs * count + first;
        sum_group(args, panel, (int)group, lanes < PANEL ? spare : sums, lanes < PANEL ? PANEL : count);
        for (int64_t output = 0; lanes < PANEL && output < args->outputs; output++)
            memcpy(sums + output * count, spare + output * PANEL, sizeof *sums * lanes);
    }
}

void cpu_svm_sums(struct stream *stream, const struct svm_sums *args) {
#pragma omp parallel if (args->queries.count > PANEL)
    {
        float *panel = cpu_scratch(stream, sizeof *panel * (args->kernel.features + 1) * PANEL);
        double *spare = cpu_scratch(stream, sizeof *spare * args->outputs * PANEL);
#pragma omp for schedule(dynamic)
        for (int first = 0; first < args->queries.count; first += PANEL)
            if (panel && spare)
                sum_panel(args, first, panel, spare);
        free(panel);
        free(spare);
    }
}

CPU_CLONES static void find_nearest(const struct svm_nearest *args, float *panel, int first_query) {
    const struct svm_kernel kernel = {SVM_RBF, 0, args->features};
    int lanes = LESSER(PANEL, args->queries.count - first_query), end = args->vectors.count;
    float floor = args->skips_equal ? 0 : -1, least[PANEL], terms[PANEL_OTHERS * PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        least[lane] = INFINITY;
    panel_load(&args->queries, args->features, first_query, panel);
    for (int first = 0; first < end; first += PANEL_OTHERS) {
        meet(&kernel, panel, &args->vectors, first, end, terms);
        for (int i = 0; i < PANEL_OTHERS; i++)
#pragma omp simd
            for (int lane = 0; lane < PANEL; lane++) {
                float distance = terms[i * PANEL + lane] > floor ? terms[i * PANEL + lane] : INFINITY;
                least[lane] = distance < least[lane] ? distance : least[lane];
            }
    }
    memcpy(args->distances + first_query, least, sizeof(float) * lanes);
}

void cpu_svm_nearest(struct stream *stream, const struct svm_nearest *args) {
#pragma omp parallel if (args->queries.count > PANEL)
    {
        float *panel = cpu_scratch(stream, sizeof *panel * args->features * PANEL);
#pragma omp for schedule(dynamic)
        for (int first = 0; first < args->queries.count; first += PANEL)
            if (panel)
                find_nearest(args, panel, first);
        free(panel);
    }
}

CPU_CLONES static void vote(const struct svm_vote args) {
    for (int query = 0; query < args.count; query++)
        svm_vote_one(&args, query, 0, 1);
}

/* Its callers give each core a chunk of its own. */
void cpu_svm_vote(struct stream *stream, const struct svm_vote *args) {
    (void)stream;
    vote(*args);
}
