/* A team's collectives, against what each rank was given. */
#include "tests/unit/ranks.h"
#include "workers/methods/random.h"

enum { MOST_ITEMS = 300 };

static bool wrong(const char *what, struct error *err) {
    return FAIL(err, ERROR_INTERNAL, NULL, "%s went wrong", what);
}

static bool collectives_hold(const struct team *team, int count, int granule, struct error *err) {
    struct sharing sharing = {team, count, granule};
    struct share own = team_share(sharing), shares[MOST_RANKS];
    int by_weight[MOST_ITEMS] = {0}, by_part[MOST_ITEMS] = {0}, mine[MOST_ITEMS],
        versions[MOST_RANKS * MOST_ITEMS];
    double sums[MOST_ITEMS];
    for (int i = 0; i < count; i++) {
        by_weight[i] = by_part[i] = i >= own.first && i < own.first + own.count ? i + 1 : -1;
        sums[i] = mine[i] = 1000 * team->rank + i;
    }
    if (!team_gather(sharing, by_weight, sizeof(int), err) ||
        !team_gather_parts(team, own, by_part, sizeof(int), err) ||
        !team_collect(team, &own, shares, sizeof own, err) || !team_sum(team, sums, count, err) ||
        !team_scatter(sharing, mine, sizeof(int), versions, err) ||
        !team_broadcast(team, mine, sizeof(int) * count, err))
        return false;
    bool holds = shares[team->size - 1].first + shares[team->size - 1].count == count;
    for (int rank = 1; rank < team->size; rank++)
        holds &= shares[rank].first == shares[rank - 1].first + shares[rank - 1].count &&
                 (shares[rank].first % granule == 0 || shares[rank].count == 0);
    for (int i = 0; i < count; i++)
        holds &= by_weight[i] == i + 1 && by_part[i] == i + 1 && mine[i] == i &&
                 sums[i] == team->size * (500 * (team->size - 1) + i);
    for (int64_t at = 0; at < team->size * own.count; at++)
        holds &= versions[at] == 1000 * (at / own.count) + own.first + at % own.count;
    /* A rank that left alone would strand the others. */
    double failures = !holds;
    return team_sum(team, &failures, 1, err) && (failures == 0 || wrong("a collective", err));
}

static bool try_collectives(struct task *task, const struct team *team, void *context, struct error *err) {
    (void)task, (void)context;
    struct random random = random_start(team->size, "collectives");
    for (int count = 0; count < MOST_ITEMS; count += 1 + (int)random_below(&random, 2 * count + 1))
        if (!collectives_hold(team, count, 1 + (int)random_below(&random, 8), err))
            return false;
    return true;
}

static void test_collectives(void **state) {
    (void)state;
    for (int size = 1; size <= MOST_RANKS; size++)
        assert_string_equal(ranks_run(size, try_collectives, NULL).detail, "");
}

struct capping {
    double most[MOST_RANKS], expected[MOST_RANKS], total;
};

static bool try_capping(struct task *task, const struct team *team, void *context, struct error *err) {
    const struct capping *capping = context;
    double total = 0;
    const double *weights = team_cap_weights(task->scope, team, capping->most[team->rank], &total, err);
    for (int rank = 0; weights && rank < team->size; rank++)
        if (fabs(weights[rank] - capping->expected[rank]) > 1e-9 || fabs(total - capping->total) > 1e-9)
            return wrong("capping", err);
    return weights;
}

/* The ranks' speeds are 3, 1 and 0.01. */
static void test_a_full_rank_leaves_the_rest_to_the_others(void **state) {
    (void)state;
    struct capping cases[] = {
        {{1, 1, 1}, {3 / 4.01, 1 / 4.01, 0.01 / 4.01}, 3},
        {{0.495, 1, 1}, {0.495, 0.5, 0.005}, 2.495},
        {{0.2, 0.3, 1}, {0.2, 0.3, 0.5}, 1.5},
        {{0.2, 0.3, 0.1}, {0.2, 0.3, 0.1}, 0.6},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(ranks_run(3, try_capping, &cases[i]).detail, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_collectives),
                                       cmocka_unit_test(test_a_full_rank_leaves_the_rest_to_the_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
