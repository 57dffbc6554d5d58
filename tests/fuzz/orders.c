/* The inputs in the daemon's "run" message, as the worker turns them into a process's arguments. */
#include "base/json.h"
#include "tests/fuzz/fuzz.h"
#include "workers/inputs.h"

#include <math.h>

struct arguments {
    struct file image;
    struct list others, gains, bands;
    int64_t count;
    bool smooth;
    int mode;
};

#define MEMBER(name_, type_) .name = #name_, .type = (type_), .offset = offsetof(struct arguments, name_)
static const struct input declared[] = {
    {MEMBER(image, INPUT_FILE), .required = true},
    {MEMBER(others, INPUT_FILE), .list = true},
    {MEMBER(count, INPUT_INTEGER), .minimum = 1, .maximum = 64, .fallback = "3"},
    {MEMBER(gains, INPUT_NUMBER), .list = true, .minimum = -1, .maximum = 1},
    {MEMBER(smooth, INPUT_BOOLEAN)},
    {MEMBER(mode, INPUT_CHOICE), .choices = (const char *[]){"a", "b", NULL},
     .presets = "{\"b\": {\"count\": 9}}"},
    {MEMBER(bands, INPUT_NAME), .list = true},
};
static const struct process process = {.id = "all",
                                       .inputs = declared,
                                       .input_count = COUNT_OF(declared),
                                       .arguments_size = sizeof(struct arguments)};

static void check_file(const struct file *file) {
    REQUIRE(file->field && file->address && file->path && file->scratch);
    for (int i = 0; i < file->member_count; i++)
        REQUIRE(file->members[i].address && file->members[i].path && !file->members[i].members);
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    JSON_SCOPED json_t *given = json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES, NULL);
    struct inputs inputs;
    struct error err;
    if (!inputs_decode(scope, &process, given, "scratch", &inputs, &err)) {
        fuzz_check_refusal(&err, NULL);
        return;
    }
    const struct arguments *arguments = inputs.arguments;
    check_file(&arguments->image);
    REQUIRE(arguments->count >= 1 && arguments->count <= 64 &&
            (arguments->mode == 0 || arguments->mode == 1));
    for (int i = 0; i < arguments->others.count; i++)
        check_file((const struct file *)arguments->others.items + i);
    for (int i = 0; i < arguments->gains.count; i++)
        REQUIRE(fabs(((const double *)arguments->gains.items)[i]) <= 1);
    for (int i = 0; i < arguments->bands.count; i++)
        REQUIRE(((const char *const *)arguments->bands.items)[i]);
    /* The report's text shortens numbers, and must change none. */
    JSON_SCOPED json_t *again = json_loads(json_write(scope, inputs.resolved, &err), 0, NULL);
    REQUIRE(json_equal(again, inputs.resolved));
}
