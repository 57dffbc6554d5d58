/* Memory, copies and markers, on each back end. */
#include "kernels/cpu/cpu.h"
#include "tests/unit/trial.h"

#include <string.h>

/* Each round gives its staging buffer back while its copies may still be queued, and the next one fills a
 * buffer at once. */
static void staging_case(struct trial *trial, const void *parameters) {
    enum { ROUNDS = 8 };
    size_t bytes = *(const size_t *)parameters;
    struct error err = {0};
    uint8_t *output = trial_output(trial, SAMPLE_U8, (int64_t)(ROUNDS * bytes), NULL, EXACTLY);
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED struct scope scope = {0};
        struct staging staging = {0};
        assert_true(device_staging(trial->stream, &scope, bytes, &staging, &err));
        assert_int_equal(((uintptr_t)staging.host | (uintptr_t)staging.device) % 64, 0);
        memset(staging.host, round + 1, bytes);
        device_copy(trial->stream, staging.device, staging.host, bytes);
        device_copy(trial->stream, output + round * bytes, staging.device, bytes);
    }
    const uint8_t *result = trial_read(trial, output);
    size_t wrong = 0;
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < bytes; i++)
            wrong += result[round * bytes + i] != round + 1;
    assert_int_equal(wrong, 0);
}

static void test_staging_is_not_reused_under_a_copy(void **state) {
    (void)state;
    assert_backends_agree(staging_case, &(size_t){1});
    assert_backends_agree(staging_case, &(size_t){(2 << 20) + 1});
}

static void marker_case(struct trial *trial, const void *parameters) {
    enum { COUNT = 50000, MARKERS = 5 };
    (void)parameters;
    struct error err = {0};
    struct staging stagings[MARKERS];
    struct marker *markers[MARKERS];
    for (int i = 0; i < MARKERS; i++) {
        assert_true(device_staging(trial->stream, trial->scope, COUNT * sizeof(int64_t), &stagings[i], &err));
        device_zero(trial->stream, stagings[i].device, COUNT * sizeof(int64_t));
        DEVICE_RUN(trial->stream, probe, .squares = stagings[i].device, .count = 10 + i);
        device_copy(trial->stream, stagings[i].host, stagings[i].device, COUNT * sizeof(int64_t));
        markers[i] = device_mark(trial->stream);
    }
    for (int i = 0; i < MARKERS; i++) {
        assert_true(device_wait_for(trial->stream, markers[i], &err));
        const int64_t *squares = stagings[i].host;
        assert_int_equal(squares[9 + i], (9 + i) * (9 + i));
        assert_int_equal(squares[10 + i], 0);
    }
}

static void test_markers_wait_for_their_work(void **state) {
    (void)state;
    assert_backends_agree(marker_case, NULL);
}

/* The harness fails the case if the stream is left spoiled. */
static void exhaustion_case(struct trial *trial, const void *parameters) {
    (void)parameters;
    struct error err = {0};
    assert_null(device_alloc(trial->stream, trial->scope, SIZE_MAX / 2, 4, &err));
    assert_int_equal(err.kind, ERROR_MEMORY);
    if (!trial->stream->backend->shares_host_memory) {
        err.kind = ERROR_NONE;
        assert_null(device_alloc(trial->stream, trial->scope, (size_t)1 << 42, 1, &err));
        assert_int_equal(err.kind, ERROR_MEMORY);
    }
    assert_non_null(device_alloc(trial->stream, trial->scope, 0, 4, &err));
    DEVICE_RUN(trial->stream, probe, .squares = trial_output(trial, SAMPLE_I64, 3, NULL, EXACTLY),
               .count = 3);
}

static void test_running_out_of_memory_is_survived(void **state) {
    (void)state;
    assert_backends_agree(exhaustion_case, NULL);
}

static void test_a_stream_keeps_its_first_failure(void **state) {
    (void)state;
    struct error err = {0};
    struct stream *stream = cpu_backend.open(&err);
    cpu_fail(stream, ERROR_MEMORY, "first");
    cpu_fail(stream, ERROR_INTERNAL, "second");
    for (int wait = 0; wait < 2; wait++) {
        err = (struct error){0};
        assert_false(device_wait(stream, &err));
        assert_string_equal(err.detail, "first");
    }
    cpu_backend.close(stream);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_staging_is_not_reused_under_a_copy),
        cmocka_unit_test(test_markers_wait_for_their_work),
        cmocka_unit_test(test_running_out_of_memory_is_survived),
        cmocka_unit_test(test_a_stream_keeps_its_first_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
