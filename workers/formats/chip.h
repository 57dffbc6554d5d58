/* Decodes one small image of a target: JPEG, PNG, TIFF or MSTAR's Phoenix. The content picks the format. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

enum { CHIP_MAX_SIDE = 4096 };

/* Colour is read as its luma, and complex samples as their magnitude. */
struct chip {
    int width, height;
    float *pixels; /* [height][width] */
};

/* Whether the file's extension, or else its first bytes, are those of a chip. */
bool chip_detect(const struct file *file);

/* A fault of the file is ERROR_FILE or ERROR_TOO_LARGE. */
bool chip_read(struct scope *scope, const struct file *file, struct chip *chip, struct error *err);
