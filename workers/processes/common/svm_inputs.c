#include "workers/processes/common/svm_inputs.h"

#include "base/json.h"

const char *const svm_kernels[] = {[SVM_RBF] = "rbf", [SVM_LINEAR] = "linear", NULL};

bool svm_inputs_recipe(const struct svm_inputs *inputs, int classes, struct svm_recipe *recipe,
                       struct error *err) {
    if (inputs->kernel == SVM_LINEAR && inputs->gamma.count)
        return FAIL(err, ERROR_INPUT, "gamma", "The linear kernel has no `gamma`. Leave it out.");
    if (inputs->class_weights.count && inputs->class_weights.count != classes)
        return FAIL(
            err, ERROR_INPUT, "class_weights",
            "`class_weights` has %d values, but there are %d classes. Give one for each, in ascending "
            "order of class.",
            inputs->class_weights.count, classes);
    if ((int64_t)inputs->c.count * GREATER(inputs->gamma.count, 1) > SVM_MAX_CANDIDATES)
        return FAIL(err, ERROR_TOO_LARGE, "c",
                    "`c` and `gamma` make over %d combinations, the limit. Search a coarser grid first.",
                    SVM_MAX_CANDIDATES);
    *recipe = (struct svm_recipe){inputs->kernel,   inputs->c.items,     inputs->gamma.items,
                                  inputs->c.count,  inputs->gamma.count, inputs->class_weights.items,
                                  inputs->balanced, inputs->tolerance,   inputs->gamma_scale};
    return true;
}

static json_t *gamma_of(const struct svm_candidate *candidate) {
    return candidate->gamma ? json_real(candidate->gamma) : json_null();
}

void svm_report(json_t *report, const struct svm_training *training) {
    const struct svm_candidate *chosen = &training->candidates[training->chosen];
    const struct svm_fit *fit = &training->fit;
    json_put(report, "c", json_real(chosen->c));
    json_put(report, "gamma", gamma_of(chosen));
    json_put(report, "support_vectors", json_integer(fit->model.count));
    json_put(report, "smo_iterations", json_integer(fit->iterations));
    for (int pair = 0; pair < svm_pairs(fit->model.classes); pair++)
        json_push(report, "dual_objectives", json_figure(fit->objectives[pair]));
    json_t *search = training->candidate_count > 1
                         ? json_pack("{si sf}", "folds", FOLDS, "accuracy", chosen->accuracy)
                         : NULL;
    for (int i = 0; search && i < training->candidate_count; i++) {
        const struct svm_candidate *one = &training->candidates[i];
        json_push(search, "candidates",
                  json_pack("{sf so sf}", "c", one->c, "gamma", gamma_of(one), "accuracy", one->accuracy));
    }
    json_put(report, "cross_validation", search ? search : json_null());
}
