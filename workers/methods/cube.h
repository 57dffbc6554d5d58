/* A scene that a method reads in strips, wherever it is kept. */
#pragma once
#include "base/sample.h"
#include "base/scope.h"

struct cube {
    int width, height, bands;
    enum sample_type type;
    enum interleave interleave;
    int block_rows; /* strips of a multiple of this are the cheapest to read */
    const struct band_coding *coding;
    /* Fills host memory with cube_strip(cube, rows, data). */
    bool (*read)(void *context, int first_row, int rows, void *data, struct error *err);
    void *context;
    const void *resident; /* in place of `read`: the whole cube in device memory, not band-sequential */
    bool is_pinned; /* `resident` is pinned host memory instead, to be copied over as the work goes on */
};

static inline struct strip cube_strip(const struct cube *cube, int rows, void *data) {
    return (struct strip){data, cube->type, cube->interleave, cube->width, rows, cube->bands};
}

static inline int64_t cube_row_bytes(const struct cube *cube) {
    struct strip row = cube_strip(cube, 1, NULL);
    return strip_bytes(&row);
}

/* Rows for a strip of 16 to 32 MB that needs at most about 128 MB more, at `working_bytes` a pixel. Whole
 * blocks are worth up to four times that. */
static inline int cube_strip_rows(const struct cube *cube, int64_t working_bytes) {
    int64_t row_bytes = GREATER(cube_row_bytes(cube), working_bytes * cube->width / 4);
    int64_t rows = nesting_rows((32 << 20) / GREATER(row_bytes, 1));
    if (cube->block_rows <= 4 * rows)
        rows = GREATER(1, rows / cube->block_rows) * cube->block_rows;
    else
        rows *= 4;
    return (int)LESSER(rows, cube->height);
}

/* Some of a cube's rows, as a cube of their own. */
struct cube_part {
    const struct cube *whole;
    int first_row;
    struct cube cube;
};

static inline bool cube_part_read(void *context, int first_row, int rows, void *data, struct error *err) {
    const struct cube_part *part = context;
    return part->whole->read(part->whole->context, part->first_row + first_row, rows, data, err);
}

/* The result lasts as long as `part`. */
static inline const struct cube *cube_part_open(struct cube_part *part, const struct cube *whole,
                                                int first_row, int rows) {
    *part = (struct cube_part){whole, first_row, *whole};
    part->cube.height = rows;
    if (first_row == 0)
        return &part->cube;
    part->cube.read = cube_part_read;
    part->cube.context = part;
    if (whole->resident)
        part->cube.resident = (const char *)whole->resident + first_row * cube_row_bytes(whole);
    return &part->cube;
}

/* Several scenes of the same bands, opened one at a time. */
struct cubes {
    int count;
    bool (*open)(void *context, int index, struct scope *scope, struct cube *cube, struct error *err);
    void *context;
};
