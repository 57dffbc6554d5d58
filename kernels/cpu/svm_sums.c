/* A panel of queries meets the vectors a few at a time. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"
#include "kernels/cpu/svm_panel.h"

#include <stdlib.h>

enum { BLOCK = 16 * PANEL_OTHERS }; /* vectors whose kernel values are held at once */

/* The last vector before `end` repeats. */
EVERYWHERE void meet(const struct svm_kernel *kernel, const float *panel, const struct svm_rows *vectors,
                     int first, int end, float *terms) {
    const float *others[PANEL_OTHERS];
    for (int i = 0; i < PANEL_OTHERS; i++)
        others[i] = svm_row(vectors, LESSER(first + i, end - 1));
    panel_terms(kernel, panel, others, PANEL_OTHERS, terms);
}

/* Fills sums[outputs][PANEL], whose rows lie `stride` apart. */
CPU_CLONES static void sum_group(const struct svm_sums *args, const float *panel, int group, double *sums,
                                 size_t stride) {
    int begin = args->starts ? args->starts[group] : 0,
        end = args->starts ? args->starts[group + 1] : args->vectors.count;
    for (int first = begin; first == begin || first < end; first += BLOCK) {
        int count = LESSER(BLOCK, end - first);
        double values[BLOCK * PANEL] __attribute__((aligned(64)));
        for (int done = 0; done < count; done += PANEL_OTHERS) {
            float terms[PANEL_OTHERS * PANEL];
            meet(&args->kernel, panel, &args->vectors, first + done, end, terms);
            terms_to_values(args->kernel, terms, PANEL_OTHERS * PANEL);
            for (int i = 0; i < PANEL_OTHERS * PANEL; i++)
                values[done * PANEL + i] = terms[i];
        }
        NARROW_PRODUCT(args->outputs, PANEL, count, args->weights + first, args->vectors.count, 1, values,
                       PANEL, sums, stride, first > begin, NARROW_F64);
    }
}

/* A panel that the queries do not fill goes by way of `spare`. */
static void sum_panel(const struct svm_sums *args, int first, float *panel, double *spare) {
    int64_t count = args->queries.count, lanes = LESSER(PANEL, count - first);
    panel_load(&args->queries, args->kernel.features, first, panel);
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
        float *panel = cpu_scratch(stream, sizeof *panel * args->kernel.features * PANEL);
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

void cpu_svm_vote(struct stream *stream, const struct svm_vote *args) {
    (void)stream;
#pragma omp parallel for if (args->count > 256)
    for (int query = 0; query < args->count; query++)
        svm_vote_one(args, query);
}
