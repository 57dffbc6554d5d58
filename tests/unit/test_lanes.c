/* Parallel lanes: every item once, the earliest failure, and cancelling. */
#include "tests/unit/unit.h"
#include "workers/methods/lanes.h"

#include <stdatomic.h>
#include <unistd.h>

enum { ITEMS = 1000, LANES = 4 };

struct tally {
    atomic_int runs[ITEMS];
    int64_t fails_from;
};

/* The earliest failure is the last to be reported. */
static bool count(void *context, int lane, int64_t item, struct error *err) {
    struct tally *tally = context;
    tally->runs[item] += lane < LANES;
    if (item == tally->fails_from)
        (void)usleep(20000);
    return item < tally->fails_from || FAIL(err, ERROR_FILE, NULL, "item %d", (int)item);
}

static bool cancel_halfway(void *watcher, double fraction, const char *stage, struct error *err) {
    (void)watcher, (void)stage;
    return fraction < 0.75 || FAIL(err, ERROR_CANCELLED, NULL, "cancelled");
}

static bool run(struct task task, struct tally *tally, struct error *err) {
    return lanes_run(&task, &(struct lanes){LANES, ITEMS, count, tally, "counting", 0.5, 1}, err);
}

static void test_every_item_runs_once(void **state) {
    (void)state;
    struct tally tally = {.fails_from = ITEMS};
    struct error err;
    assert_true(run((struct task){0}, &tally, &err));
    for (int item = 0; item < ITEMS; item++)
        assert_int_equal(tally.runs[item], 1);
}

static void test_earliest_failure_wins_and_stops_the_rest(void **state) {
    (void)state;
    struct tally tally = {.fails_from = 10};
    struct error err;
    assert_false(run((struct task){0}, &tally, &err));
    assert_string_equal(err.detail, "item 10");
    assert_int_equal(tally.runs[10 + LANES], 0);
}

static void test_cancelling(void **state) {
    (void)state;
    struct tally tally = {.fails_from = ITEMS};
    struct error err;
    assert_false(run((struct task){.progress = cancel_halfway, .end = 1}, &tally, &err));
    assert_int_equal(err.kind, ERROR_CANCELLED);
    for (int item = 0; item < ITEMS; item++)
        assert_int_equal(tally.runs[item], item < ITEMS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_item_runs_once),
                                       cmocka_unit_test(test_earliest_failure_wins_and_stops_the_rest),
                                       cmocka_unit_test(test_cancelling)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
