/* A Landsat metadata file, in text, XML or JSON, as a flat list of keys and values in the file's order.
 * Groups are dropped, because their names change between generations; so a key may occur more than once. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

struct mtl_entry {
    const char *key, *value;
};

struct mtl {
    struct file file;
    struct mtl_entry *entries;
    int count;
};

bool mtl_read(struct scope *scope, const struct file *file, struct mtl *mtl, struct error *err);

/* The first value of a key, or NULL. */
const char *mtl_text(const struct mtl *mtl, const char *key);

/* NaN where the key is absent. A value that is no number is refused, and so are two that differ. */
bool mtl_number(const struct mtl *mtl, const char *key, double *number, struct error *err);
