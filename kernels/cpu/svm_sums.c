/* A panel of queries meets the vectors a few at a time. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/svm_panel.h"

#include <stdlib.h>

/* The last vector before `end` repeats. */
EVERYWHERE void meet(const struct svm_kernel *kernel, const float *panel, const struct svm_rows *vectors,
                     int first, int end, float *terms) {
    const float *others[PANEL_OTHERS];
    for (int i = 0; i < PANEL_OTHERS; i++)
        others[i] = svm_row(vectors, LESSER(first + i, end - 1));
    panel_terms(kernel, panel, others, PANEL_OTHERS, terms);
}

/* `sums` is [outputs][PANEL]. */
CPU_CLONES static void sum_group(const struct svm_sums *args, const float *panel, int group,
                                 double *__restrict sums) {
    int begin = args->starts ? args->starts[group] : 0,
        end = args->starts ? args->starts[group + 1] : args->vectors.count;
    memset(sums, 0, sizeof *sums * args->outputs * PANEL);
    for (int first = begin; first < end; first += PANEL_OTHERS) {
        float values[PANEL_OTHERS * PANEL];
        meet(&args->kernel, panel, &args->vectors, first, end, values);
        terms_to_values(args->kernel, values, PANEL_OTHERS * PANEL);
        for (int64_t output = 0; output < args->outputs; output++) {
            double weights[PANEL_OTHERS];
            for (int i = 0; i < PANEL_OTHERS; i++)
                weights[i] = first + i < end ? args->weights[output * args->vectors.count + first + i] : 0;
#pragma omp simd
            for (int lane = 0; lane < PANEL; lane++)
#pragma GCC unroll 4
                for (int i = 0; i < PANEL_OTHERS; i++)
                    sums[output * PANEL + lane] += weights[i] * values[i * PANEL + lane];
        }
    }
}

void cpu_svm_sums(struct stream *stream, const struct svm_sums *args) {
    int count = args->queries.count, features = args->kernel.features;
#pragma omp parallel if (count > PANEL)
    {
        float *panel = cpu_scratch(stream, sizeof *panel * features * PANEL);
        double *sums = cpu_scratch(stream, sizeof *sums * args->outputs * PANEL);
#pragma omp for schedule(dynamic)
        for (int first = 0; first < count; first += PANEL) {
            if (!panel || !sums)
                continue;
            panel_load(&args->queries, features, first, panel);
            for (int64_t group = 0; group < args->groups; group++) {
                sum_group(args, panel, (int)group, sums);
                for (int64_t output = 0; output < args->outputs; output++)
                    memcpy(args->sums + (group * args->outputs + output) * count + first,
                           sums + output * PANEL, sizeof *sums * LESSER(PANEL, count - first));
            }
        }
        free(panel);
        free(sums);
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
