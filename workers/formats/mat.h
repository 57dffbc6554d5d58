/* The two containers of MATLAB variables, for mat.c. Their libraries serve one thread at a time. */
#pragma once
#include "base/sample.h"
#include "base/scope.h"
#include "workers/formats/file.h"

enum { MAT_MAX_VARIABLES = 1000 };

/* A real numeric array of two or three dimensions. */
struct variable {
    char name[64];
    enum sample_type type;
    int64_t shape[3];
};

struct matfile {
    const struct file *file;
    struct variable variables[MAT_MAX_VARIABLES];
    int count;
    int seen; /* variables of any kind; listing stops once this passes the limit */
    /* Returns a variable's samples, column-major. Its size must have been checked. */
    const void *(*load)(struct scope *scope, const struct matfile *matfile, const struct variable *variable,
                        struct error *err);
    void *handle;
    int64_t rows, columns; /* nRow and nCol, or 0 */
};

/* Each opens `file` until the scope closes, and lists its variables. */
bool mat5_open(struct scope *scope, struct matfile *matfile, int descriptor, int64_t size, struct error *err);
bool mat73_open(struct scope *scope, struct matfile *matfile, struct error *err);
