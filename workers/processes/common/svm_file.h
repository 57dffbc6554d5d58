/* A support vector machine as part of a model file, and the whole file of a pixel SVM. */
#pragma once
#include "workers/methods/pixel_svm.h"
#include "workers/processes/common/model_parts.h"

enum { SVM_TENSORS = 4 };

/* Adds the setting `svm`, and fills tensors[SVM_TENSORS]. */
void svm_file_put(const struct svm_model *svm, json_t *settings, struct tensor *tensors);
bool svm_file_get(const struct model *file, int classes, struct svm_model *svm, struct error *err);

struct pixel_svm_file {
    struct pixel_svm model;
    struct legend legend;
    json_t *signature; /* of the training image */
};

bool pixel_svm_file_write(const char *path, const struct pixel_svm_file *stored, struct error *err);
bool pixel_svm_file_read(struct scope *scope, const struct file *file, struct pixel_svm_file *stored,
                         struct error *err);
