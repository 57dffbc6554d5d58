/* The probe operation. */
#include "tests/unit/trial.h"

static void squares_case(struct trial *trial, const void *parameters) {
    int64_t count = *(const int64_t *)parameters;
    int64_t *squares = trial_output(trial, SAMPLE_I64, count, NULL, EXACTLY);
    DEVICE_RUN(trial->stream, probe, .squares = squares, .count = count);

    /* The sum of the first n odd numbers is n squared. */
    const int64_t *result = trial_read(trial, squares);
    for (int64_t i = 0, sum = 0; i < count; sum += 2 * i + 1, i++)
        assert_int_equal(result[i], sum);
}

static void test_squares(void **state) {
    (void)state;
    for (const int64_t *size = trial_sizes; *size; size++)
        assert_backends_agree(squares_case, size);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_squares)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
