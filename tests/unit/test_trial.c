/* The harness must catch each kind of faulty operation. A copy of the CPU back end stands in for CUDA. */
#include "kernels/cpu/cpu.h"
#include "tests/unit/trial.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { COUNT = 33 };
enum fault {
    NONE,
    NEAR,
    OVERRUN,
    UNDERRUN,
    STRAY_READ,
    UNWRITTEN,
    INPUT,
    FAR,
    NOT_A_NUMBER,
    THREADS,
    FAILURE
};

static struct backend other;

static struct stream *other_open(struct error *err) {
    struct stream *stream = cpu_backend.open(err);
    if (stream)
        stream->backend = &other;
    return stream;
}

/* Copies its input, with a fault on the other device. */
static void copy_case(struct trial *trial, const void *parameters) {
    enum fault fault = trial->stream->backend == &other ? *(const enum fault *)parameters : NONE;
    float *in = trial_input(trial, trial_random(trial, SAMPLE_F32, COUNT, 1, 2), COUNT * sizeof(float));
    float *out = trial_output(trial, SAMPLE_F32, COUNT, NULL, (struct tolerance){.relative = 1e-4});
    memcpy(out, in, (COUNT - (fault == UNWRITTEN)) * sizeof(float));
    float *const targets[] = {[OVERRUN] = &out[COUNT], [UNDERRUN] = &out[-1], [INPUT] = &in[5]};
    if (fault == OVERRUN || fault == UNDERRUN || fault == INPUT)
        *targets[fault] = 0;
    if (fault == STRAY_READ)
        out[0] = in[COUNT];
    if (fault == FAILURE)
        cpu_fail(trial->stream, ERROR_MEMORY, "no scratch");
    out[7] *= fault == NEAR ? 1.00005F : fault == FAR ? 1.0002F : fault == NOT_A_NUMBER ? NAN : 1;
    out[9] += fault == THREADS ? 1e-6F * (float)omp_get_max_threads() : 0;
}

static void test_faults_are_caught(void **state) {
    (void)state;
    static const char *const complaints[] = {
        [OVERRUN] = "other wrote past buffer 2",
        [UNDERRUN] = "other wrote before buffer 2",
        [STRAY_READ] = "element 0 of 33",
        [UNWRITTEN] = "element 32 of 33",
        [INPUT] = "other changed buffer 1",
        [FAR] = "element 7 of 33, is out of tolerance",
        [NOT_A_NUMBER] = "element 7 of 33, is out of tolerance",
        [THREADS] = "element 9 of 33, is unwritten or varies",
        [FAILURE] = "no scratch",
    };
    other = cpu_backend;
    other.name = "other";
    other.open = other_open;
    for (enum fault fault = NONE; fault <= FAILURE; fault++) {
        struct error err = {0};
        assert_int_equal(trial_compare_with(&other, copy_case, &fault, &err), !complaints[fault]);
        if (complaints[fault] && !strstr(err.detail, complaints[fault]))
            fail_msg("fault %d gave: %s", fault, err.detail);
    }
}

static void idle_case(struct trial *trial, const void *parameters) {
    (void)trial_output(trial, SAMPLE_U8, 1, parameters, EXACTLY);
}

static void test_an_unwritten_output_is_caught_without_a_gpu(void **state) {
    (void)state;
    struct error err = {0};
    assert_true(trial_compare_with(NULL, idle_case, "x", &err));
    assert_false(trial_compare_with(NULL, idle_case, NULL, &err));
}

static void test_random_integers_span_their_range(void **state) {
    (void)state;
    SCOPED struct scope scope = {0};
    const int8_t *values = trial_random(&(struct trial){.scope = &scope}, SAMPLE_I8, 200, -2, 2);
    unsigned seen = 0;
    for (int i = 0; i < 200; i++)
        seen |= 1U << (values[i] + 4);
    assert_int_equal(seen, 0x1f << 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_faults_are_caught),
        cmocka_unit_test(test_an_unwritten_output_is_caught_without_a_gpu),
        cmocka_unit_test(test_random_integers_span_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
