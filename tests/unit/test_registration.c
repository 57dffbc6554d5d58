/* Registration and resampling on teams of ranks, and through a window that holds little of the source. */
#include "tests/unit/ranks.h"
#include "workers/methods/random.h"
#include "workers/methods/registration.h"
#include "workers/methods/resampling.h"

enum { SIDE = 96, BANDS = 3, WAVES = 150, TALL = 700, TALL_BANDS = 6 };

static const struct band_coding codings[TALL_BANDS] = {{1, 0, NAN}, {1, 0, NAN}, {1, 0, NAN},
                                                       {1, 0, NAN}, {1, 0, NAN}, {1, 0, NAN}};

/* Ground that is a sum of waves, seen through a map. Waves too fine for the pixels fade. */
static void photograph(struct affine map, float pixels[SIDE][SIDE][BANDS]) {
    struct random random = random_start(1, "ground");
    memset(pixels, 0, sizeof *pixels * SIDE);
    for (int wave = 0; wave < WAVES * BANDS; wave++) {
        double rate = exp(2 * random_signed(&random) - 1.3), heading = M_PI * random_signed(&random),
               phase = M_PI * random_signed(&random);
        double height = exp(-pow(0.4 * rate * affine_scale(map), 2)) / sqrt(rate), u = rate * cos(heading),
               v = rate * sin(heading);
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++) {
                struct point at = affine_apply(&map, x + 0.5, y + 0.5);
                pixels[y][x][wave % BANDS] += (float)height * sinf((float)(u * at.x + v * at.y + phase));
            }
    }
}

struct scene {
    float pixels[2][SIDE][SIDE][BANDS];
    struct registration found[MOST_RANKS];
};

static bool find(struct task *task, const struct team *team, void *context, struct error *err) {
    struct scene *scene = context;
    struct cube cubes[2];
    for (int i = 0; i < 2; i++)
        cubes[i] = (struct cube){SIDE,           SIDE, BANDS,   SAMPLE_F32,
                                 INTERLEAVE_BIP, 1,    codings, .resident = scene->pixels[i]};
    cubes[1].is_pinned = true;
    struct registration_request request = {{{&cubes[0], NULL, "reference"}, {&cubes[1], NULL, "target"}},
                                           .same_bands = true};
    return registration_find(task, team, &request, &scene->found[team->rank], err);
}

static void test_teams_find_the_same_map(void **state) {
    (void)state;
    static struct scene scene;
    photograph(AFFINE_IDENTITY, scene.pixels[0]);
    for (int wide = 0; wide < 2; wide++) {
        struct affine back = affine_similarity(wide ? 0.25 : 0.9, 2, (struct point){48, 48},
                                               (struct point){wide ? 25 : 50, 45});
        photograph(back, scene.pixels[1]);
        for (int size = wide ? 3 : 1; size <= MOST_RANKS; size += 4) {
            assert_int_equal(ranks_run(size, find, &scene).kind, ERROR_NONE);
            assert_int_equal(scene.found->finder, wide ? FINDER_WIDE : FINDER_HYFM);
            struct affine map = affine_compose(back, scene.found->placement.map);
            struct point at = affine_apply(&back, 10, 80), again = affine_apply(&map, at.x, at.y);
            assert_true(hypot(again.x - at.x, again.y - at.y) < 0.05);
            for (int rank = 1; rank < size; rank++)
                assert_memory_equal(&scene.found[rank].placement.map, &scene.found->placement.map,
                                    sizeof map);
        }
    }
}

/* A source that is linear in position, which the tent reproduces. */
struct ramp {
    struct affine map;
    int64_t allowance;
    _Atomic int64_t rows_read, rows_taken, checked, wrong;
};

static double ramp_value(double x, double y, int band) {
    return x + 3 * y + 1000 * band;
}

static bool read_ramp(void *context, int first_row, int rows, void *data, struct error *err) {
    (void)err;
    ((struct ramp *)context)->rows_read += rows;
    for (int i = 0; i < rows * SIDE * TALL_BANDS; i++) {
        int x = i / TALL_BANDS % SIDE, y = first_row + i / TALL_BANDS / SIDE;
        ((float *)data)[i] = (float)ramp_value(x + 0.5, y + 0.5, i % TALL_BANDS);
    }
    return true;
}

static bool check_rows(void *context, const struct resampled_rows *rows, struct error *err) {
    (void)err;
    struct ramp *ramp = context;
    ramp->rows_taken += (int64_t)rows->rows * rows->bands;
    for (int i = 0; i < rows->bands * rows->rows * SIDE; i++) {
        int y = rows->first_row + i / SIDE % rows->rows, band = rows->first_band + i / SIDE / rows->rows;
        struct point at = affine_apply(&ramp->map, i % SIDE + 0.5, y + 0.5);
        float value = ((const float *)rows->samples)[i];
        bool inside = at.x > 1 && at.y > 1 && at.x < SIDE - 1 && at.y < TALL - 1;
        ramp->checked += inside;
        ramp->wrong += inside ? !(fabs(value - ramp_value(at.x, at.y, band)) < 0.01)
                              : (at.x < 0 || at.y < 0) && !isnan(value);
    }
    return true;
}

static bool resample_ramp(struct task *task, const struct team *team, void *context, struct error *err) {
    struct ramp *ramp = context;
    struct cube cube = {SIDE, TALL,    TALL_BANDS, SAMPLE_F32,     INTERLEAVE_BIP,
                        1,    codings, read_ramp,  .context = ramp};
    struct resampling resampling = {&cube,
                                    "target",
                                    SIDE,
                                    TALL,
                                    {ramp->map, .onward = AFFINE_IDENTITY},
                                    INTERPOLATION_BILINEAR,
                                    .allowance = ramp->allowance,
                                    check_rows,
                                    ramp};
    return resampling_run(task, team, &resampling, err);
}

static void test_resampling_streams(void **state) {
    (void)state;
    static const struct {
        double angle;
        int ranks, passes;
    } cases[] = {{0.02, 1, 1}, {M_PI + 0.02, 1, 1}, {1.2, 1, 2}, {0.3, 4, 2}};
    struct point middle = {SIDE / 2.0, TALL / 2.0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct ramp ramp = {affine_similarity(0.97, cases[i].angle, middle, middle), .allowance = 200 << 10};
        assert_int_equal(ranks_run(cases[i].ranks, resample_ramp, &ramp).kind, ERROR_NONE);
        assert_int_equal(ramp.rows_taken, TALL * TALL_BANDS);
        assert_int_equal(ramp.wrong, 0);
        assert_true(ramp.checked > (int64_t)SIDE * SIDE * TALL_BANDS &&
                    ramp.rows_read <= (int64_t)cases[i].passes * TALL);
    }
    struct ramp ramp = {affine_similarity(1, 1.2, middle, middle), .allowance = 10 << 10};
    assert_int_equal(ranks_run(1, resample_ramp, &ramp).kind, ERROR_TOO_LARGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_teams_find_the_same_map),
                                       cmocka_unit_test(test_resampling_streams)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
