#include "workers/methods/cnn_train.h"

#include "workers/methods/folds.h"

enum {
    CONTEXTS = 2,
    SCORED_AT_ONCE = 16384,
    ENOUGH_FOLD_STEPS = 1000,
    MOST_PARTS = 32,        /* each reads the scenes again */
    MOST_SHIFTED = 20000,   /* more training pixels than this gain too little from nine times the memory */
    MOST_SAMPLES = 1 << 27, /* so that 32 bits number their spectra */
};

/* The training pixels of all runs, dealt in turn into `parts`, of which `samples` holds one. */
struct supply {
    const struct cnn_training *training;
    struct cnn_samples samples;
    int parts;
};

static bool trains_any_run(const struct cnn_training *training, int64_t pixel) {
    for (int run = 0; training->truth->labels[pixel] && run < training->run_count; run++)
        if (training->runs[run].roles[pixel] & ROLE_TRAIN)
            return true;
    return false;
}

static bool supply_open(struct supply *supply, struct stream *stream, struct scope *scope,
                        struct error *err) {
    const struct cnn_training *training = supply->training;
    int64_t all = 0, in_first_run = 0;
    for (int64_t pixel = 0; pixel < training->truth->pixels; pixel++) {
        all += trains_any_run(training, pixel);
        in_first_run += training->runs->roles[pixel] & ROLE_TRAIN;
    }
    int neighbourhoods = training->context != CONTEXT_RINGS;
    int rings = training->context == CONTEXT_3X3                           ? 0
                : training->recipe.augment && in_first_run <= MOST_SHIFTED ? CONTEXT_SPECTRA
                                                                           : 1;
    int64_t bytes = (int64_t)sizeof(half_bits) * CONTEXT_SPECTRA * spectra_pitch(training->survey->bands);
    int64_t most =
        GREATER(training->sample_bytes / bytes / (neighbourhoods + rings), DIVIDE_UP(all, MOST_PARTS));
    most = CLAMP(most, 1, MOST_SAMPLES / (neighbourhoods + rings));
    supply->parts = (int)GREATER(1, DIVIDE_UP(all, most));
    int capacity = (int)DIVIDE_UP(all, supply->parts);
    supply->samples = (struct cnn_samples){
        .truth = training->truth,
        .pixels = SCOPE_NEW(scope, int64_t, capacity, err),
        .first = {neighbourhoods ? 0 : -1, rings ? (neighbourhoods + rings / 2) * capacity : -1},
        .shift_stride = rings > 1 ? capacity : 0,
        .table = device_alloc(stream, scope, (size_t)capacity * (neighbourhoods + rings), bytes, err)};
    return supply->samples.pixels && supply->samples.table;
}

static bool supply_load(struct task *task, struct supply *supply, int part, struct error *err) {
    const struct cnn_training *training = supply->training;
    struct cnn_samples *samples = &supply->samples;
    samples->count = 0;
    for (int64_t pixel = 0, dealt = 0; pixel < training->truth->pixels; pixel++)
        if (trains_any_run(training, pixel) && dealt++ % supply->parts == part)
            samples->pixels[samples->count++] = pixel;
    return cnn_samples_gather(task, training->cubes, training->survey, samples, err);
}

struct score {
    int64_t right, all;
};

/* Adds how a network does on the samples whose pixels have the student's role. */
static bool score_network(struct task *task, const struct cnn_shape *shape, const float *weights,
                          const struct cnn_samples *samples, const struct cnn_student *student,
                          struct score *score, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t chunk = cnn_fits_in_a_moment(task->stream, shape, 1, LESSER(samples->count, SCORED_AT_ONCE));
    size_t bytes = sizeof(float) * chunk * shape->classes;
    struct staging probabilities;
    if (!device_staging(task->stream, &scope, bytes, &probabilities, err))
        return false;
    for (int64_t first = 0; first < samples->count; first += chunk) {
        int count = (int)LESSER(chunk, samples->count - first);
        int64_t at =
            (samples->first[student->context] + first) * CONTEXT_SPECTRA * spectra_pitch(shape->bands);
        DEVICE_RUN(task->stream, cnn_predict, *shape, weights, samples->table + at, .pixels.count = count,
                   .probabilities = probabilities.device, .class_stride = chunk);
        device_copy(task->stream, probabilities.host, probabilities.device, bytes);
        if (!device_wait(task->stream, err) || !task_progress(task, 1, "choosing the context", err))
            return false;
        for (int i = 0; i < count; i++) {
            int64_t pixel = samples->pixels[first + i];
            if (!(student->roles[pixel] & student->role))
                continue;
            const float *own = (const float *)probabilities.host + i;
            int best = 0;
            for (int c = 1; c < shape->classes; c++)
                best = own[c * chunk] > own[best * chunk] ? c : best;
            score->right += best + 1 == samples->truth->labels[pixel];
            score->all++;
        }
    }
    return true;
}

