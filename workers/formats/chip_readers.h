/* Between chip.c and the readers of the formats that GDAL does not decode for it. */
#pragma once
#include "workers/formats/chip.h"

#include <stdint.h>

bool chip_check_size(const struct file *file, int64_t width, int64_t height, struct error *err);

/* Checks the size, and makes room for the pixels. */
bool chip_allocate(struct scope *scope, const struct file *file, int64_t width, int64_t height,
                   struct chip *chip, struct error *err);

/* `bytes` is the whole file, with a NUL after it. */
bool jpeg_decode(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                 struct chip *chip, struct error *err);
bool phoenix_decode(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                    struct chip *chip, struct error *err);
