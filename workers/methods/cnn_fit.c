/* Steps go to the device in rounds. The host draws a round's batches while the device runs the round before.
 */
#include "workers/methods/cnn_fit.h"

#include "workers/methods/random.h"

enum { MOST_ROUND_STEPS = 256, MOST_ROUND_DRAWS = 1 << 20 };

struct card {
    int32_t sample;
    uint16_t label, free_neighbours;
};

struct learner {
    struct cnn_student student;
    struct random random;
    struct card *deck; /* its samples; those before `next` have been drawn in this shuffle */
    int size, next;
    double rate, best_loss;
};

struct round {
    struct staging draws, rates, losses;
    int first, steps;
    struct marker *ended;
};

struct cnn_fit {
    struct stream *stream;
    struct cnn_recipe recipe;
    struct learner *learners;
    int count, size, round_steps, steps_taken;
    float *state;  /* on the device: all weights, then all first moments, then all second moments */
    float *losses; /* [steps][count] */
    struct round rounds[2];
};

/* Uniform within 1 / sqrt(inputs), as PyTorch does. */
static void draw_weights(const struct cnn_shape *shape, uint64_t seed, float *weights) {
    struct random random = random_start(seed, "weights");
    struct cnn_layout layout = cnn_layout_of(shape);
    const struct cnn_layer layers[] = {layout.filters, layout.hidden, layout.output};
    for (const struct cnn_layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        float bound = 1 / sqrtf((float)layer->inputs);
        for (int row = 0; row < layer->outputs; row++)
            for (int input = 0; input <= layer->inputs; input++)
                weights[layer->offset + row * layer->stride + input] = bound * random_signed(&random);
    }
}

static bool start_state(struct cnn_fit *fit, struct scope *owner, struct error *err) {
    SCOPED struct scope scope = {0};
    size_t all = (size_t)fit->count * fit->size;
    float *weights = SCOPE_NEW(&scope, float, all, err);
    fit->state = DEVICE_NEW(fit->stream, owner, float, 3 * all, err);
    if (!weights || !fit->state)
        return false;
#pragma omp parallel for if (fit->count > 1)
    for (int i = 0; i < fit->count; i++)
        draw_weights(&fit->recipe.shape, fit->learners[i].student.seed, weights + (size_t)i * fit->size);
    device_copy(fit->stream, fit->state, weights, sizeof(float) * all);
    device_zero(fit->stream, fit->state + all, sizeof(float) * 2 * all);
    return device_wait(fit->stream, err);
}

struct cnn_fit *cnn_fit_open(struct stream *stream, struct scope *scope, const struct cnn_recipe *recipe,
                             const struct cnn_student *students, int count, struct error *err) {
    struct cnn_fit *fit = SCOPE_NEW(scope, struct cnn_fit, 1, err);
    struct learner *learners = SCOPE_NEW(scope, struct learner, count, err);
    float *losses = SCOPE_NEW(scope, float, (size_t)recipe->steps *count, err);
    if (!fit || !learners || !losses)
        return NULL;
    *fit = (struct cnn_fit){stream,          *recipe, learners, count, cnn_layout_of(&recipe->shape).size,
                            .losses = losses};
    for (int i = 0; i < count; i++)
        learners[i] = (struct learner){students[i], random_start(students[i].seed, "batches"),
                                       .rate = recipe->rate, .best_loss = INFINITY};
    int draws = count * recipe->batch;
    fit->round_steps = cnn_fits_in_a_moment(stream, &recipe->shape, 3 * draws,
                                            CLAMP(MOST_ROUND_DRAWS / draws, 1, MOST_ROUND_STEPS));
    size_t turns = (size_t)fit->round_steps * count;
    for (struct round *round = fit->rounds; round < fit->rounds + 2; round++)
        if (!device_staging(stream, scope, sizeof(struct cnn_draw) * turns * recipe->batch, &round->draws,
                            err) ||
            !device_staging(stream, scope, sizeof(float) * turns, &round->rates, err) ||
            !device_staging(stream, scope, sizeof(float) * turns, &round->losses, err))
            return NULL;
    return start_state(fit, scope, err) ? fit : NULL;
}

const float *cnn_fit_weights(const struct cnn_fit *fit, int student) {
    return fit->state + (size_t)student * fit->size;
}

double cnn_fit_loss(const struct cnn_fit *fit, int student, int first, int end) {
    double sum = 0;
    for (int64_t step = first; step < end; step++)
        sum += fit->losses[step * fit->count + student];
    return sum / (end - first);
}

/* A bit for each neighbour that lies in the tile and has no training label of its own. */
static uint16_t free_neighbours(const struct cnn_student *student, const struct tile *tile, int64_t pixel) {
    int x = (int)((pixel - tile->first) % tile->width), y = (int)((pixel - tile->first) / tile->width);
    uint16_t free = 0;
    for (int neighbour = 0; neighbour < CONTEXT_SPECTRA; neighbour++) {
        int dx = neighbour % 3 - 1, dy = neighbour / 3 - 1;
        if (x + dx >= 0 && x + dx < tile->width && y + dy >= 0 && y + dy < tile->height &&
            !(student->roles[pixel + (int64_t)dy * tile->width + dx] & student->role))
            free |= 1 << neighbour;
    }
    return free;
}

