/* Samples side by side, feature by feature, so that one sample meets all of them in vector registers. */
#pragma once
#include "kernels/svm.h"

enum { PANEL = 32, PANEL_OTHERS = 4 };

/* Fills `panel`, [features][PANEL], from row `first` on. The last row repeats to fill it. */
EVERYWHERE void panel_load(const struct svm_rows *rows, int features, int first, float *panel) {
    for (int lane = 0; lane < PANEL; lane++) {
        const float *row = svm_row(rows, LESSER(first + lane, rows->count - 1));
        for (int k = 0; k < features; k++)
            panel[k * PANEL + lane] = row[k];
    }
}

EVERYWHERE void panel_terms_of(enum svm_kernel_kind kind, int features, const float *panel,
                               const float *const *others, int count, float *__restrict terms) {
    float sums[PANEL_OTHERS][PANEL] = {{0}};
    for (int k = 0; k < features; k++, panel += PANEL)
#pragma GCC unroll 4
        for (int other = 0; other < count; other++)
#pragma omp simd
            for (int lane = 0; lane < PANEL; lane++)
                sums[other][lane] = svm_kernel_term(kind, panel[lane], others[other][k], sums[other][lane]);
    memcpy(terms, sums, sizeof(float) * count * PANEL);
}

/* terms[other][lane] is the sum of svm_kernel_term. `count` is a constant up to PANEL_OTHERS. */
EVERYWHERE void panel_terms(const struct svm_kernel *kernel, const float *panel, const float *const *others,
                            int count, float *terms) {
    if (kernel->kind == SVM_RBF)
        panel_terms_of(SVM_RBF, kernel->features, panel, others, count, terms);
    else
        panel_terms_of(SVM_LINEAR, kernel->features, panel, others, count, terms);
}

EVERYWHERE void terms_to_values(struct svm_kernel kernel, float *terms, int count) {
    for (int i = 0; i < count; i++)
        terms[i] = svm_kernel_value(&kernel, terms[i]);
}
