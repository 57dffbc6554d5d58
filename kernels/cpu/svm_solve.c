/* A thread to a working set. Most samples are never chosen, so a kernel row is computed at its first use. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/svm_panel.h"

#include <stdlib.h>

struct solver {
    float *panels;
    float *kernel; /* rows in the order of their first use, so that only those pages are touched */
    int kernel_rows;
    const float *rows[SVM_WORKING_SET];
    float diagonal[SVM_WORKING_SET];
    float excess[SVM_WORKING_SET]; /* a pull less one near the strongest, which keeps its digits */
    int32_t rises[SVM_WORKING_SET], falls[SVM_WORKING_SET];
};

CPU_CLONES static const float *compute_row(struct solver *solver, const struct svm_working_set *set,
                                           int index) {
    int count = set->rows.count, pitch = ROUND_UP(count, PANEL), features = set->kernel.features;
    float *row = solver->kernel + (size_t)solver->kernel_rows++ * pitch;
    const float *sample = svm_row(&set->rows, index);
    for (int first = 0; first < count; first += PANEL)
        panel_terms(&set->kernel, solver->panels + (size_t)first * features, &sample, 1, row + first);
    terms_to_values(set->kernel, row, pitch);
    return solver->rows[index] = row;
}

static const float *kernel_row(struct solver *solver, const struct svm_working_set *set, int index) {
    return solver->rows[index] ? solver->rows[index] : compute_row(solver, set, index);
}

static void note_bounds(struct solver *solver, const struct svm_working_set *set, int index) {
    solver->rises[index] = set->weights[index] < svm_ceiling(set, index);
    solver->falls[index] = set->weights[index] > svm_floor(set, index);
}

static void start(struct solver *solver, const struct svm_working_set *set) {
    int features = set->kernel.features;
    solver->kernel_rows = 0;
    for (int i = 0; i < set->rows.count; i++) {
        const float *sample = svm_row(&set->rows, i);
        float sum = 0;
        for (int k = 0; set->kernel.kind == SVM_LINEAR && k < features; k++)
            sum += sample[k] * sample[k];
        solver->diagonal[i] = svm_kernel_value(&set->kernel, sum);
        solver->rows[i] = NULL;
        note_bounds(solver, set, i);
        if (i % PANEL == 0)
            panel_load(&set->rows, features, i, solver->panels + (size_t)i * features);
    }
}

/* Applies the last step to the pulls, and returns the key of the strongest that can rise. */
CPU_CLONES static int32_t choose_riser(struct solver *__restrict solver, int count, double *__restrict pulls,
                                       double step, const float *risen, const float *fallen, double near) {
    int32_t best = SVM_NO_KEY;
    for (int i = 0; i < count; i++) {
        pulls[i] -= step * ((double)risen[i] - (double)fallen[i]);
        solver->excess[i] = (float)(pulls[i] - near);
        int32_t key = svm_key(solver->excess[i], i);
        key = solver->rises[i] ? key : SVM_NO_KEY;
        best = GREATER(best, key);
    }
    return best;
}

/* Returns the key of the riser's best partner, or SVM_NO_KEY once the gap is within the tolerance. */
CPU_CLONES static int32_t choose_faller(const struct solver *solver, int count, int riser, const float *row,
                                        float tolerance) {
    int32_t best = SVM_NO_KEY, open = 0;
    float excess = solver->excess[riser], own = solver->diagonal[riser];
    for (int i = 0; i < count; i++) {
        float difference = excess - solver->excess[i];
        int32_t key = svm_key(svm_gain(difference, own + solver->diagonal[i] - 2 * row[i]), i);
        key = (solver->falls[i] & (difference > 0)) ? key : SVM_NO_KEY;
        best = GREATER(best, key);
        open |= solver->falls[i] & (difference >= tolerance);
    }
    return open ? best : SVM_NO_KEY;
}

static void solve(struct solver *solver, struct svm_working_set *set) {
    int count = set->rows.count, taken = 0;
    double *weights = set->weights, *pulls = set->pulls, step = 0, near = set->strongest;
    const float *risen = solver->diagonal, *fallen = risen;
    for (start(solver, set);; taken++) {
        int32_t key = choose_riser(solver, count, pulls, step, risen, fallen, near);
        if (key == SVM_NO_KEY || taken == set->iterations)
            break;
        int i = svm_key_index(key);
        risen = kernel_row(solver, set, i);
        key = choose_faller(solver, count, i, risen, (float)set->tolerance);
        if (key == SVM_NO_KEY)
            break;
        int j = svm_key_index(key);
        fallen = kernel_row(solver, set, j);
        double above = svm_ceiling(set, i) - weights[i], below = weights[j] - svm_floor(set, j);
        step = svm_step(pulls[i] - pulls[j], (double)risen[i] + fallen[j] - 2.0 * risen[j], above, below);
        weights[i] = svm_move(weights[i], step, above, svm_ceiling(set, i));
        weights[j] = svm_move(weights[j], -step, below, svm_floor(set, j));
        note_bounds(solver, set, i);
        note_bounds(solver, set, j);
        near = pulls[i];
    }
    set->iterations = taken;
}

void cpu_svm_solve(struct stream *stream, const struct svm_solve *args) {
    size_t panels = (size_t)ROUND_UP(args->largest, PANEL) * args->sets->kernel.features;
#pragma omp parallel if (args->count > 1)
    {
        struct solver *solver = cpu_scratch(stream, sizeof *solver);
        float *floats = cpu_scratch(stream, sizeof(float) * (panels + svm_kernel_size(args->largest)));
#pragma omp for schedule(dynamic)
        for (int i = 0; i < args->count; i++)
            if (solver && floats) {
                solver->panels = floats;
                solver->kernel = floats + panels;
                solve(solver, &args->sets[i]);
            }
        free(solver);
        free(floats);
    }
}
