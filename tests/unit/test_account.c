/* Recent device time, over longer than a test of the daemon can wait. */
#include "daemon/account.h"
#include "tests/unit/unit.h"

static void test_recent_use_is_the_decayed_sum_of_its_seconds(void **state) {
    (void)state;
    struct account account = {.weight = 3, .recent = 500};
    double expected = account.recent;
    for (int second = 0; second < 3600; second++)
        expected = (expected + 1.5) * 0.998845421738 + 1.5; /* the 600th root of a half */
    assert_float_equal(account_recent(&account, 3600), expected, 0.01);
}

static void test_a_past_heavy_user_comes_first_again(void **state) {
    (void)state;
    struct account past = {.owner = 1, .recent = 3400}, present = {.owner = 2, .weight = 1};
    assert_true(account_precedes(&present, &past, TRACK_CUDA, 600));
    assert_true(account_precedes(&past, &present, TRACK_CUDA, 1800));
    present.tracks[TRACK_CUDA].running = 1;
    assert_true(account_precedes(&past, &present, TRACK_CUDA, 0));
    assert_false(account_precedes(&past, &present, TRACK_CPU, 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_recent_use_is_the_decayed_sum_of_its_seconds),
        cmocka_unit_test(test_a_past_heavy_user_comes_first_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
