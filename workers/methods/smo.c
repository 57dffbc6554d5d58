#include "workers/methods/smo.h"

#include "workers/methods/smo_select.h"

#include <omp.h>

enum { ROUND_ITERATIONS = 20000, MOST_ITERATIONS = 100000000, MOST_SETS = 1024 };
static const int64_t MOST_KERNEL_VALUES = 500000000; /* in one launch, at four bytes each */
static const double UNOPPOSED_BIAS = 1000;

struct attempt {
    struct smo_problem *problem;
    double strongest, weakest; /* of the pulls whose weights can rise, and of those that can fall */
    int size, rounds;          /* of its working set */
    int64_t start;             /* of its working set in the batch's arrays */
    /* For a problem larger than its working set. */
    int32_t *chosen;
    const int32_t *device_rows;
};

/* The attempts whose working sets are on the device together. */
struct batch {
    struct attempt *attempts;
    int count, largest;
    int64_t samples, kernel_size;
    struct staging sets, rows, weights, pulls;
};

static double gap_of(const struct attempt *attempt) {
    return attempt->strongest - attempt->weakest;
}

/* A pull that is not a number makes the gap infinite. */
static void measure(struct attempt *attempt) {
    const struct smo_problem *problem = attempt->problem;
    double strongest = -INFINITY, weakest = INFINITY;
    for (int i = 0; i < problem->count; i++) {
        double pull = problem->pulls[i];
        strongest = !isfinite(pull)                                ? INFINITY
                    : smo_can_rise(problem, i) && pull > strongest ? pull
                                                                   : strongest;
        weakest = smo_can_fall(problem, i) && pull < weakest ? pull : weakest;
    }
    attempt->strongest = strongest;
    attempt->weakest = weakest;
}

static bool pack(const struct batch *batch, int index, struct error *err) {
    struct attempt *attempt = &batch->attempts[index];
    const struct smo_problem *problem = attempt->problem;
    struct svm_working_set *set = (struct svm_working_set *)batch->sets.host + index;
    int64_t start = attempt->start;
    if (attempt->chosen &&
        !smo_select(problem, attempt->rounds, attempt->chosen, attempt->rounds ? attempt->size : 0, err))
        return false;
    /* Just inside the tolerance, since the device judges the gap in single precision. */
    double tolerance = GREATER(0.99 * problem->tolerance, attempt->chosen ? 0.05 * gap_of(attempt) : 0);
    *set = (struct svm_working_set){
        problem->kernel,
        {problem->table, (int32_t *)batch->rows.device + start, attempt->size, problem->kernel.features},
        0,
        problem->highest,
        problem->lowest,
        tolerance,
        attempt->strongest,
        (double *)batch->weights.device + start,
        (double *)batch->pulls.device + start,
        ROUND_ITERATIONS,
        set->kernel_start};
    for (int i = 0; i < attempt->size; i++) {
        int place = attempt->chosen ? attempt->chosen[i] : i;
        ((int32_t *)batch->rows.host)[start + i] = problem->rows[place];
        ((double *)batch->weights.host)[start + i] = problem->weights[place];
        ((double *)batch->pulls.host)[start + i] = problem->pulls[place];
        set->positives += place < problem->positives;
    }
    return true;
}

/* Takes as many of the attempts as the device solves in a moment. */
static bool batch_open(struct stream *stream, struct scope *scope, struct attempt *attempts, int count,
                       struct batch *batch, struct error *err) {
    bool on_host = stream->backend->shares_host_memory;
    /* A kernel matrix is symmetric, and the CPU computes only some of its rows. */
    int64_t most = 4 * svm_values_in_a_moment(stream, attempts->problem->kernel.features);
    int fewest = on_host ? 2 * omp_get_max_threads() : 1;
    most = on_host ? most : LESSER(most, MOST_KERNEL_VALUES);
    *batch = (struct batch){.attempts = attempts};
    if (!device_staging(stream, scope, sizeof(struct svm_working_set) * MOST_SETS, &batch->sets, err))
        return false;
    for (; batch->count < LESSER(count, on_host ? LESSER(16 * fewest, MOST_SETS) : MOST_SETS);
         batch->count++) {
        struct attempt *attempt = &attempts[batch->count];
        if (batch->count >= fewest && batch->kernel_size + svm_kernel_size(attempt->size) > most)
            break;
        ((struct svm_working_set *)batch->sets.host)[batch->count].kernel_start = batch->kernel_size;
        attempt->start = batch->samples;
        batch->samples += attempt->size;
        batch->kernel_size += svm_kernel_size(attempt->size);
        batch->largest = GREATER(batch->largest, attempt->size);
    }
    return device_staging(stream, scope, sizeof(int32_t) * batch->samples, &batch->rows, err) &&
           device_staging(stream, scope, sizeof(double) * batch->samples, &batch->weights, err) &&
           device_staging(stream, scope, sizeof(double) * batch->samples, &batch->pulls, err);
}

