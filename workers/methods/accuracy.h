/* The usual figures of a confusion matrix. */
#pragma once
#include <stdint.h>

struct confusion {
    int classes;
    int64_t *counts; /* [true class][predicted class] */
};

/* Each is NaN where it would divide by zero. */
struct accuracy {
    double overall;
    double average; /* of the recalls of the classes that occur */
    double kappa;   /* Cohen's */
};

struct class_accuracy {
    int64_t actual, predicted;
    double recall, precision, f1;
};

struct accuracy accuracy_of(const struct confusion *confusion);
struct class_accuracy accuracy_of_class(const struct confusion *confusion, int index);
