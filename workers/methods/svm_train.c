#include "workers/methods/svm_train.h"

#include "workers/methods/svm_objective.h"

static const int64_t BATCH_BYTES = 500000000, MOST_BYTES = 8000000000;
static const char SEARCHING[] = "cross-validating";

/* scikit-learn's `scale` is this with a scale of 1. */
static double usual_gamma(const struct svm_training *training, double scale) {
    int64_t features = training->samples.features, count = training->samples.count * features;
    const float *values = training->table.host;
    double sum = 0, squares = 0, origin = values[0];
#pragma omp simd reduction(+ : sum, squares)
    for (int64_t i = 0; i < count; i++) {
        sum += values[i] - origin;
        squares += (values[i] - origin) * (values[i] - origin);
    }
    double variance = (squares - sum * sum / (double)count) / (double)count;
    return variance > 1e-30 ? GREATER(scale / (variance * (double)features), 1e-37) : 1;
}

static void weigh_classes(const struct svm_recipe *recipe, struct svm_training *training) {
    const struct svm_samples *samples = &training->samples;
    double counts[SVM_MAX_CLASSES] = {0}, present = 0;
    for (int i = 0; i < samples->count; i++)
        present += counts[samples->labels[i]]++ == 0;
    for (int c = 0; c < samples->classes; c++)
        training->class_weights[c] =
            (recipe->class_weights ? recipe->class_weights[c] : 1) *
            (recipe->balanced && counts[c] ? samples->count / (present * counts[c]) : 1);
}

static struct svm_fit fit_of(const struct svm_recipe *recipe, const struct svm_training *training,
                             int index) {
    const struct svm_candidate *candidate = &training->candidates[index];
    return (struct svm_fit){training->table,
                            training->roles,
                            ROLE_TRAIN,
                            {recipe->kernel, (float)candidate->gamma, training->samples.features},
                            candidate->c,
                            recipe->tolerance,
                            .class_weights = training->class_weights};
}

/* Adds to `right` how many of the fold's held-out samples the fit classifies rightly. */
static bool examine(struct task *task, const struct svm_training *training, const struct svm_fit *fit,
                    int fold, double *right, struct error *err) {
    SCOPED struct scope scope = {0};
    struct stream *stream = task->stream;
    int32_t *rows = SCOPE_NEW(&scope, int32_t, training->samples.count, err);
    int count = 0;
    for (int i = 0; rows && i < training->samples.count; i++)
        if (training->roles[i] & ROLE_FOLD_TEST(fold))
            rows[count++] = i;
    if (!count)
        return rows;
    struct svm_rows queries = {fit->table.device,
                               device_upload(stream, &scope, rows, count, sizeof *rows, err), count,
                               fit->kernel.features};
    float *confidence = DEVICE_NEW(stream, &scope, float, count, err);
    struct svm_predictor predictor;
    struct staging winners;
    if (!queries.list || !confidence ||
        !device_staging(stream, &scope, sizeof(int32_t) * count, &winners, err) ||
        !svm_predictor_open(stream, &scope, &fit->model, count, &predictor, err) ||
        !svm_predict(task, &predictor, queries, winners.device, confidence, err))
        return false;
    device_copy(stream, winners.host, winners.device, sizeof(int32_t) * count);
    if (!device_wait(stream, err))
        return false;
    for (int i = 0; i < count; i++)
        *right += ((const int32_t *)winners.host)[i] == training->samples.labels[rows[i]];
    return true;
}

