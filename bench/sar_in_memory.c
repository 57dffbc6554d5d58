/* Times fitting and predicting, from windows in pinned host memory to classes there. Prints JSON.
 *
 *     sar_in_memory cpu|cuda FILE ROUNDS TRAINING TEST CLASSES FEATURES COMPONENTS ITERATIONS CROP SHIFT C
 * GAMMA_SCALE
 *
 * FILE holds the training windows and the test windows as float32, then all their labels as int32.
 * FEATURES is an enum sar_features. */
#include "bench/driver.h"
#include "workers/methods/sar_train.h"

#include <stdlib.h>

enum {
    FILE_NAME,
    ROUNDS,
    TRAINING,
    TEST,
    CLASSES,
    FEATURES,
    COMPONENTS,
    ITERATIONS,
    CROP,
    SHIFT,
    C,
    GAMMA_SCALE,
    GIVEN
};

struct bench {
    struct stream *stream;
    struct sar_recipe recipe;
    int training, test, classes;
    struct staging data;
    size_t training_values, values;
};

static bool time_round(const struct bench *bench, const char *separator, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task task = {bench->stream, .scope = &scope};
    const int32_t *labels = (const int32_t *)bench->data.host + bench->values;
    const float *windows = bench->data.device;
    struct sar_training training = {{windows, bench->training}, labels, .classes = bench->classes};
    struct sar_verdicts verdicts;
    double start = clock_seconds();
    device_copy(bench->stream, bench->data.device, bench->data.host, sizeof(float) * bench->values);
    if (!sar_train(&task, &bench->recipe, &training, err))
        return false;
    double fitted = clock_seconds();
    if (!sar_recognise(&task, &training.model,
                       (struct sar_windows){windows + bench->training_values, bench->test}, &verdicts, err))
        return false;
    double end = clock_seconds(), right = 0;
    for (int i = 0; i < bench->test; i++)
        right += verdicts.nearest[i] == labels[bench->training + i];
    printf("%s{\"seconds\": %g, \"fit\": %g, \"accuracy\": %g}", separator, end - start, fitted - start,
           right / bench->test);
    return true;
}

static bool run(struct stream *stream, int count, char **arguments, struct error *err) {
    SCOPED struct scope scope = {0};
    if (count != GIVEN)
        return FAIL(err, ERROR_INPUT, NULL, "The top of its source lists the arguments.");
    double given[GIVEN];
    for (int i = 0; i < GIVEN; i++)
        given[i] = strtod(arguments[i], NULL);
    struct bench bench = {stream,
                          {{(int)given[CROP], (int)given[SHIFT], CHIP_UNIT},
                           .features = (int)given[FEATURES],
                           (int)given[COMPONENTS],
                           (int)given[CLASSES] - 1,
                           (int)given[ITERATIONS],
                           .svm = {SVM_RBF, &given[C], .c_count = 1, .tolerance = 1e-3, given[GAMMA_SCALE]}},
                          (int)given[TRAINING],
                          (int)given[TEST],
                          .classes = (int)given[CLASSES]};
    size_t side = chip_side(&bench.recipe.form), crop = bench.recipe.form.crop;
    bench.training_values = side * side * bench.training;
    bench.values = bench.training_values + crop * crop * bench.test;
    size_t words = bench.values + bench.training + bench.test;
    if (!device_staging(stream, &scope, sizeof(float) * words, &bench.data, err))
        return false;
    FILE *file = fopen(arguments[FILE_NAME], "rbe");
    bool whole = file && fread(bench.data.host, sizeof(float), words, file) == words;
    if (!file || fclose(file) != 0 || !whole)
        return FAIL(err, ERROR_FILE, NULL, "%s is missing or too short.", arguments[FILE_NAME]);
    for (int round = 0; round < (int)given[ROUNDS]; round++)
        if (!time_round(&bench, round ? ", " : "[", err))
            return false;
    printf("]\n");
    return true;
}

int main(int count, char **arguments) {
    return driver_main(count, arguments, run);
}
