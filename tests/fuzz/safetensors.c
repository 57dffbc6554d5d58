/* Model files. One that reads must hold nothing but its tensors, and must read the same once written again.
 */
#include "tests/fuzz/fuzz.h"
#include "workers/formats/formats.h"
#include "workers/formats/model.h"

enum { NEWEST_VERSION = 3 };

static size_t bytes_of(const struct tensor *tensor) {
    size_t bytes = (size_t)sample_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++) {
        REQUIRE(tensor->shape[axis] >= 0);
        bytes *= (size_t)tensor->shape[axis];
    }
    return bytes;
}

static void check_copy(struct scope *scope, const struct model *model) {
    struct error err;
    struct file file = fuzz_file(scope, "copy", "", 0);
    struct model copy;
    REQUIRE(model_write(file.path, model, &err) &&
            model_read(scope, &file, "net", NEWEST_VERSION, &copy, &err));
    REQUIRE(json_equal(copy.settings, model->settings) && copy.tensor_count == model->tensor_count);
    for (const struct tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count;
         tensor++) {
        const void *again = model_tensor(&copy, tensor, &err);
        REQUIRE(!again == !model_tensor(model, tensor, &err));
        REQUIRE(!again || memcmp(again, tensor->data, bytes_of(tensor)) == 0);
    }
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    formats_start();
    struct file file = fuzz_file(scope, "model", data, size);
    struct model model;
    struct error err;
    if (!model_read(scope, &file, "net", NEWEST_VERSION, &model, &err)) {
        fuzz_check_refusal(&err, "input");
        return;
    }
    REQUIRE(model.format_version >= 1 && model.format_version <= NEWEST_VERSION);
    uint64_t at;
    memcpy(&at, data, sizeof at);
    at += sizeof at;
    for (const struct tensor *tensor = model.tensors; tensor < model.tensors + model.tensor_count; tensor++) {
        REQUIRE((uintptr_t)tensor->data % (uintptr_t)sample_size(tensor->type) == 0);
        REQUIRE(bytes_of(tensor) <= size - at && memcmp(tensor->data, data + at, bytes_of(tensor)) == 0);
        at += bytes_of(tensor);
    }
    REQUIRE(at == size);
    check_copy(scope, &model);
}