static bool batch_solve(struct stream *stream, const struct batch *batch, struct error *err) {
    bool packed = true;
#pragma omp parallel for schedule(dynamic) if (batch->largest == SVM_WORKING_SET)
    for (int i = 0; i < batch->count; i++) {
        struct error failure;
        if (!pack(batch, i, &failure))
#pragma omp critical(smo_failure)
            packed = false, *err = failure;
    }
    if (!packed)
        return false;
    size_t set_bytes = sizeof(struct svm_working_set) * batch->count, bytes = sizeof(double) * batch->samples;
    device_copy(stream, batch->sets.device, batch->sets.host, set_bytes);
    device_copy(stream, batch->rows.device, batch->rows.host, sizeof(int32_t) * batch->samples);
    device_copy(stream, batch->weights.device, batch->weights.host, bytes);
    device_copy(stream, batch->pulls.device, batch->pulls.host, bytes);
    DEVICE_RUN(stream, svm_solve, batch->sets.device, batch->count, batch->largest, batch->kernel_size);
    device_copy(stream, batch->sets.host, batch->sets.device, set_bytes);
    device_copy(stream, batch->weights.host, batch->weights.device, bytes);
    device_copy(stream, batch->pulls.host, batch->pulls.device, bytes);
    return device_wait(stream, err);
}

/* Takes a large problem's new weights, and tells all its pulls of those that moved. `task` stands still. */
static bool spread(struct task *task, const struct batch *batch, const struct attempt *attempt,
                   const char *stage, struct error *err) {
    SCOPED struct scope scope = {0};
    struct smo_problem *problem = attempt->problem;
    struct stream *stream = task->stream;
    int32_t *rows = (int32_t *)batch->rows.host + attempt->start;
    double *changes = (double *)batch->weights.host + attempt->start;
    int moved = 0, features = problem->kernel.features;
    for (int i = 0; i < attempt->size; i++) {
        double *weight = &problem->weights[attempt->chosen[i]], change = changes[i] - *weight;
        *weight = changes[i];
        rows[moved] = rows[i];
        changes[moved] = change;
        moved += change != 0;
    }
    struct svm_rows vectors = {problem->table, (int32_t *)batch->rows.device + attempt->start, moved,
                               features},
                    all = {problem->table, attempt->device_rows, problem->count, features};
    double *device_changes = (double *)batch->weights.device + attempt->start;
    device_copy(stream, (void *)vectors.list, rows, sizeof *rows * moved);
    device_copy(stream, device_changes, changes, sizeof *changes * moved);
    int chunk = (int)CLAMP(svm_values_in_a_moment(stream, features) / GREATER(moved, 1), 64, all.count);
    struct staging sums;
    if (!device_staging(stream, &scope, sizeof(double) * chunk, &sums, err))
        return false;
    for (int first = 0; moved && first < all.count; first += chunk) {
        int count = LESSER(chunk, all.count - first);
        DEVICE_RUN(stream, svm_sums, problem->kernel, svm_rows_part(all, first, count), vectors, 1, 1, NULL,
                   device_changes, .sums = sums.device);
        device_copy(stream, sums.host, sums.device, sizeof(double) * count);
        if (!device_wait(stream, err) || !task_progress(task, 0, stage, err))
            return false;
        for (int i = 0; i < count; i++)
            problem->pulls[first + i] -= ((const double *)sums.host)[i];
    }
    return true;
}

