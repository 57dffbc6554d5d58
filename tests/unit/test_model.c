/* Models in safetensors files. */
#include "base/json.h"
#include "tests/unit/workspace.h"
#include "workers/formats/folder.h"
#include "workers/formats/model.h"

#include <math.h>

static const struct tensor tensors[] = {
    {"mask", SAMPLE_U8, 1, {3}, (const uint8_t[]){1, 0, 1}},
    {"weights", SAMPLE_F32, 2, {2, 1}, (const float[]){0.5F, -2}},
    {"mean", SAMPLE_F64, 0, {0}, (const double[]){NAN}},
};

static struct file write_model(struct workspace *w) {
    JSON_SCOPED json_t *settings = json_pack("{s:s,s:f}", "name", "a\"b", "gain", 0.25);
    struct file file = workspace_file(w, "model.safetensors");
    struct model model = {
        .kind = "net", .format_version = 2, .settings = settings, .tensors = tensors, .tensor_count = 3};
    assert_true(model_write(file.path, &model, &w->err));
    return file;
}

static void test_the_bytes_follow_the_format(void **state) {
    struct workspace *w = *state;
    struct file file = write_model(w);
    static const char header[] = "{\"__metadata__\":{\"format_version\":\"2\",\"kind\":\"net\","
                                 "\"settings\":\"{\\\"gain\\\":0.25,\\\"name\\\":\\\"a\\\\\\\"b\\\"}\"},"
                                 "\"mask\":{\"data_offsets\":[16,19],\"dtype\":\"U8\",\"shape\":[3]},"
                                 "\"mean\":{\"data_offsets\":[0,8],\"dtype\":\"F64\",\"shape\":[]},"
                                 "\"weights\":{\"data_offsets\":[8,16],\"dtype\":\"F32\",\"shape\":[2,1]}}";
    size_t size;
    const char *bytes = file_read_all(&w->scope, &file, 1000, &size, &w->err);
    uint64_t length = ROUND_UP(strlen(header), 8);
    assert_int_equal(size, 8 + length + 19);
    assert_memory_equal(bytes, &length, 8);
    assert_memory_equal(bytes + 8, header, strlen(header));
    assert_memory_equal(bytes + size - 11, "\0\0\0\x3f\0\0\0\xc0\1\0\1", 11);
}

static void test_a_model_reads_back(void **state) {
    struct workspace *w = *state;
    struct file file = write_model(w);
    struct model model;
    assert_true(model_read(&w->scope, &file, "net", 3, &model, &w->err));
    assert_int_equal(model.format_version, 2);
    assert_string_equal(json_string_value(json_object_get(model.settings, "name")), "a\"b");
    assert_memory_equal(model_tensor(&model, &tensors[0], &w->err), tensors[0].data, 3);
    assert_memory_equal(model_tensor(&model, &tensors[1], &w->err), tensors[1].data, 8);
    assert_refused(w, model_tensor(&model, &tensors[2], &w->err), ERROR_FILE, "not finite");
    assert_refused(w, model_tensor(&model, &(struct tensor){.name = "bias"}, &w->err), ERROR_FILE,
                   "bias is missing");
    assert_refused(w, model_tensor(&model, &(struct tensor){"weights", SAMPLE_F32, 2, {1, 2}, NULL}, &w->err),
                   ERROR_FILE, "shape");
    assert_refused(w, model_read(&w->scope, &file, "svm", 3, &model, &w->err), ERROR_INPUT, "of kind net");
    assert_refused(w, model_read(&w->scope, &file, "net", 1, &model, &w->err), ERROR_INPUT, "version 2");
}

static void test_every_shortened_file_is_refused(void **state) {
    struct workspace *w = *state;
    struct file file = write_model(w);
    size_t size;
    const char *bytes = file_read_all(&w->scope, &file, 1000, &size, &w->err);
    struct model model;
    for (size_t length = 0; length < size; length++) {
        file = workspace_write(w, "short", bytes, length);
        assert_refused(w, model_read(&w->scope, &file, "net", 2, &model, &w->err), ERROR_FILE,
                       "not a usable model");
    }
}

/* One tensor, before eight bytes of data that lie at an odd offset. */
static bool read_forged(struct workspace *w, const char *shape, const char *offsets, struct model *model) {
    char bytes[400] = {0};
    uint64_t length = 301;
    memcpy(bytes, &length, sizeof length);
    (void)snprintf(
        bytes + 8, sizeof bytes - 8, "%-301s\1\2\3\4\1\2\3\4",
        scope_printf(&w->scope, &w->err,
                     "{\"__metadata__\":{\"kind\":\"net\",\"format_version\":\"1\",\"settings\":\"{}\"},"
                     "\"t\":{\"dtype\":\"I32\",\"shape\":%s,\"data_offsets\":%s}}",
                     shape, offsets));
    struct file file = workspace_write(w, "forged", bytes, 8 + length + 8);
    return model_read(&w->scope, &file, "net", 1, model, &w->err);
}

static void test_offsets_and_shapes_are_checked(void **state) {
    struct workspace *w = *state;
    struct model model;
    assert_true(read_forged(w, "[2]", "[0,8]", &model));
    assert_int_equal((uintptr_t)model.tensors[0].data % 4, 0);
    assert_int_equal(((const int32_t *)model.tensors[0].data)[1], 0x04030201);
    static const char *const wrong[][2] = {
        {"[3]", "[0,8]"},
        {"[2]", "[4,12]"},
        {"[2]", "[-4,4]"},
        {"[-1,-2]", "[0,8]"},
        {"[2.0]", "[0,8]"},
        {"[1,1,1,1,2]", "[0,8]"},
        {"2", "[0,4]"},
        {"[4611686018427387906]", "[0,8]"},
        {"[1]", "[4,8]"},
        {"[1]", "[0,4]},\"twin\":{\"dtype\":\"I32\",\"shape\":[1],\"data_offsets\":[0,4]"}};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        assert_refused(w, read_forged(w, wrong[i][0], wrong[i][1], &model), ERROR_FILE, "tensor is damaged");
    assert_refused(w, read_forged(w, "[1]", "[0,4]", &model), ERROR_FILE, "after its last tensor");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_the_bytes_follow_the_format),
        WORKSPACE_TEST(test_a_model_reads_back),
        WORKSPACE_TEST(test_every_shortened_file_is_refused),
        WORKSPACE_TEST(test_offsets_and_shapes_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
