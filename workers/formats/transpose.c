#include "workers/formats/transpose.h"

#include "base/common.h"

#include <string.h>

enum { VECTOR_BYTES = 16 };

/* Turns a square of 16 bytes a side: each round interleaves row i with row i + n/2, and log2(n) rounds of
 * that are a transposition. */
#define TURN_SQUARE(name, type, low, high)                                                  \
    static void name(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {    \
        enum { N = VECTOR_BYTES / sizeof(type) };                                           \
        type __attribute__((vector_size(VECTOR_BYTES))) rows[N], mixed[N];                  \
        for (int64_t i = 0; i < N; i++)                                                     \
            memcpy(&rows[i], from + i * from_pitch, VECTOR_BYTES);                          \
        for (int round = 1; round < N; round *= 2) {                                        \
            for (int64_t i = 0; i < N / 2; i++) {                                           \
                mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + N / 2], low);      \
                mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + N / 2], high); \
            }                                                                               \
            for (int i = 0; i < N; i++)                                                     \
                rows[i] = mixed[i];                                                         \
        }                                                                                   \
        for (int64_t i = 0; i < N; i++)                                                     \
            memcpy(to + i * to_pitch, &rows[i], VECTOR_BYTES);                              \
    }
#define PICK(...) __VA_ARGS__
TURN_SQUARE(turn_8, uint8_t, PICK(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
            PICK(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31))
TURN_SQUARE(turn_16, uint16_t, PICK(0, 8, 1, 9, 2, 10, 3, 11), PICK(4, 12, 5, 13, 6, 14, 7, 15))
TURN_SQUARE(turn_32, uint32_t, PICK(0, 4, 1, 5), PICK(2, 6, 3, 7))
TURN_SQUARE(turn_64, uint64_t, PICK(0, 2), PICK(1, 3))

typedef void turn_square(char *to, int64_t to_pitch, const char *from, int64_t from_pitch);

/* In squares; those at the far edges overlap their neighbours. A table too thin for one goes item by item. */
EVERYWHERE void turn(struct transposition table, int64_t item, turn_square *square) {
    int64_t side =
        square && LESSER(table.rows, table.columns) * item >= VECTOR_BYTES ? VECTOR_BYTES / item : 1;
    for (int64_t down = 0; down < table.rows; down += side)
        for (int64_t across = 0; across < table.columns; across += side) {
            int64_t row = LESSER(down, table.rows - side), column = LESSER(across, table.columns - side);
            char *target = table.to + row * table.to_pitch + column * item;
            const char *source = table.from + column * table.from_pitch + row * item;
            if (side > 1)
                square(target, table.to_pitch, source, table.from_pitch);
            else
                memcpy(target, source, (size_t)item);
        }
}

void transpose(const struct transposition *table) {
    if (table->item == 1)
        turn(*table, 1, turn_8);
    else if (table->item == 2)
        turn(*table, 2, turn_16);
    else if (table->item == 4)
        turn(*table, 4, turn_32);
    else if (table->item == 8)
        turn(*table, 8, turn_64);
    else
        turn(*table, table->item, NULL);
}
