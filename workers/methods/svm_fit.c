#include "workers/methods/svm_fit.h"

#include "workers/methods/smo.h"

/* A fit's training samples, sorted by class. */
struct roster {
    int32_t *rows;
    int32_t starts[SVM_MAX_CLASSES + 1];
};

int64_t svm_fit_bytes(const struct svm_samples *samples) {
    return (int64_t)samples->count * (samples->classes - 1) *
               (int64_t)(sizeof(int32_t) + 2 * sizeof(double)) +
           svm_pairs(samples->classes) * (int64_t)sizeof(struct smo_problem);
}

static bool enrol(struct scope *scope, const struct svm_samples *samples, const struct svm_fit *fit,
                  struct roster *roster, struct error *err) {
    int32_t next[SVM_MAX_CLASSES] = {0};
    for (int i = 0; i < samples->count; i++)
        roster->starts[samples->labels[i] + 1] += (fit->roles[i] & fit->role) != 0;
    for (int c = 0; c < samples->classes; c++) {
        next[c] = roster->starts[c];
        roster->starts[c + 1] += roster->starts[c];
    }
    roster->rows = SCOPE_NEW(scope, int32_t, roster->starts[samples->classes], err);
    for (int i = 0; roster->rows && i < samples->count; i++)
        if (fit->roles[i] & fit->role)
            roster->rows[next[samples->labels[i]]++] = i;
    return roster->rows;
}

static bool pose(struct scope *scope, int classes, const struct svm_fit *fit, const struct roster *roster,
                 struct smo_problem *problem, struct error *err) {
    const int32_t *starts = roster->starts;
    size_t size = (size_t)starts[classes] * (classes - 1);
    int32_t *rows = SCOPE_NEW(scope, int32_t, size, err);
    double *numbers = SCOPE_NEW(scope, double, 2 * size, err);
    for (int a = 0; rows && numbers && a < classes; a++)
        for (int b = a + 1; b < classes; b++) {
            int positives = starts[a + 1] - starts[a], count = positives + starts[b + 1] - starts[b];
            memcpy(rows, roster->rows + starts[a], sizeof *rows * positives);
            memcpy(rows + positives, roster->rows + starts[b], sizeof *rows * (count - positives));
            *problem++ = (struct smo_problem){fit->kernel,
                                              fit->table.device,
                                              rows,
                                              count,
                                              positives,
                                              fit->c * fit->class_weights[a],
                                              -fit->c * fit->class_weights[b],
                                              fit->tolerance,
                                              numbers,
                                              .pulls = numbers + count};
            rows += count;
            numbers += 2 * (size_t)count;
        }
    return rows && numbers;
}

/* The weight of a class's member in its problem against the class that `output` stands for. */
static double weight_of(const struct smo_problem *problems, int classes, int own, int member, int output) {
    if (output >= own)
        return problems[svm_pair(classes, own, output + 1)].weights[member];
    const struct smo_problem *problem = &problems[svm_pair(classes, output, own)];
    return problem->weights[problem->positives + member];
}

/* Lists the support vectors by their places in their classes. */
static void find_support(const struct roster *roster, const struct smo_problem *problems, int classes,
                         int32_t *starts, int32_t *members) {
    for (int c = 0, count = 0; c < classes; c++) {
        for (int member = 0; member < roster->starts[c + 1] - roster->starts[c]; member++) {
            int output = 0;
            while (output < classes - 1 && weight_of(problems, classes, c, member, output) == 0)
                output++;
            if (output < classes - 1)
                members[count++] = member;
        }
        starts[c + 1] = count;
    }
}

static bool assemble(struct scope *owner, int classes, const struct roster *roster,
                     const struct smo_problem *problems, struct svm_fit *fit, struct error *err) {
    SCOPED struct scope scope = {0};
    int32_t *starts = SCOPE_NEW(owner, int32_t, classes + 1, err);
    int32_t *members = SCOPE_NEW(&scope, int32_t, roster->starts[classes], err);
    if (!starts || !members)
        return false;
    find_support(roster, problems, classes, starts, members);
    size_t count = starts[classes], features = fit->kernel.features;
    float *vectors = SCOPE_NEW(owner, float, count *features, err);
    double *weights = SCOPE_NEW(owner, double, count *(classes - 1), err);
    double *biases = SCOPE_NEW(owner, double, svm_pairs(classes), err);
    fit->objectives = SCOPE_NEW(owner, double, svm_pairs(classes), err);
    if (!vectors || !weights || !biases || !fit->objectives)
        return false;
    for (int c = 0; c < classes; c++)
        for (int i = starts[c]; i < starts[c + 1]; i++) {
            memcpy(vectors + i * features,
                   fit->table.host + roster->rows[roster->starts[c] + members[i]] * features,
                   sizeof *vectors * features);
            for (int output = 0; output < classes - 1; output++)
                weights[output * count + i] = weight_of(problems, classes, c, members[i], output);
        }
    fit->iterations = 0;
    for (int pair = 0; pair < svm_pairs(classes); pair++) {
        biases[pair] = problems[pair].bias;
        fit->objectives[pair] = problems[pair].objective;
        fit->iterations += problems[pair].iterations;
    }
    fit->model = (struct svm_model){fit->kernel, classes, (int)count, starts, vectors, weights, biases};
    return true;
}

bool svm_fit(struct task *task, struct scope *owner, const struct svm_samples *samples, struct svm_fit *fits,
             int count, const char *stage, struct error *err) {
    SCOPED struct scope scope = {0};
    int classes = samples->classes;
    size_t pairs = svm_pairs(classes);
    struct roster *rosters = SCOPE_NEW(&scope, struct roster, count, err);
    struct smo_problem *problems = SCOPE_NEW(&scope, struct smo_problem, count * pairs, err);
    if (!rosters || !problems)
        return false;
    for (int i = 0; i < count; i++)
        if (!enrol(&scope, samples, &fits[i], &rosters[i], err) ||
            !pose(&scope, classes, &fits[i], &rosters[i], problems + i * pairs, err))
            return false;
    if (!smo_solve(task, problems, (int)(count * pairs), stage, err))
        return false;
    for (int i = 0; i < count; i++)
        if (!assemble(owner, classes, &rosters[i], problems + i * pairs, &fits[i], err))
            return false;
    return true;
}
