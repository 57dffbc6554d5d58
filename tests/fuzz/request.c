/* The body of an execution request. A refusal is the user's fault, and what reaches a worker fits the
 * process's declaration. */
#include "storage/disk.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service.h"

#include <math.h>
#include <stdlib.h>

static bool is_own_file(const struct storage *storage, const json_t *value) {
    SCOPED struct scope scope = {0};
    struct error err;
    char *real = realpath(json_member_text(value, "path"), NULL);
    return real && scope_defer(&scope, free, real, &err) &&
           (disk_is_inside(real, storage->data[0].path) ||
            disk_is_inside(real, storage_path(&scope, storage, USER_ADMIN, AREA_FILES, NULL, &err)));
}

static bool fits(const struct storage *storage, const char *name, const json_t *value) {
    const json_t *stack = json_object_get(value, "stack");
    const char *text = json_string_value(value);
    for (size_t i = 0; i < json_array_size(stack); i++)
        REQUIRE(is_own_file(storage, json_array_get(stack, i)));
    if (strcmp(name, "image") == 0 || strcmp(name, "others") == 0)
        return json_array_size(stack) > 0 || is_own_file(storage, value);
    if (strcmp(name, "count") == 0)
        return json_integer_value(value) >= 1 && json_integer_value(value) <= 64;
    if (strcmp(name, "gains") == 0)
        return json_is_number(value) && fabs(json_number_value(value)) <= 1;
    if (strcmp(name, "mode") == 0)
        return text && (strcmp(text, "a") == 0 || strcmp(text, "b") == 0);
    return strcmp(name, "bands") == 0 ? text || json_is_integer(value)
                                      : strcmp(name, "smooth") == 0 && json_is_boolean(value);
}

static void check_order(const struct storage *storage, const json_t *order) {
    json_t *inputs = json_object_get(order, "inputs"), *value;
    const char *name;
    REQUIRE(json_object_get(inputs, "image"));
    json_object_foreach(inputs, name, value) {
        bool is_list = name[strlen(name) - 1] == 's';
        REQUIRE(is_list ? json_array_size(value) > 0 : fits(storage, name, value));
        for (size_t i = 0; i < json_array_size(value); i++)
            REQUIRE(fits(storage, name, json_array_get(value, i)));
    }
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    struct service *service = service_open(scope);
    struct error err;
    if (!service_submit(scope, data, size, &err)) {
        fuzz_check_refusal(&err, NULL);
        REQUIRE(json_array_size(service->numbers) == 0);
        return;
    }
    JSON_SCOPED json_t *ready = json_pack("{ss}", "type", "ready");
    service_hear(service->cpu, ready);
    service_hear(service->gpu, ready);
    REQUIRE(abs(service->job.priority) <= JOB_PRIORITY_MOST && service->job.timeout >= 0);
    REQUIRE(json_array_size(service->orders) > 0);
    for (size_t i = 0; i < json_array_size(service->orders); i++)
        check_order(service->storage, json_array_get(service->orders, i));
}
