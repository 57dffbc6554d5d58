/* A recogniser of SAR chips as a model file. */
#pragma once
#include "workers/formats/labels.h"
#include "workers/methods/sar_model.h"

/* By enum value, NULL-ended. */
extern const char *const sar_feature_names[], *const sar_normalisations[];

struct sar_file {
    struct sar_model model;
    struct legend legend; /* names and no numbers */
    const int64_t *training_counts;
    double unknown_beyond; /* times the model's usual distance */
};

bool sar_file_write(const char *path, const struct sar_file *stored, struct error *err);
bool sar_file_read(struct scope *scope, const struct file *file, struct sar_file *stored, struct error *err);
