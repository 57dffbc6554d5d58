/* Errors, scopes, JSON helpers and messages. */
#include "base/json.h"
#include "base/message.h"
#include "base/sample.h"
#include "base/scope.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void test_an_error_can_wrap_itself(void **state) {
    (void)state;
    struct error err;
    error_set(&err, ERROR_FILE, "image", "cut at %d", 7);
    error_set(&err, err.kind, err.field, "Band 2 is %s.", err.detail);
    assert_string_equal(err.field, "image");
    assert_string_equal(err.detail, "Band 2 is cut at 7.");
    assert_int_equal(error_kind_status(err.kind), 422);
}

static void test_errors_survive_json(void **state) {
    (void)state;
    struct error back;
    for (int kind = ERROR_NONE + 1; kind < ERROR_KIND_COUNT; kind++) {
        JSON_SCOPED json_t *json = json_from_error(&(struct error){kind, "labels", "100% wrong"});
        json_to_error(json, &back);
        assert_int_equal(back.kind, kind);
        assert_string_equal(back.field, "labels");
        assert_string_equal(back.detail, "100% wrong");
    }
    json_to_error(json_null(), &back);
    assert_int_equal(back.kind, ERROR_INTERNAL);
}

static void test_any_bytes_and_numbers_become_json(void **state) {
    (void)state;
    static const char *const texts[][2] = {{"µm 🛰", "µm 🛰"},
                                           {"\xb5m µm", "?m µm"},
                                           {"cut \xe2\x82", "cut ??"},
                                           {"\xed\xa0\x80", "???"},
                                           {"", ""}};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        JSON_SCOPED json_t *text = json_text(texts[i][0]);
        assert_string_equal(json_string_value(text), texts[i][1]);
    }
    JSON_SCOPED json_t *half = json_figure(0.5);
    assert_true(json_real_value(half) == 0.5);
    assert_ptr_equal(json_figure(NAN), json_null());
    assert_ptr_equal(json_figure(-INFINITY), json_null());
}

static char released[8];

static void release_letter(void *letter) {
    released[strlen(released)] = *(char *)letter;
}

static void test_a_scope_releases_once_in_reverse(void **state) {
    (void)state;
    struct error err;
    {
        SCOPED struct scope scope = {0};
        assert_true(scope_defer(&scope, release_letter, "a", &err));
        assert_true(scope_defer(&scope, release_letter, "b", &err));
        scope_close(&scope);
        assert_true(scope_defer(&scope, release_letter, "c", &err));
    }
    assert_string_equal(released, "bac");
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void test_threads_share_a_scope(void **state) {
    (void)state;
    struct scope scope = {0};
    int count = 0;
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < 20000; i++)
        (void)scope_defer(&scope, count_release, &count, &(struct error){0});
    scope_close(&scope);
    assert_int_equal(count, 20000);
}

static void test_strides_match_each_interleave(void **state) {
    (void)state;
    static const struct strides expected[] = {
        [INTERLEAVE_BSQ] = {1, 5, 15}, [INTERLEAVE_BIL] = {1, 10, 5}, [INTERLEAVE_BIP] = {2, 10, 1}};
    for (int interleave = 0; interleave < COUNT_OF(expected); interleave++) {
        struct strip strip = {NULL, SAMPLE_I16, interleave, .width = 5, .rows = 3, .bands = 2};
        struct strides strides = strip_strides(&strip);
        assert_memory_equal(&strides, &expected[interleave], sizeof strides);
        assert_int_equal(strip_bytes(&strip), 60);
    }
}

static void test_messages_keep_their_bounds(void **state) {
    (void)state;
    int ends[2];
    struct error err = {.kind = ERROR_INTERNAL};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    JSON_SCOPED json_t *sent = json_pack("{ss si}", "type", "cancel", "job", 4);
    assert_true(message_send(ends[0], sent, &err) && message_send(ends[0], sent, &err));
    (void)close(ends[0]);
    for (int i = 0; i < 2; i++) {
        JSON_SCOPED json_t *received = message_receive(ends[1], &err);
        assert_true(json_equal(sent, received));
    }
    assert_null(message_receive(ends[1], &err));
    assert_int_equal(err.kind, ERROR_NONE);
    assert_false(message_send(ends[1], sent, &err));
    (void)close(ends[1]);
}

static void test_damaged_messages_are_refused(void **state) {
    (void)state;
    static const struct {
        char bytes[8];
        size_t size;
        const char *complaint;
    } cases[] = {{"\2\0", 2, "impossible length"},
                 {"\0\0\0\x7f", 4, "impossible length"},
                 {"\x9\0\0\0{}", 6, "cut short"},
                 {"\2\0\0\0{}", 6, "with a type"},
                 {"\1\0\0\0{", 5, "with a type"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int ends[2];
        struct error err = {0};
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        assert_int_equal(write(ends[0], cases[i].bytes, cases[i].size), cases[i].size);
        (void)close(ends[0]);
        assert_null(message_receive(ends[1], &err));
        assert_non_null(strstr(err.detail, cases[i].complaint));
        (void)close(ends[1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_error_can_wrap_itself),
        cmocka_unit_test(test_errors_survive_json),
        cmocka_unit_test(test_any_bytes_and_numbers_become_json),
        cmocka_unit_test(test_a_scope_releases_once_in_reverse),
        cmocka_unit_test(test_threads_share_a_scope),
        cmocka_unit_test(test_strides_match_each_interleave),
        cmocka_unit_test(test_messages_keep_their_bounds),
        cmocka_unit_test(test_damaged_messages_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