static bool deal_deck(struct learner *learner, struct scope *scope, const struct cnn_samples *samples,
                      struct error *err) {
    const struct cnn_student *student = &learner->student;
    const struct tile *tile = samples->truth->tiles;
    learner->deck = SCOPE_NEW(scope, struct card, samples->count, err);
    learner->size = learner->next = 0;
    for (int i = 0; learner->deck && i < samples->count; i++) {
        int64_t pixel = samples->pixels[i];
        while (pixel >= tile->first + tile_pixels(tile))
            tile++;
        if (student->roles[pixel] & student->role)
            learner->deck[learner->size++] =
                (struct card){samples->first[student->context] + i, samples->truth->labels[pixel] - 1,
                              student->context == CONTEXT_RINGS && samples->shift_stride
                                  ? free_neighbours(student, tile, pixel)
                                  : 0};
    }
    return learner->deck;
}

static void draw_batches(struct learner *learner, bool augment, int shift_stride, struct cnn_draw *draws,
                         int count) {
    struct card *deck = learner->deck;
    bool turns = augment && learner->student.context == CONTEXT_3X3;
    for (int i = 0; i < count; i++) {
        int other = learner->next + (int)random_below(&learner->random, learner->size - learner->next);
        struct card card = deck[other];
        deck[other] = deck[learner->next];
        deck[learner->next] = card;
        learner->next = learner->next + 1 < learner->size ? learner->next + 1 : 0;
        int chance = (int)random_below(&learner->random, turns ? 8 : CONTEXT_SPECTRA);
        int shift = card.free_neighbours >> chance & 1 ? chance - CONTEXT_CENTRE : 0;
        draws[i] = (struct cnn_draw){card.sample + shift * shift_stride, card.label, turns ? chance : 0};
    }
}

static void queue_round(struct cnn_fit *fit, const struct cnn_samples *samples, struct round *round) {
    const struct cnn_recipe *recipe = &fit->recipe;
    int draws = round->steps * recipe->batch;
    size_t all = (size_t)fit->count * fit->size, turns = (size_t)round->steps * fit->count;
    for (int i = 0; i < fit->count; i++) {
        struct learner *learner = &fit->learners[i];
        draw_batches(learner, recipe->augment, samples->shift_stride,
                     (struct cnn_draw *)round->draws.host + (size_t)i * draws, draws);
        /* One with no samples here keeps step with the others, and learns nothing. */
        for (int step = 0; step < round->steps; step++) {
            double decay = recipe->schedule == SCHEDULE_COSINE
                               ? (1 + cos(M_PI * (round->first + step) / recipe->steps)) / 2
                               : 1;
            ((float *)round->rates.host)[step * fit->count + i] =
                learner->size ? (float)(learner->rate * decay) : 0;
        }
    }
    device_copy(fit->stream, round->draws.device, round->draws.host,
                sizeof(struct cnn_draw) * turns * recipe->batch);
    device_copy(fit->stream, round->rates.device, round->rates.host, sizeof(float) * turns);
    DEVICE_RUN(fit->stream, cnn_train, recipe->shape, recipe->rule, fit->count, recipe->batch, round->steps,
               round->first, samples->table, round->draws.device, round->rates.device, fit->state,
               fit->state + all, fit->state + 2 * all, round->losses.device);
    device_copy(fit->stream, round->losses.host, round->losses.device, sizeof(float) * turns);
    round->ended = device_mark(fit->stream);
}

static bool collect_round(struct cnn_fit *fit, struct round *round, struct error *err) {
    size_t turns = (size_t)round->steps * fit->count;
    round->steps = 0;
    if (turns && !device_wait_for(fit->stream, round->ended, err))
        return false;
    for (size_t i = 0; i < turns; i++) {
        float loss = fit->losses[(size_t)round->first * fit->count + i] =
            ((const float *)round->losses.host)[i];
        /* A loss that large means scores beyond any use, whether or not they have overflowed yet. */
        if (!(loss < 1e4F))
            return FAIL(err, ERROR_INPUT, "learning_rate",
                        "Training diverged at step %d. Lower `learning_rate` from %g.",
                        round->first + (int)(i / fit->count) + 1, fit->recipe.rate);
    }
    return true;
}

static void slow_down_if_stalled(struct cnn_fit *fit) {
    for (int i = 0; i < fit->count; i++) {
        struct learner *learner = &fit->learners[i];
        double loss = cnn_fit_loss(fit, i, fit->steps_taken - fit->recipe.epoch_steps, fit->steps_taken);
        if (loss >= learner->best_loss)
            learner->rate *= 0.9;
        learner->best_loss = fmin(loss, learner->best_loss);
    }
}

bool cnn_fit_run(struct task *task, struct cnn_fit *fit, const struct cnn_samples *samples, int until,
                 const char *stage, struct error *err) {
    SCOPED struct scope scope = {0};
    for (int i = 0; i < fit->count; i++)
        if (!deal_deck(&fit->learners[i], &scope, samples, err))
            return false;
    int start = fit->steps_taken,
        epoch = fit->recipe.schedule == SCHEDULE_PLATEAU ? fit->recipe.epoch_steps : INT32_MAX;
    for (int turn = 0; fit->steps_taken < until; turn = !turn) {
        struct round *round = &fit->rounds[turn];
        round->first = fit->steps_taken;
        round->steps = LESSER(LESSER(fit->round_steps, until - round->first), epoch - round->first % epoch);
        fit->steps_taken += round->steps;
        queue_round(fit, samples, round);
        bool ends_epoch = fit->steps_taken % epoch == 0;
        if (!collect_round(fit, &fit->rounds[!turn], err) ||
            ((ends_epoch || fit->steps_taken == until) && !collect_round(fit, round, err)) ||
            !task_progress(task, (double)(fit->steps_taken - start) / (until - start), stage, err))
            return false;
        if (ends_epoch)
            slow_down_if_stalled(fit);
    }
    return true;
}
