#include "workers/methods/svm_objective.h"

#include "workers/methods/lanes.h"

/* An objective is off by about this much times the sum of its squared weights. */
static const double ROUNDING = 2e-8, ACCEPTABLE = 1e-5;

struct refinement {
    struct task still;
    const struct svm_model *model;
    double *objectives;
};

struct term {
    const float *vector;
    double weight;
};

static int list_terms(const struct svm_model *model, int pair, struct term *terms) {
    int a = 0, count = 0;
    while (svm_pair(model->classes, a, model->classes - 1) < pair)
        a++;
    int b = a + 1 + pair - svm_pair(model->classes, a, a + 1);
    const int classes[2] = {a, b}, outputs[2] = {b - 1, a};
    for (int side = 0; side < 2; side++)
        for (int64_t i = model->starts[classes[side]]; i < model->starts[classes[side] + 1]; i++) {
            terms[count] = (struct term){model->vectors + i * model->kernel.features,
                                         model->weights[(int64_t)outputs[side] * model->count + i]};
            count += terms[count].weight != 0;
        }
    return count;
}

/* w'Kw / 2 */
static double linear_energy(const struct term *terms, int count, int features) {
    double normal[SVM_MAX_FEATURES] = {0}, energy = 0;
    for (const struct term *term = terms; term < terms + count; term++)
        for (int k = 0; k < features; k++)
            normal[k] += term->weight * term->vector[k];
    for (int k = 0; k < features; k++)
        energy += normal[k] * normal[k] / 2;
    return energy;
}

/* One term's share of that, against itself and the terms before it. */
static double rbf_energy(const struct svm_kernel *kernel, const struct term *terms, const struct term *own) {
    double sum = own->weight / 2;
    for (const struct term *other = terms; other < own; other++) {
        double distance = 0;
#pragma omp simd reduction(+ : distance)
        for (int k = 0; k < kernel->features; k++) {
            double difference = (double)own->vector[k] - other->vector[k];
            distance += difference * difference;
        }
        sum += other->weight * exp(-kernel->gamma * distance);
    }
    return own->weight * sum;
}

static bool refine(void *context, int lane, int64_t pair, struct error *err) {
    (void)lane;
    SCOPED struct scope scope = {0};
    struct refinement *self = context;
    const struct svm_kernel *kernel = &self->model->kernel;
    struct term *terms = SCOPE_NEW(&scope, struct term, self->model->count + 1, err);
    if (!terms)
        return false;
    int count = list_terms(self->model, (int)pair, terms);
    double objective = 0, squares = 0;
    for (int i = 0; i < count; i++) {
        objective -= fabs(terms[i].weight);
        squares += terms[i].weight * terms[i].weight;
    }
    if (kernel->kind == SVM_LINEAR)
        objective += linear_energy(terms, count, kernel->features);
    else if (ROUNDING * squares <= ACCEPTABLE * fabs(self->objectives[pair]))
        return true;
    for (int i = 0; kernel->kind == SVM_RBF && i < count; i++) {
        if (i % 64 == 0 && !task_progress(&self->still, 0, "checking the SVM", err))
            return false;
        objective += rbf_energy(kernel, terms, &terms[i]);
    }
    self->objectives[pair] = objective;
    return true;
}

bool svm_objectives_refine(struct task *task, const struct svm_model *model, double *objectives,
                           struct error *err) {
    struct refinement self = {task_part(task, 1, 1), model, objectives};
    int pairs = svm_pairs(model->classes);
    struct lanes lanes = {lanes_count(pairs, 0), pairs, refine, &self, "checking the SVM", 1, 1};
    return lanes_run(task, &lanes, err);
}
