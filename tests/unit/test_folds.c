/* Cross-validation folds hold out whole tiles or whole fields, and cut a lone field with a gap. */
#include "tests/unit/unit.h"
#include "workers/methods/folds.h"
#include "workers/methods/random.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 45, HEIGHT = 20, PIXELS = WIDTH * HEIGHT };

static uint16_t labels[PIXELS];
static uint8_t roles[PIXELS];

static void assign(const struct tile *tiles, int tile_count, uint64_t seed) {
    struct error err;
    for (int pixel = 0; pixel < PIXELS; pixel++)
        roles[pixel] = labels[pixel] ? ROLE_TRAIN : 0;
    assert_true(
        folds_assign(&(struct ground_truth){tiles, tile_count, PIXELS, 2, labels}, seed, roles, &err));
}

/* The one fold that holds the pixel out. */
static int fold_of(int pixel) {
    int tests = roles[pixel] / ROLE_FOLD_TEST(0), fold = tests / 2;
    assert_true(tests == 1 || tests == 2 || tests == 4);
    assert_false(roles[pixel] & ROLE_FOLD_TRAIN(fold));
    return fold;
}

static void test_fields_stay_whole_and_folds_even(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = {seed};
        for (int pixel = 0; pixel < PIXELS; pixel++)
            labels[pixel] = random_below(&random, 3);
        assign(&(struct tile){WIDTH, HEIGHT, 0}, 1, seed);
        int sizes[3][FOLDS] = {0};
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            if (!labels[pixel]) {
                assert_int_equal(roles[pixel], 0);
                continue;
            }
            sizes[labels[pixel]][fold_of(pixel)]++;
            assert_true(roles[pixel] & ROLE_FOLD_TRAIN((fold_of(pixel) + 1) % FOLDS));
            if (pixel % WIDTH && labels[pixel - 1] == labels[pixel])
                assert_int_equal(roles[pixel - 1], roles[pixel]);
            if (pixel >= WIDTH && labels[pixel - WIDTH] == labels[pixel])
                assert_int_equal(roles[pixel - WIDTH], roles[pixel]);
        }
        for (int i = 0; i < 2 * FOLDS; i++)
            assert_in_range(abs(sizes[1 + i / FOLDS][i % FOLDS] - sizes[1 + i / FOLDS][0]), 0, 1);
    }
}

static void test_a_lone_field_is_cut_with_a_gap(void **state) {
    (void)state;
    for (int pixel = 0; pixel < PIXELS; pixel++)
        labels[pixel] = 1 + (pixel >= PIXELS / 2);
    assign(&(struct tile){WIDTH, HEIGHT, 0}, 1, 0);
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        int x = pixel % WIDTH;
        assert_int_equal(fold_of(pixel), x / 15);
        for (int fold = 0; fold < FOLDS; fold++)
            assert_int_equal(!!(roles[pixel] & ROLE_FOLD_TRAIN(fold)),
                             x < 15 * fold - 7 || x > 15 * fold + 14 + 7);
    }
}

static void test_tiles_are_held_out_whole(void **state) {
    (void)state;
    enum { TILES = 4, SIZE = PIXELS / TILES };
    struct tile tiles[TILES];
    int tiles_in[FOLDS] = {0};
    for (int pixel = 0; pixel < PIXELS; pixel++)
        labels[pixel] = 1 + pixel % 2;
    for (int i = 0; i < TILES; i++)
        tiles[i] = (struct tile){WIDTH, HEIGHT / TILES, i * SIZE};
    assign(tiles, TILES, 0);
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        assert_int_equal(roles[pixel], roles[pixel / SIZE * SIZE]);
        tiles_in[fold_of(pixel)] += pixel % SIZE == 0;
    }
    for (int fold = 0; fold < FOLDS; fold++)
        assert_in_range(tiles_in[fold], 1, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_fields_stay_whole_and_folds_even),
                                       cmocka_unit_test(test_a_lone_field_is_cut_with_a_gap),
                                       cmocka_unit_test(test_tiles_are_held_out_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