/* Trains every fold of both contexts of every run together, for a third of the steps. */
static bool choose_contexts(struct task *task, const struct supply *supply, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct cnn_training *training = supply->training;
    struct cnn_recipe recipe = training->recipe;
    /* Only the first part is used, so it takes its share of the steps, but enough to learn from. */
    int third = DIVIDE_UP(recipe.steps, FOLDS);
    recipe.steps = GREATER(DIVIDE_UP(third, supply->parts), LESSER(third, ENOUGH_FOLD_STEPS));
    int count = training->run_count * CONTEXTS * FOLDS;
    struct cnn_student *students = SCOPE_NEW(&scope, struct cnn_student, count, err), *student = students;
    if (!students)
        return false;
    for (struct cnn_run *run = training->runs; run < training->runs + training->run_count; run++) {
        if (!folds_assign(training->truth, run->seed, run->roles, err))
            return false;
        for (int i = 0; i < CONTEXTS * FOLDS; i++)
            *student++ = (struct cnn_student){run->roles, ROLE_FOLD_TRAIN(i % FOLDS), i / FOLDS, run->seed};
    }
    struct cnn_fit *fit = cnn_fit_open(task->stream, &scope, &recipe, students, count, err);
    if (!fit || !cnn_fit_run(task, fit, &supply->samples, recipe.steps, "choosing the context", err))
        return false;
    for (int first = 0; first < count; first += FOLDS) {
        struct cnn_run *run = &training->runs[first / (CONTEXTS * FOLDS)];
        struct score score = {0};
        for (int fold = 0; fold < FOLDS; fold++) {
            struct cnn_student examinee = students[first + fold];
            examinee.role = ROLE_FOLD_TEST(fold);
            if (!score_network(task, &recipe.shape, cnn_fit_weights(fit, first + fold), &supply->samples,
                               &examinee, &score, err))
                return false;
        }
        run->estimates[students[first].context] = score.all ? (double)score.right / (double)score.all : NAN;
        run->context =
            run->estimates[CONTEXT_RINGS] > run->estimates[CONTEXT_3X3] ? CONTEXT_RINGS : CONTEXT_3X3;
    }
    return true;
}

static bool keep_results(struct task *task, const struct cnn_recipe *recipe, const struct cnn_fit *fit,
                         int index, struct cnn_run *run, struct error *err) {
    int size = cnn_layout_of(&recipe->shape).size;
    run->curve_points = LESSER(recipe->steps, CNN_CURVE_POINTS);
    for (int point = 0, first = 0; point < run->curve_points; point++) {
        int end = (int)((int64_t)recipe->steps * (point + 1) / run->curve_points);
        run->curve[point] = (struct cnn_curve_point){end, cnn_fit_loss(fit, index, first, end)};
        first = end;
    }
    run->weights = SCOPE_NEW(task->scope, float, size, err);
    if (!run->weights)
        return false;
    device_copy(task->stream, run->weights, cnn_fit_weights(fit, index), sizeof(float) * size);
    if (!device_wait(task->stream, err))
        return false;
    return cnn_weights_are_possible(&recipe->shape, run->weights) ||
           FAIL(err, ERROR_INPUT, "learning_rate", "Training diverged. Lower `learning_rate` from %g.",
                recipe->rate);
}

static bool train_runs(struct task *task, struct supply *supply, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct cnn_training *training = supply->training;
    const struct cnn_recipe *recipe = &training->recipe;
    struct cnn_student *students = SCOPE_NEW(&scope, struct cnn_student, training->run_count, err);
    if (!students)
        return false;
    for (int i = 0; i < training->run_count; i++)
        students[i] = (struct cnn_student){training->runs[i].roles, ROLE_TRAIN, training->runs[i].context,
                                           training->runs[i].seed};
    struct cnn_fit *fit = cnn_fit_open(task->stream, &scope, recipe, students, training->run_count, err);
    for (int part = 0; fit && part < supply->parts; part++) {
        struct task whole = task_step(task, part, supply->parts);
        struct task loading = task_part(&whole, 0, 0.1), fitting = task_part(&whole, 0.1, 1);
        int until = (int)((int64_t)recipe->steps * (part + 1) / supply->parts);
        if ((part && !supply_load(&loading, supply, part, err)) ||
            !cnn_fit_run(&fitting, fit, &supply->samples, until, "training", err))
            return false;
    }
    for (int i = 0; fit && i < training->run_count; i++)
        if (!keep_results(task, recipe, fit, i, &training->runs[i], err))
            return false;
    return fit;
}

bool cnn_train(struct task *task, const struct cnn_training *training, struct error *err) {
    SCOPED struct scope scope = {0};
    bool choose = training->context == CNN_CONTEXT_AUTO;
    for (struct cnn_run *run = training->runs; run < training->runs + training->run_count; run++) {
        run->context = choose ? CONTEXT_3X3 : training->context;
        run->estimates[CONTEXT_3X3] = run->estimates[CONTEXT_RINGS] = NAN;
    }
    struct supply supply = {.training = training};
    double chosen_at = choose ? 0.6 : 0.05;
    struct task loading = task_part(task, 0, 0.05), choosing = task_part(task, 0.05, chosen_at);
    struct task fitting = task_part(task, chosen_at, 1);
    return supply_open(&supply, task->stream, &scope, err) && supply_load(&loading, &supply, 0, err) &&
           (!choose || choose_contexts(&choosing, &supply, err)) && train_runs(&fitting, &supply, err);
}
