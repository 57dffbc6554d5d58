#include "kernels/cpu/whole_gram.h"

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/narrow_product.h"

enum { LEAST_COLUMNS = 32, LEAST_ROWS = WHOLE_GRAM_ROWS / 8 };

/* No sum of products passes the greatest sum of squares. This leaves room for that sum's rounding. */
static const float MOST_SQUARES = 0.999F * 0x1p31F;

/* In rows of the columns, rounded up. */
struct room {
    float *centres, *sums, *squares; /* the last two are of the values less the centres */
    int32_t *products;               /* [NARROW_ROWS] */
    uint32_t *pairs;                 /* [WHOLE_GRAM_ROWS / 2]: the values of two rows, as 16 bits each */
};

size_t whole_gram_room(int columns) {
    return sizeof(float) * ROUND_UP(columns, NARROW_COLUMNS) * (3 + NARROW_ROWS + WHOLE_GRAM_ROWS / 2);
}

/* Returns whether the values are whole. */
CPU_CLONES static bool find_centres(struct tall a, int rows, float *restrict centres) {
    int is_broken = 0;
    memset(centres, 0, sizeof *centres * a.columns);
    for (int64_t row = 0; row < rows && !is_broken; row++)
        for (int j = 0; j < a.columns; j++) {
            float value = a.data[row * a.stride + j];
            is_broken |= value != rintf(value);
            centres[j] += value;
        }
    for (int j = 0; j < a.columns; j++)
        centres[j] = rintf(centres[j] / (float)rows);
    return !is_broken;
}

/* Returns whether the values fit 16 bits, and their products 32. */
CPU_CLONES static bool measure(struct tall a, int rows, const float *centres, float *restrict sums,
                               float *restrict squares) {
    int is_far = 0;
    for (int j = 0; j < a.columns; j++)
        sums[j] = squares[j] = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int j = 0; j < a.columns; j++) {
            float value = a.data[row * a.stride + j] - centres[j];
            is_far |= !(fabsf(value) <= INT16_MAX);
            sums[j] += value;
            squares[j] += value * value;
        }
    for (int j = 0; j < a.columns; j++)
        is_far |= squares[j] > MOST_SQUARES;
    return !is_far;
}

/* An odd row is paired with the centres, which become zeros. */
CPU_CLONES static void pack(struct tall a, int rows, const float *centres, uint32_t *restrict pairs,
                            int64_t pitch) {
    for (int64_t row = 0; row < rows; row += 2, pairs += pitch) {
        const float *even = a.data + row * a.stride, *odd = row + 1 < rows ? even + a.stride : centres;
        for (int j = 0; j < a.columns; j++)
            pairs[j] = ((uint32_t)(int32_t)(even[j] - centres[j]) & UINT16_MAX) |
                       (uint32_t)(int32_t)(odd[j] - centres[j]) << 16;
        for (int64_t j = a.columns; j < pitch; j++)
            pairs[j] = 0;
    }
}

/* Puts the centres back into row i of the products. */
CPU_CLONES static void add_row(struct room room, int rows, int columns, int i, const int32_t *products,
                               double *restrict sums) {
    double centre = room.centres[i], total = room.sums[i] + rows * centre;
    for (int j = i; j < columns; j++)
        sums[j] += products[j] + (centre * room.sums[j] + total * room.centres[j]);
}

int whole_gram_add(struct tall a, int rows, void *memory, double *sums, int64_t stride) {
    int64_t pitch = ROUND_UP(a.columns, NARROW_COLUMNS);
    float *figures = memory;
    struct room room = {figures, figures + pitch, figures + 2 * pitch, (int32_t *)(figures + 3 * pitch),
                        (uint32_t *)(figures + (3 + NARROW_ROWS) * pitch)};
    if (a.columns < LEAST_COLUMNS || !narrow_has_pairs())
        return 0;
    for (;; rows /= 2) {
        if (rows < LEAST_ROWS || !find_centres(a, rows, room.centres))
            return 0;
        if (measure(a, rows, room.centres, room.sums, room.squares))
            break;
    }
    pack(a, rows, room.centres, room.pairs, pitch);
    for (int first = 0; first < a.columns; first += NARROW_ROWS) {
        int count = LESSER(NARROW_ROWS, a.columns - first), left = first - first % NARROW_COLUMNS;
        NARROW_PRODUCT(count, (int)pitch - left, DIVIDE_UP(rows, 2), room.pairs + first, 1, pitch,
                       room.pairs + left, pitch, room.products + left, pitch, false, NARROW_PAIRS);
        for (int i = 0; i < count; i++)
            add_row(room, rows, a.columns, first + i, room.products + i * pitch, sums + (first + i) * stride);
    }
    return rows;
}
