/* A reduction model as a safetensors file. */
#pragma once
#include "workers/formats/file.h"
#include "workers/methods/reduction.h"

#include <jansson.h>

/* By enum reduction_method, as processes and model kinds are named. NULL-ended. */
extern const char *const reduction_names[];

struct reduction_file {
    struct reduction model;
    json_t *signature; /* of the fitted image */
    char hash[65];     /* of the file, in hexadecimal; set by writing or reading */
};

bool reduction_file_write(const char *path, struct reduction_file *stored, struct error *err);

/* Refuses a model that no fit could have made, so that projecting with it is safe. */
bool reduction_file_read(struct scope *scope, const struct file *file, struct reduction_file *stored,
                         struct error *err);
