/* A model is one safetensors file. Its metadata has "kind", "format_version" and "settings" (JSON text). */
#pragma once
#include "base/sample.h"
#include "base/scope.h"
#include "workers/formats/file.h"

#include <jansson.h>

struct tensor {
    const char *name;
    enum sample_type type;
    int rank;
    int64_t shape[4];
    const void *data; /* row-major, aligned for its type */
};

struct model {
    struct file file;
    const char *kind;
    int format_version;
    json_t *settings;
    const struct tensor *tensors;
    int tensor_count;
};

/* The same model gives the same bytes. */
bool model_write(const char *path, const struct model *model, struct error *err);

/* Refuses another kind, and a format version above `newest_version`. */
bool model_read(struct scope *scope, const struct file *file, const char *kind, int newest_version,
                struct model *model, struct error *err);

/* The data of the tensor with the name, type and shape of `wanted`. Refuses floats that are not finite. */
const void *model_tensor(const struct model *model, const struct tensor *wanted, struct error *err);
