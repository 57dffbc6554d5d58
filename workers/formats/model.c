/* Safetensors: the length of a JSON header as 8 little-endian bytes, that header, then the tensors end to
 * end. */
#include "workers/formats/model.h"

#include "base/json.h"
#include "base/json_bounds.h"
#include "workers/formats/folder.h"
#include "workers/formats/result_file.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written as they lie in memory");

#define MODEL_MAX_BYTES ((size_t)2 << 30)
enum { HEADER_MAX_BYTES = 16 << 20, LENGTH_BYTES = 8, MAX_RANK = 4 };

static const char *const type_names[] = {
    [SAMPLE_U8] = "U8",   [SAMPLE_I8] = "I8",   [SAMPLE_U16] = "U16", [SAMPLE_I16] = "I16",
    [SAMPLE_U32] = "U32", [SAMPLE_I32] = "I32", [SAMPLE_U64] = "U64", [SAMPLE_I64] = "I64",
    [SAMPLE_F32] = "F32", [SAMPLE_F64] = "F64"};

/* -1 where the shape is negative or overflows. */
static int64_t tensor_bytes(const struct tensor *tensor) {
    int64_t bytes = sample_size(tensor->type);
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0 || __builtin_mul_overflow(bytes, tensor->shape[i], &bytes))
            return -1;
    return bytes;
}

/* The format allows no gaps, so tensors go in order of falling sample size, which keeps each aligned. */
static const struct tensor **order_tensors(struct scope *scope, const struct model *model,
                                           struct error *err) {
    const struct tensor **order = SCOPE_NEW(scope, const struct tensor *, (size_t)model->tensor_count, err);
    for (int size = 8, count = 0; order && size >= 1; size /= 2)
        for (int i = 0; i < model->tensor_count; i++)
            if (sample_size(model->tensors[i].type) == size)
                order[count++] = &model->tensors[i];
    return order;
}

static char *dump(struct scope *scope, const json_t *json, struct error *err) {
    char *text = json ? json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    if (!text)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "The model's header could not be put together.");
    return scope_defer(scope, free, text, err) ? text : NULL;
}

static char *make_header(struct scope *scope, const struct model *model, const struct tensor **order,
                         struct error *err) {
    const char *settings = model->settings ? dump(scope, model->settings, err) : "{}";
    if (!settings)
        return NULL;
    JSON_SCOPED json_t *header =
        json_pack("{s:{s:s,s:o,s:s}}", "__metadata__", "kind", model->kind, "format_version",
                  json_sprintf("%d", model->format_version), "settings", settings);
    json_int_t offset = 0;
    bool ok = true;
    for (int i = 0; ok && i < model->tensor_count; i++) {
        const struct tensor *tensor = order[i];
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            ok &= json_array_append_new(shape, json_integer(tensor->shape[axis])) == 0;
        json_int_t end = offset + tensor_bytes(tensor);
        ok &= json_object_set_new(header, tensor->name,
                                  json_pack("{s:s,s:o,s:[I,I]}", "dtype", type_names[tensor->type], "shape",
                                            shape, "data_offsets", offset, end)) == 0;
        offset = end;
    }
    return dump(scope, ok ? header : NULL, err);
}

static int write_parts(struct result_file *file, const char *header, const struct tensor **order, int count) {
    int64_t text = (int64_t)strlen(header), length = ROUND_UP(text, 8), size = LENGTH_BYTES + length;
    for (int i = 0; i < count; i++)
        size += tensor_bytes(order[i]);
    struct run run = {0};
    int cause = result_file_reserve(file, size);
    cause = cause ? cause : result_file_add(file, &run, &length, LENGTH_BYTES, 0);
    cause = cause ? cause : result_file_add(file, &run, header, text, run.end);
    cause = cause ? cause : result_file_add(file, &run, "       ", length - text, run.end);
    for (int i = 0; !cause && i < count; i++)
        cause = result_file_add(file, &run, order[i]->data, tensor_bytes(order[i]), run.end);
    return cause ? cause : result_file_flush(file, &run);
}

bool model_write(const char *path, const struct model *model, struct error *err) {
    SCOPED struct scope local = {0};
    const struct tensor **order = order_tensors(&local, model, err);
    const char *header = order ? make_header(&local, model, order, err) : NULL;
    struct result_file file = {0};
    if (!header || !result_check(result_file_create(&file, path), err))
        return false;
    int cause = write_parts(&file, header, order, model->tensor_count), closing = result_file_close(&file);
    return result_check(cause ? cause : closing, err);
}

static bool not_a_model(const struct file *file, const char *reason, struct error *err) {
    return FAIL(err, ERROR_FILE, file->field,
                "%s is not a usable model: %s. Give the model output of a training job.", file->address,
                reason);
}

static json_t *parse_object(struct scope *scope, const struct file *file, const char *text, size_t length,
                            struct error *err) {
    json_t *json =
        json_within_bounds(text, length) ? json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL) : NULL;
    bool kept = !json || json_keep(scope, json, err);
    return kept && (json_is_object(json) || not_a_model(file, "its header is damaged", err)) ? json : NULL;
}

static bool read_metadata(struct scope *scope, json_t *metadata, const char *kind, int newest_version,
                          struct model *model, struct error *err) {
    const struct file *file = &model->file;
    const char *version, *settings;
    if (json_unpack(metadata, "{s:s,s:s,s:s}", "kind", &model->kind, "format_version", &version, "settings",
                    &settings) != 0)
        return not_a_model(file, "its metadata lacks kind, format_version or settings", err);
    if (strcmp(model->kind, kind) != 0)
        return FAIL(err, ERROR_INPUT, file->field, "%s is a model of kind %.60s, and this process needs %s.",
                    file->address, model->kind, kind);
    char *end;
    long number = strtol(version, &end, 10);
    if (*end || number < 1)
        return not_a_model(file, "its format_version is not a positive number", err);
    if (number > newest_version)
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s has format version %ld, and this server reads up to %d. Upgrade it, or train the "
                    "model again.",
                    file->address, number, newest_version);
    model->format_version = (int)number;
    return (model->settings = parse_object(scope, file, settings, strlen(settings), err)) != NULL;
}

