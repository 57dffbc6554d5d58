/* The text of an ENVI header: "key = value" lines, where a value in braces may run over several lines. */
#pragma once
#include "base/common.h"
#include "base/scope.h"
#include "workers/formats/file.h"

struct envi_header {
    struct file file;
    struct envi_entry *last;
};

bool envi_header_read(struct scope *scope, const struct file *file, struct envi_header *header,
                      struct error *err);

/* The value without its braces, or NULL where it is absent or empty. Keys are in lower case, with single
 * spaces. */
const char *envi_text(const struct envi_header *header, const char *key);

/* Exactly `count` numbers. An absent key leaves them as they are. */
bool envi_numbers(const struct envi_header *header, const char *key, double *numbers, int count,
                  struct error *err);

/* A whole number from 0 up. An absent key leaves it as it is. */
bool envi_integer(const struct envi_header *header, const char *key, int64_t *value, struct error *err);

/* The items between commas; none for an absent key. */
const char **envi_items(struct scope *scope, const struct envi_header *header, const char *key, int *count,
                        struct error *err);