/* Fit i is fold i % FOLDS of candidate i / FOLDS. */
static bool try_fits(struct task *task, const struct svm_recipe *recipe, struct svm_training *training,
                     int first, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task fitting = task_part(task, 0, 0.9), examining = task_part(task, 0.9, 1);
    struct svm_fit *fits = SCOPE_NEW(&scope, struct svm_fit, count, err);
    for (int i = 0; fits && i < count; i++) {
        int fold = (first + i) % FOLDS;
        fits[i] = fit_of(recipe, training, (first + i) / FOLDS);
        fits[i].role = ROLE_FOLD_TRAIN(fold);
        fits[i].table = training->fold_tables ? training->fold_tables[fold] : training->table;
    }
    if (!fits || !svm_fit(&fitting, &scope, &training->samples, fits, count, SEARCHING, err))
        return false;
    for (int i = 0; i < count; i++) {
        struct task part = task_step(&examining, i, count);
        if (!examine(&part, training, &fits[i], (first + i) % FOLDS,
                     &training->candidates[(first + i) / FOLDS].accuracy, err))
            return false;
    }
    return true;
}

static bool search(struct task *task, const struct svm_recipe *recipe, struct svm_training *training,
                   struct error *err) {
    const struct svm_samples *samples = &training->samples;
    int fits = training->candidate_count * FOLDS, held_out = 0;
    for (int i = 0; i < samples->count; i++)
        for (int fold = 0; fold < FOLDS; fold++)
            held_out += (training->roles[i] & ROLE_FOLD_TEST(fold)) != 0;
    if (!held_out)
        return FAIL(err, ERROR_INPUT, recipe->c_count > 1 ? "c" : "gamma",
                    "There is too little to train on for any of it to be held out, so a list cannot be "
                    "searched. Give one `c` and one `gamma`.");
    int64_t bytes = svm_fit_bytes(samples) + (int64_t)sizeof(float) * samples->count * samples->features;
    int together = (int)CLAMP(BATCH_BYTES / bytes, 1, fits);
    for (int first = 0; first < fits; first += together) {
        int count = LESSER(together, fits - first);
        struct task part = task_part(task, (double)first / fits, (double)(first + count) / fits);
        if (!try_fits(&part, recipe, training, first, count, err))
            return false;
    }
    for (int i = 0; i < training->candidate_count; i++) {
        training->candidates[i].accuracy /= held_out;
        if (training->candidates[i].accuracy > training->candidates[training->chosen].accuracy)
            training->chosen = i;
    }
    return true;
}

bool svm_train(struct task *task, const struct svm_recipe *recipe, struct svm_training *training,
               struct error *err) {
    const struct svm_samples *samples = &training->samples;
    if (svm_fit_bytes(samples) > MOST_BYTES)
        return FAIL(err, ERROR_TOO_LARGE, NULL,
                    "%d samples of %d classes need %.0f GB, over the limit of %.0f. Train on fewer.",
                    samples->count, samples->classes, (double)svm_fit_bytes(samples) / 1e9,
                    (double)MOST_BYTES / 1e9);
    int count = training->candidate_count = svm_candidates(recipe), gammas = count / recipe->c_count;
    training->chosen = 0;
    training->candidates = SCOPE_NEW(task->scope, struct svm_candidate, count, err);
    training->class_weights = SCOPE_NEW(task->scope, double, samples->classes, err);
    if (!training->candidates || !training->class_weights)
        return false;
    weigh_classes(recipe, training);
    double usual =
        recipe->gamma_count || recipe->kernel == SVM_LINEAR ? 0 : usual_gamma(training, recipe->gamma_scale);
    for (int i = 0; i < count; i++)
        training->candidates[i] = (struct svm_candidate){
            recipe->c[i / gammas], recipe->gamma_count ? recipe->gamma[i % gammas] : usual,
            count > 1 ? 0 : NAN};
    double share = count > 1 ? count / (count + 1.0) : 0;
    struct task searching = task_part(task, 0, share), fitting = task_part(task, share, 1);
    if (count > 1 && !search(&searching, recipe, training, err))
        return false;
    training->fit = fit_of(recipe, training, training->chosen);
    return svm_fit(&fitting, task->scope, samples, &training->fit, 1, "training the SVM", err) &&
           svm_objectives_refine(task, &training->fit.model, training->fit.objectives, err);
}
