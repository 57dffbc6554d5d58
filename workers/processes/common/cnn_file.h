/* A Cube CNN as a model file. Its layers are stored as PyTorch's Conv1d and Linear keep them. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/methods/cnn_model.h"

#include <jansson.h>

/* By enum value, NULL-ended. The contexts end with "auto", which only a request may name. */
extern const char *const cnn_activations[], *const cnn_contexts[];

struct cnn_file {
    struct cnn_model model;
    struct legend legend;
    json_t *signature; /* of the training image */
};

bool cnn_file_write(const char *path, const struct cnn_file *stored, struct error *err);
bool cnn_file_read(struct scope *scope, const struct file *file, struct cnn_file *stored, struct error *err);