/* Whether the entry is well formed and lies within the `size` bytes at `data`. */
static bool parse_tensor(json_t *entry, const char *data, int64_t size, struct tensor *tensor) {
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s,s:o,s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &begin,
                    &end) != 0 ||
        !json_is_array(shape) || json_array_size(shape) > MAX_RANK || begin < 0 || end < begin || end > size)
        return false;
    tensor->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const json_t *length = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_is_integer(length) ? json_integer_value(length) : -1;
    }
    tensor->data = data + begin;
    for (int i = 0; i < COUNT_OF(type_names); i++)
        if (strcmp(type, type_names[i]) == 0) {
            tensor->type = (enum sample_type)i;
            return tensor_bytes(tensor) == end - begin;
        }
    return false;
}

/* Empty tensors come before the one that begins where they lie. */
static int by_place(const void *a, const void *b) {
    const struct tensor *left = a, *right = b;
    if (left->data != right->data)
        return (const char *)left->data < (const char *)right->data ? -1 : 1;
    return (tensor_bytes(left) > 0) - (tensor_bytes(right) > 0);
}

/* The tensors must fill the data end to end, so that a damaged offset cannot give one another's values. */
static bool read_tensors(struct scope *scope, json_t *header, const char *data, int64_t size,
                         struct model *model, struct error *err) {
    static const char damaged[] = "a tensor is damaged, cut short or of an unknown type";
    struct tensor *tensors = SCOPE_NEW(scope, struct tensor, json_object_size(header), err);
    if (!(model->tensors = tensors))
        return false;
    const char *name, *next = data;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        tensors[model->tensor_count].name = name;
        if (!parse_tensor(entry, data, size, &tensors[model->tensor_count++]))
            return not_a_model(&model->file, damaged, err);
    }
    qsort(tensors, (size_t)model->tensor_count, sizeof *tensors, by_place);
    for (struct tensor *tensor = tensors; tensor < tensors + model->tensor_count; tensor++) {
        if (tensor->data != next)
            return not_a_model(&model->file, damaged, err);
        next += tensor_bytes(tensor);
        if ((uintptr_t)tensor->data % (uintptr_t)sample_size(tensor->type) == 0)
            continue;
        void *aligned = scope_alloc(scope, (size_t)tensor_bytes(tensor), 1, err);
        if (!aligned)
            return false;
        tensor->data = memcpy(aligned, tensor->data, (size_t)tensor_bytes(tensor));
    }
    return next == data + size || not_a_model(&model->file, "it has bytes after its last tensor", err);
}

/* Returns the header, and sets where the tensors begin. They are not read, since the file may be the wrong
 * one. */
static json_t *read_header(struct scope *scope, const struct file *file, size_t *begin, struct error *err) {
    SCOPED struct scope local = {0};
    struct {
        uint64_t length;
        char brace;
    } start = {0};
    (void)file_read_start(file, &start, LENGTH_BYTES + 1);
    if (start.brace != '{' || start.length > HEADER_MAX_BYTES)
        return not_a_model(file, "it is not a safetensors file", err), NULL;
    *begin = LENGTH_BYTES + start.length;
    char *bytes = SCOPE_NEW(&local, char, *begin, err);
    if (!bytes ||
        (file_read_start(file, bytes, *begin) < *begin && !not_a_model(file, "it is cut short", err)))
        return NULL;
    return parse_object(scope, file, bytes + LENGTH_BYTES, start.length, err);
}

bool model_read(struct scope *scope, const struct file *file, const char *kind, int newest_version,
                struct model *model, struct error *err) {
    *model = (struct model){.file = *file};
    size_t begin = 0, size = 0;
    json_t *header = read_header(scope, file, &begin, err);
    if (!header ||
        !read_metadata(scope, json_object_get(header, "__metadata__"), kind, newest_version, model, err))
        return false;
    const char *bytes = file_read_all(scope, file, MODEL_MAX_BYTES, &size, err);
    return bytes && (begin <= size || not_a_model(file, "it is cut short", err)) &&
           read_tensors(scope, header, bytes + begin, (int64_t)(size - begin), model, err);
}

const void *model_tensor(const struct model *model, const struct tensor *wanted, struct error *err) {
    const struct tensor *tensor = model->tensors, *end = tensor + model->tensor_count;
    while (tensor < end && strcmp(tensor->name, wanted->name) != 0)
        tensor++;
    const char *fault = NULL;
    if (tensor == end)
        fault = "is missing";
    else if (tensor->type != wanted->type || tensor->rank != wanted->rank ||
             memcmp(tensor->shape, wanted->shape, (size_t)wanted->rank * sizeof *wanted->shape) != 0)
        fault = "has another type or shape than the model's settings call for";
    else if (tensor->type == SAMPLE_F32 || tensor->type == SAMPLE_F64)
        for (int64_t i = tensor_bytes(tensor) / sample_size(tensor->type); i-- > 0;)
            if (!isfinite(sample_at(tensor->data, tensor->type, i)))
                fault = "holds values that are not finite";
    if (!fault)
        return tensor->data;
    return FAIL_NULL(err, ERROR_FILE, model->file.field, "In %s, the tensor %s %s. Train the model again.",
                     model->file.address, wanted->name, fault);
}