static bool batch_collect(struct task *task, const struct batch *batch, const char *stage,
                          struct error *err) {
    for (int i = 0; i < batch->count; i++) {
        struct attempt *attempt = &batch->attempts[i];
        struct smo_problem *problem = attempt->problem;
        int taken = ((const struct svm_working_set *)batch->sets.host)[i].iterations;
        if (!attempt->chosen) {
            memcpy(problem->weights, (double *)batch->weights.host + attempt->start,
                   sizeof(double) * attempt->size);
            memcpy(problem->pulls, (double *)batch->pulls.host + attempt->start,
                   sizeof(double) * attempt->size);
        } else if (!spread(task, batch, attempt, stage, err)) {
            return false;
        }
        attempt->rounds++;
        problem->iterations += taken;
        measure(attempt);
        if (!taken || !isfinite(attempt->strongest))
            return FAIL(err, ERROR_INPUT, "kernel",
                        "The features are too large for the kernel's arithmetic. Scale them down.");
        if (gap_of(attempt) >= problem->tolerance && problem->iterations >= MOST_ITERATIONS)
            return FAIL(
                err, ERROR_INPUT, "c",
                "The SVM did not converge in %d million iterations: its gap is still %.3g. Lower `c`, "
                "scale the features or raise `tolerance`.",
                MOST_ITERATIONS / 1000000, gap_of(attempt));
    }
    return true;
}

static void conclude(const struct attempt *attempt) {
    struct smo_problem *problem = attempt->problem;
    double free_pulls = 0, objective = 0;
    int free_count = 0;
    for (int i = 0; i < problem->count; i++) {
        objective -= problem->weights[i] * ((i < problem->positives ? 1 : -1) + problem->pulls[i]) / 2;
        bool is_free = smo_can_rise(problem, i) && smo_can_fall(problem, i);
        free_pulls += is_free ? problem->pulls[i] : 0;
        free_count += is_free;
    }
    problem->objective = objective;
    problem->bias = free_count ? free_pulls / free_count : (attempt->strongest + attempt->weakest) / 2;
}

static bool attempt_open(struct stream *stream, struct scope *scope, struct smo_problem *problem,
                         struct attempt *attempt, struct error *err) {
    *attempt = (struct attempt){problem, 1, -1, .size = LESSER(problem->count, SVM_WORKING_SET)};
    return problem->count == attempt->size ||
           ((attempt->chosen = SCOPE_NEW(scope, int32_t, attempt->size, err)) &&
            (attempt->device_rows =
                 device_view(stream, scope, problem->rows, problem->count, sizeof(int32_t), err)));
}

/* The share of the way from the first gap, 2, to the tolerance. */
static double progress_of(const struct attempt *attempt) {
    return CLAMP(log(2 / gap_of(attempt)) / log(2 / attempt->problem->tolerance), 0, 1);
}

bool smo_solve(struct task *task, struct smo_problem *problems, int count, const char *stage,
               struct error *err) {
    SCOPED struct scope scope = {0};
    struct attempt *attempts = SCOPE_NEW(&scope, struct attempt, count, err);
    int open = 0;
    for (struct smo_problem *problem = problems; attempts && problem < problems + count; problem++) {
        for (int i = 0; i < problem->count; i++) {
            problem->weights[i] = 0;
            problem->pulls[i] = i < problem->positives ? 1 : -1;
        }
        problem->objective = 0;
        problem->iterations = 0;
        problem->bias = UNOPPOSED_BIAS * ((problem->positives > 0) - (problem->positives < problem->count));
        if (problem->positives && problem->positives < problem->count &&
            !attempt_open(task->stream, &scope, problem, &attempts[open++], err))
            return false;
    }
    for (double done = 0; open;) {
        struct batch batch;
        int left = 0;
        double partly = 0;
        for (int first = 0; first < open; first += batch.count) {
            SCOPED struct scope local = {0};
            done = GREATER(done, (count - open + first - left + partly) / count);
            struct task here = task_part(task, done, done);
            if (!task_progress(&here, 0, stage, err) ||
                !batch_open(task->stream, &local, attempts + first, open - first, &batch, err) ||
                !batch_solve(task->stream, &batch, err) || !batch_collect(&here, &batch, stage, err))
                return false;
            for (const struct attempt *attempt = batch.attempts; attempt < batch.attempts + batch.count;
                 attempt++)
                if (gap_of(attempt) < attempt->problem->tolerance) {
                    conclude(attempt);
                } else {
                    partly += progress_of(attempt);
                    attempts[left++] = *attempt;
                }
        }
        open = left;
    }
    return attempts;
}
